/* Undoing what a journal entry lists: at a lease's end, or after its daemon has died. */
#pragma once

#include "daemon/context.h"

/* A holder may be restoring its GPU, or be dying with the lock still in its hand. */
#define HOLDER_PATIENCE_S 0.5

/* Clears the entry, unless something fails. One failure does not stop the rest. */
bool undo_changes(const struct device *device, const struct changes *changes,
                  struct custody *custody, struct error *error);

/* Does that for all that the entry listed as custody was taken, if there was one. */
bool undo_inherited(const struct daemon_context *daemon_context, const struct device *device,
                    struct custody *custody, struct error *error);

enum orphan {
    ORPHAN_NONE,
    ORPHAN_RESTORED,
    ORPHAN_OWNED, /* a living daemon has the entry */
    ORPHAN_STUCK,
};

/* A device that has only its UUID is opened if need be. */
enum orphan restore_orphan(const struct daemon_context *daemon_context, struct device device,
                           double patience_s, struct error *error);

/*
 * Does that for every entry at once, and counts the GPUs restored. If one hangs this fails, and a
 * thread goes on using `daemon_context`.
 */
bool restore_orphans(const struct daemon_context *daemon_context, double patience_s, int *restored,
                     struct error *error);

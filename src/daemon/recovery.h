/* Undoing what a journal entry lists: at a lease's end, or after its daemon has died. */
#pragma once

#include "daemon/context.h"

/* How long to wait for a GPU's previous owner, which may be restoring it or still exiting. */
#define HANDOVER_TIMEOUT_S 0.5

/* Clears the entry, unless something fails. One failure does not stop the rest. */
bool undo_changes(const struct device *device, const struct changes *changes,
                  struct journal_entry *entry, struct error *error);

/* Does that for all that the entry listed when it was locked, if there was one. */
bool undo_inherited(const struct daemon_context *context, const struct device *device,
                    struct journal_entry *entry, struct error *error);

enum orphan {
    ORPHAN_NONE,
    ORPHAN_RESTORED,
    ORPHAN_OWNED, /* a living daemon has the entry */
    ORPHAN_STUCK,
};

/* A device that has only its UUID is opened if need be. */
enum orphan restore_orphan(const struct daemon_context *context, struct device device,
                           double timeout_s, struct error *error);

/*
 * Does that for every entry at once, and counts the GPUs restored. If one hangs this fails, and a
 * thread goes on using `context`.
 */
bool restore_orphans(const struct daemon_context *context, double timeout_s, int *restored,
                     struct error *error);

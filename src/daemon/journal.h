/*
 * The record of which GPUs may have been changed, shared by all daemons on a machine.
 *
 * Each GPU has a lock file, and whoever holds that lock owns the GPU's entry. The kernel frees the
 * lock when a daemon dies, so an entry whose lock is free is an orphan that must be restored.
 */
#pragma once

#include "base/file.h"
#include "gpu/device.h"

struct journal {
    struct path folder;
    char boot_id[40]; /* settings do not survive a reboot, so nor do entries */
};

/* Refuses a folder that anyone else could write to. */
bool journal_open(const char *runtime_folder, struct journal *journal, struct error *error);

/* Locks a file for as long as the descriptor is open. Returns -1 with `*busy` set if it is held. */
int lock_file(const char *path, bool *busy, struct error *error);

/* What may have to be undone. */
struct changes {
    bool clock;
    unsigned found_limit_mw; /* 0 if the limit has not been touched */
    bool memory;
};

/* The right to change one GPU. */
struct claim {
    const struct journal *journal;
    struct path entry;
    int lock;
    bool recorded; /* the entry exists: from us, or from a holder that died since the boot */
    struct changes changes; /* that it lists */
};

bool journal_claim(const struct journal *journal, const char *uuid, struct claim *claim, bool *busy,
                   struct error *error);

/* Call before a change. It adds to the entry, which is written only if that is news. */
bool claim_record(struct claim *claim, struct changes changes, struct error *error);

/* Call once the GPU is as it was. */
void claim_clear(struct claim *claim);
void claim_release(struct claim *claim);

/* Calls `visit` with the UUID of each GPU that has an entry. */
void journal_each(const struct journal *journal, void (*visit)(const char *uuid, void *context),
                  void *context);

/*
 * The record of which GPUs may have been changed, shared by all daemons on a machine.
 *
 * Each GPU has a lock file, and whoever holds that lock owns the GPU's entry. The kernel frees the
 * lock when a daemon dies, so an entry whose lock is free is an orphan that must be restored.
 */
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "base/names.h"
#include "daemon/client/stale_leases.h"
#include "gpu/device.h"

/* Makes a folder if need be, and refuses one that anyone else could write to. */
bool trusted_folder(const char *folder, mode_t mode, struct error *error);

/*
 * Locks a file for as long as the descriptor is open. Returns -1 on failure, with `*busy` set if
 * that is because the lock stayed another's.
 */
int lock_file(const char *path, double timeout_s, bool *busy, struct error *error);

/* The path of one of a GPU's files. Only a well-formed UUID has one. */
bool gpu_file_path(const char *folder, const char *uuid, const char *suffix, struct path *path,
                   struct error *error);

/* A daemon that was killed as it wrote a file has left a temporary one, which this removes. */
void remove_drafts(const char *path);

struct journal {
    struct path folder;
    char boot_id[BOOT_ID_SIZE];
};

/* Both its folder and the one above must be trusted ones. */
bool journal_open(const char *runtime_folder, struct journal *journal, struct error *error);

bool journal_path(const struct journal *journal, const char *uuid, const char *suffix,
                  struct path *path, struct error *error);

enum lookup {
    FOUND_NOTHING,
    FOUND_RECORD,
    FOUND_DAMAGE,
    FOUND_STALE, /* from an earlier boot */
    NOT_READ,    /* with the reason in the error */
};

/* Writes and reads a file there. Writing takes over `record`, and adds the version and the boot. */
bool journal_write(const struct journal *journal, const char *path, json_t *record,
                   struct error *error);
enum lookup journal_read(const struct journal *journal, const char *path, json_t **record,
                         struct error *error);

/* What may have to be undone, and what to put in its place. */
struct changes {
    bool locked[CLOCK_KINDS];
    struct clock_lock resting[CLOCK_KINDS];
    unsigned found_limit_mw;   /* 0 if the limit has not been touched */
    unsigned our_limits_mw[2]; /* one of which is in force unless the operator has set another */
    bool enabled_persistence;
};

/* A GPU's entry and its lock. Only the process that holds the lock may change the GPU. */
struct journal_entry {
    const struct journal *journal;
    struct path path;
    int lock;
    bool recorded; /* the entry exists: from us, or from a daemon that died since the boot */
    bool damaged;  /* and cannot be understood */
    struct changes changes; /* that it lists */
};

/* Sets `*busy` if it fails because the GPU is another's, and stays so for `timeout_s`. */
bool journal_lock(const struct journal *journal, const char *uuid, double timeout_s,
                  struct journal_entry *entry, bool *busy, struct error *error);

/* Call before a change. It adds to the entry, which is written only if it has changed. */
bool journal_record(struct journal_entry *entry, const struct changes *changes,
                    struct error *error);

/*
 * Call around a change of limit, with those that it may leave in force. They are kept in the lock
 * file, so that a full disk refuses no cut. If they cannot be kept, they are read as zeros.
 */
void journal_note_limits(const struct journal_entry *entry, unsigned from_mw, unsigned to_mw);

/* Writes the entry again if something has damaged or removed it. */
bool journal_repair(struct journal_entry *entry, struct error *error);

/* Call once the GPU is as it was. A damaged entry is set aside, for the operator to see. */
void journal_clear(struct journal_entry *entry);
void journal_unlock(struct journal_entry *entry);

#define SET_ASIDE ".damaged"
#define DAMAGED_SUFFIX ENTRY_SUFFIX SET_ASIDE

bool journal_has(const struct journal *journal, const char *uuid, const char *suffix);

/* Adds the UUID of each GPU that has an entry. Fails only without memory. */
bool journal_list(const struct journal *journal, struct names *uuids);

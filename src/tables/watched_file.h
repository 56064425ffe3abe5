/*
 * A text file that is reread while another program rewrites it. At any moment it may be missing,
 * empty, or cut at any byte, so each reading says how far it can be trusted. Only a settled one may
 * raise or lift a limit.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"

#define CUT_SHORT_FORMAT "%s seems to be cut short (if it is whole, end its last line)"

enum file_stage {
    FILE_NO_NEWS,
    FILE_GROWING, /* a writer may be at work, so an unfinished last line is left out */
    FILE_QUIET,   /* the text is all that there is, but more lines may yet be appended */
    FILE_SETTLED,
};

struct file_reading {
    enum file_stage stage;
    char *text;          /* never blank; NULL without news */
    double written_s;    /* since 1970 */
    bool ends_in_number; /* it was written in place, and its writer may have had more digits */
};

/* Initialise the first three fields, and zero the rest. */
struct watched_file {
    const char *path;
    int most_mib;
    bool (*is_whole)(const char *text); /* whether a text shows that it has ended; may be NULL */

    int folder_events;  /* an inotify descriptor, or 0 */
    bool made_in_place; /* by the latest of those events */

    struct stat seen;
    double changed_s;
    bool replaced; /* the latest change renamed another file into its place */
    bool at_rest;  /* it need not be read until it changes */
    bool blank, complained;

    /* The latest text that was not blank, when it appeared, and how far it has been reported. */
    uint64_t hash;
    double text_s;
    enum file_stage stage;

    char earlier[4096]; /* the start of an earlier text that ended its last line; or empty */
};

/* A hash of the host's name and the file's full path, which is 0 for NULL and never negative. */
long watched_file_id(const char *path);

/*
 * Starts to tell a file that is renamed into place, and so settles at once, from one that is
 * deleted and made again. Without this, or where the system refuses, both count as renamed.
 */
void watched_file_open(struct watched_file *file);
void watched_file_close(struct watched_file *file);

/*
 * Gives each new text once at each stage that it reaches, and never waits. Fails once for a file
 * that stays missing, blank, unreadable, cut short or open for writing.
 */
bool watched_file_poll(struct watched_file *file, double now_s, struct arena *arena,
                       struct file_reading *reading, struct error *error);

/* The first reading, which waits until the file is at least quiet. Give it an empty arena. */
bool watched_file_await(struct watched_file *file, struct arena *arena,
                        struct file_reading *reading, struct error *error);

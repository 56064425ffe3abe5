/*
 * A log that outlasts a full disk, a quota or a limit on the size of files. Its file only ever ends
 * with a whole line. Lines that do not fit wait in memory, and are written when there is room.
 */
#pragma once

#include "base/file.h"

enum { SPOOL_MAX_BYTES = 64 << 20 };

struct spool {
    FILE *file;           /* which any thread may write to. Closing it frees the rest */
    const char *name;     /* within its folder */
    const char *gap_line; /* stands for lines that there was no memory for; may be empty */
    size_t most_bytes;

    int descriptor; /* -1 once the lines are to go nowhere */
    off_t written;
    int failure; /* the errno of the latest write, or 0 */
    char *text;
    size_t length, whole_length, capacity; /* the second is up to the last line end */
    bool dropping;
    struct path mark; /* empty for none */
};

/* The file must be new or empty. With an empty `folder` the lines go nowhere. */
bool spool_open(struct spool *spool, const char *folder, const char *name, const char *gap_line,
                struct error *error);

/*
 * Fails while lines are waiting. For that time an empty file, which needs no room, marks the log as
 * cut short. `folder` is where the log is now.
 */
bool spool_flush(struct spool *spool, const char *folder, struct error *error);

/* Removes that mark until the next flush, so that the log can be moved. */
void spool_unmark(struct spool *spool);

/* From now on the lines go nowhere. */
void spool_discard(struct spool *spool);

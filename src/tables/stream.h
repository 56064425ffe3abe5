/*
 * A text file as people save it, read a piece at a time: plain or gzipped, in UTF-8 or UTF-16, with
 * any line ending. It comes out as UTF-8 without byte-order marks, with '\n' ending each line.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { STREAM_LINE_MAX = 1 << 18 };

struct stream {
    const char *path;
    char *at, *end;   /* the text in hand, which its reader may change; a NUL follows it */
    long line;        /* the number of the latest that `stream_line` gave */
    bool ended;       /* there is no more than what is in hand */
    bool cut;         /* the latest line had no line end */
    const char *flaw; /* damage that has been passed over, such as "the gzip data is cut short" */

    struct decoder *decoder;
};

/* Leaves the file's first STREAM_LINE_MAX bytes in hand, or more. Close it even if this fails. */
bool stream_open(struct stream *stream, const char *path, struct error *error);
void stream_close(struct stream *stream);

/*
 * Adds to the text from `at` on, and moves it. The caller sees to it that no more than
 * STREAM_LINE_MAX bytes are left in hand.
 */
bool stream_fill(struct stream *stream, struct error *error);

/* Takes the next line, without its end. It is NULL after the last, and lasts until the next. */
bool stream_line(struct stream *stream, char **line, struct error *error);

/* `return stream_refuse(...)` blames the latest line. */
#define stream_refuse(stream, error, ...) \
    (error_set(error, true, __VA_ARGS__), \
     error_prefix(error, "%s:%ld", (stream)->path, (stream)->line), false)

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
    char *at, *end;   /* the buffered text, which its reader may change; a NUL follows it */
    long line;        /* the number of the latest that `stream_line` gave */
    bool ended;       /* the file has no more than what is buffered */
    bool binary;      /* so it did not open; its start is buffered all the same, without NULs */
    bool cut;         /* the latest line had no line end */
    const char *flaw; /* damage that has been skipped, such as "the gzip data is cut short" */

    struct decoder *decoder;
};

/* Buffers at least the file's first STREAM_LINE_MAX bytes. Close it even if this fails. */
bool stream_open(struct stream *stream, const char *path, struct error *error);
void stream_close(struct stream *stream);

/* Reads more, and moves the text from `at` on. At most STREAM_LINE_MAX bytes may be left unread. */
bool stream_fill(struct stream *stream, struct error *error);

/* Takes the next line, without its end. It is NULL after the last, and lasts until the next. */
bool stream_line(struct stream *stream, char **line, struct error *error);

/* `return stream_refuse(...)` puts the path and the latest line's number before the message. */
#define stream_refuse(stream, error, ...) \
    (error_set(error, true, __VA_ARGS__), fail_at(error, "%s:%ld", (stream)->path, (stream)->line))

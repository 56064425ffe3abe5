/*
 * Finds where the values of a JSON text begin and end without parsing them, so that a file of any
 * size can go to jansson one value at a time. It checks no more syntax than that takes, because
 * profilers write stray quotes, line ends and backslashes into names that we have no use for.
 */
#pragma once

#include "tables/stream.h"

enum { JSON_NESTING_MAX = 64, JSON_KEPT_MAX = STREAM_LINE_MAX, JSON_VALUE_MAX = 64 << 20 };

struct json_cursor {
    struct stream *stream; /* whose `line` is the cursor's */
    bool cut;              /* the text has ended within a value, array or object */
};

/* Lasts until the cursor moves. `text` is NULL if it was cut, or is longer than JSON_KEPT_MAX. */
struct json_text {
    char *text;
    size_t size;
};

/* Goes to the next value or closing bracket, and gives its first byte: NUL at the end. */
bool json_cursor_peek(struct json_cursor *cursor, char *next, struct error *error);

/* Steps into the next value if it opens with `bracket`. */
bool json_cursor_enter(struct json_cursor *cursor, char bracket, bool *entered,
                       struct error *error);

/* Says whether the array or object has more, and steps out of it if not. */
bool json_cursor_more(struct json_cursor *cursor, bool *more, struct error *error);

/* Takes the next value or key whole. */
bool json_cursor_take(struct json_cursor *cursor, struct json_text *value, struct error *error);

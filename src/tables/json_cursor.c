#include "tables/json_cursor.h"

#include <string.h>

bool json_cursor_peek(struct json_cursor *cursor, char *next, struct error *error)
{
    struct stream *stream = cursor->stream;

    while (true) {
        for (; *stream->at && strchr(" \n\t,:", *stream->at); stream->at++)
            stream->line += *stream->at == '\n';
        *next = *stream->at;
        if (*next || stream->ended)
            return true;
        if (!stream_fill(stream, error))
            return false;
    }
}

bool json_cursor_enter(struct json_cursor *cursor, char bracket, bool *entered, struct error *error)
{
    char next;

    if (!json_cursor_peek(cursor, &next, error))
        return false;
    *entered = next == bracket;
    cursor->stream->at += *entered;
    return true;
}

bool json_cursor_more(struct json_cursor *cursor, bool *more, struct error *error)
{
    char next;

    if (!json_cursor_peek(cursor, &next, error))
        return false;
    bool closes = next == ']' || next == '}';
    cursor->stream->at += closes;
    cursor->cut |= !next;
    *more = next && !closes;
    return true;
}

/* How far the search for a value's end has come. It can go on when more text has been read. */
struct scan {
    size_t size;
    int depth;
    long lines;
    bool bare; /* a number or a word */
    bool quoted, escaped, done;
};

/* A line end closes a string too, so that a stray quote spoils no more than its own line. */
static void scan_byte(struct scan *scan, char byte)
{
    bool escaped = scan->escaped;

    scan->escaped = scan->quoted && !escaped && byte == '\\';
    if (byte == '\n') {
        scan->lines++;
        scan->quoted = false;
    } else if (byte == '"') {
        scan->quoted = escaped || !scan->quoted;
    } else if (!scan->quoted) {
        scan->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    }
    scan->done = !scan->quoted && scan->depth <= 0;
}

static void scan_on(struct scan *scan, const char *text)
{
    if (scan->bare) {
        scan->size += strcspn(text + scan->size, " \n\t,:]}");
        scan->done = text[scan->size] != '\0';
        return;
    }
    while (!scan->done && scan->depth <= JSON_NESTING_MAX) {
        if (!scan->escaped)
            scan->size += strcspn(text + scan->size, "\"\\\n{}[]");
        if (!text[scan->size])
            return;
        scan_byte(scan, text[scan->size++]);
    }
}

bool json_cursor_take(struct json_cursor *cursor, struct json_text *value, struct error *error)
{
    struct stream *stream = cursor->stream;
    size_t dropped = 0;
    char next;

    if (!json_cursor_peek(cursor, &next, error))
        return false;
    struct scan scan = {.bare = next != '"' && next != '{' && next != '['};
    for (scan_on(&scan, stream->at); !scan.done; scan_on(&scan, stream->at)) {
        if (scan.depth > JSON_NESTING_MAX)
            return stream_refuse(stream, error, "brackets nest over %d deep", JSON_NESTING_MAX);
        if (dropped + scan.size > JSON_VALUE_MAX)
            return stream_refuse(stream, error, "a value is longer than %d MiB",
                                 JSON_VALUE_MAX >> 20);
        if (stream->ended)
            break;
        if (scan.size > JSON_KEPT_MAX) {
            dropped += scan.size;
            stream->at += scan.size;
            scan.size = 0;
        }
        if (!stream_fill(stream, error))
            return false;
    }

    bool kept = scan.done && dropped + scan.size <= JSON_KEPT_MAX;
    *value = kept ? (struct json_text){stream->at, scan.size} : (struct json_text){0};
    cursor->cut |= !scan.done;
    stream->at += scan.size;
    stream->line += scan.lines;
    return true;
}

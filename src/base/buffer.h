/* Bytes on their way in or out, with one message on each line. A zeroed buffer is empty. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

struct buffer {
    char *bytes;
    size_t size, capacity;
};

/* These three fail only without memory. */
bool buffer_make_room(struct buffer *buffer, size_t more);
bool buffer_add(struct buffer *buffer, const char *bytes, size_t size);
bool buffer_add_message(struct buffer *buffer, const json_t *message);

/* The length of the line at `start`, with its newline, or 0 if it is not whole yet. */
size_t buffer_line(const struct buffer *buffer, size_t start);

/* Takes `count` bytes off the front. */
void buffer_discard(struct buffer *buffer, size_t count);
void buffer_free(struct buffer *buffer);

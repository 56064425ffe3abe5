#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>

bool buffer_make_room(struct buffer *buffer, size_t more)
{
    if (buffer->size + more <= buffer->capacity)
        return true;

    char *larger = realloc(buffer->bytes, 2 * buffer->size + more);
    if (!larger)
        return false;
    buffer->bytes = larger;
    buffer->capacity = 2 * buffer->size + more;
    return true;
}

bool buffer_add(struct buffer *buffer, const char *bytes, size_t size)
{
    if (!buffer_make_room(buffer, size))
        return false;
    if (size)
        memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return true;
}

static int add_piece(const char *bytes, size_t size, void *buffer)
{
    return buffer_add(buffer, bytes, size) ? 0 : -1;
}

bool buffer_add_message(struct buffer *buffer, const json_t *message)
{
    size_t format = JSON_COMPACT | JSON_REAL_PRECISION(9);

    return json_dump_callback(message, add_piece, buffer, format) == 0 &&
           buffer_add(buffer, "\n", 1);
}

size_t buffer_line(const struct buffer *buffer, size_t start)
{
    if (start == buffer->size)
        return 0;

    const char *line = buffer->bytes + start, *end = memchr(line, '\n', buffer->size - start);
    return end ? (size_t)(end - line) + 1 : 0;
}

void buffer_discard(struct buffer *buffer, size_t count)
{
    buffer->size -= count;
    if (count && buffer->bytes)
        memmove(buffer->bytes, buffer->bytes + count, buffer->size);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

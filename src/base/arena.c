#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Each allocation is a block of its own, so that sanitizers see its bounds. */
struct arena_block {
    struct arena_block *next;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = NULL;
    size_t bytes;

    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2)
        block = calloc(1, sizeof *block + bytes);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);

    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

void *arena_grow(struct arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;

    void *more = arena_alloc(arena, 2 * (size_t)count + 8, size);
    if (more)
        *capacity = 2 * count + 8;
    return more && count ? memcpy(more, items, (size_t)count * size) : more;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->failed = false;
}

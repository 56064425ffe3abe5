/*
 * Memory that is freed all at once. A zeroed arena is ready for use. Failure is remembered, so a
 * function can make all its allocations and test `failed` once before it touches any of them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    bool failed;
};

/* Zeroed memory for `count` items, or NULL. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);

/* Returns `items` if they have room for one more, and else a copy that has; or NULL. */
void *arena_grow(struct arena *arena, void *items, int count, int *capacity, size_t size);

/* Frees everything, and leaves the arena ready for use again. */
void arena_free(struct arena *arena);

#define NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))
#define CLONE(arena, items, count) arena_copy(arena, items, (size_t)(count), sizeof *(items))

/* An arena that is freed when it goes out of scope. */
#define SCRATCH(name) struct arena name __attribute__((cleanup(arena_free))) = {0}

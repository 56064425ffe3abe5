/*
 * A public struct begins with its size, which is less than ours in a program that was built before
 * a field was added, and more in one that was built after. A field that is absent counts as 0.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline size_t shared_size(const void *given, size_t own_size)
{
    size_t size = given ? *(const size_t *)given : 0;

    return size < own_size ? size : own_size;
}

/* Fails, and leaves `own` zeroed, if there is no struct or its size has not been filled in. */
static inline bool sized_read(void *own, size_t own_size, const void *given)
{
    size_t size = shared_size(given, own_size);

    memset(own, 0, own_size);
    if (size <= sizeof size)
        return false;
    memcpy(own, given, size);
    return true;
}

/* Hands back a struct that has been read. */
static inline void sized_write(void *given, const void *own, size_t own_size)
{
    memcpy(given, own, shared_size(given, own_size));
}

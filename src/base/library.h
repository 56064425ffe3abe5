/* Shared libraries that are loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* ISO C has no cast from an object pointer to a function pointer, so the bytes are copied. */
static inline bool bind_function(void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);

    memcpy(slot, &symbol, sizeof symbol);
    return symbol;
}

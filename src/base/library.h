/* Shared libraries that are loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The library that a variable names, or `usual`. A process that has gained privilege ignores it. */
static inline const char *library_name(const char *variable, const char *usual)
{
    const char *name = secure_getenv(variable);

    return name && *name ? name : usual;
}

/* ISO C has no cast from an object pointer to a function pointer, so the bytes are copied. */
static inline bool bind_function(void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);

    memcpy(slot, &symbol, sizeof symbol);
    return symbol;
}

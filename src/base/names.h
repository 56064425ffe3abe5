/* A list of distinct names from a user's file, with a hash index. A zeroed list is empty. */
#pragma once

#include <stdbool.h>

enum { NAME_MAX_BYTES = 4095 };

struct names {
    int count, capacity;
    char **items; /* made printable, and cut to NAME_MAX_BYTES */
    int *slots;   /* twice `capacity`; each is an index plus one, or 0 */
};

/* Returns a name's index in the list, adding it if it is new; or -1 if memory runs out. */
int names_add(struct names *names, const char *name);

/* The index of a name that is already printable and cut to length, or -1. */
int names_find(const struct names *names, const char *name);

void names_free(struct names *names);

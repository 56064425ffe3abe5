/* Names from a user's file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { NAME_MAX_BYTES = 4095 };

/* A list of distinct ones, with a hash index. A zeroed list is empty. */
struct names {
    int count, capacity;
    char **items; /* made printable, and cut to NAME_MAX_BYTES */
    int *slots;   /* twice `capacity`; each is an index plus one, or 0 */
};

/* Names that the user has given, which belong to the caller. */
struct name_list {
    int count;
    const char *const *items;
};

/* Returns a name's index in the list, adding it if it is new; or -1 if memory runs out. */
int names_add(struct names *names, const char *name);

/* The index of a name that is already printable and cut to length, or -1. */
int names_find(const struct names *names, const char *name);

void names_free(struct names *names);

/* Whether two names are equal but for letter case, blanks, hyphens and underscores. */
bool names_match(const char *a, const char *b);

/* If `text` starts with the first `length` bytes of `name` in that sense, returns what follows. */
const char *name_skip(const char *text, const char *name, size_t length);

/* What follows any blanks, hyphens, underscores and points at the start of `text`. */
const char *name_skip_joiners(const char *text);

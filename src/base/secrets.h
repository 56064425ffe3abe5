/* Hides the passwords and tokens in what a user typed, before that is stored or shown. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* A copy of a command with *** for each secret. Both end with NULL. NULL if memory runs out. */
char **secrets_hide_in_command(char *const *command, struct arena *arena);

struct shown_text {
    char text[MESSAGE_SIZE];
};

/* As much of one word as fits, without its secrets. */
struct shown_text secrets_hide(const char *word);

/* The same for a value, whose name may be what marks it as a secret. */
struct shown_text secrets_hide_in_value(const char *name, const char *value);

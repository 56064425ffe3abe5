/* A command line as a table, which drives both its parsing and its help. */
#pragma once

#include <stddef.h>

#include "base/quantity.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_BAD_INPUT };

enum { REPEATS_MAX = 16 };

struct text_list {
    int count;
    const char *items[REPEATS_MAX];
};

/* What an option stores: a bool, a string, a list of strings, a double or a positive int. */
enum option_kind { FLAG, TEXT, TEXTS, QUANTITY, COUNT };

struct option {
    const char *name;  /* without its dashes */
    const char *value; /* as the help shows it; NULL for a flag */
    const char *help;
    enum option_kind kind;
    size_t offset; /* of its field in the command's settings */
    enum dimension dimension;
    const char *fallback; /* as a user would write it; else a quantity is NAN and a count 0 */
    char letter;
};

/* The start of an option's entry. Each command calls its settings `struct settings`. */
#define OPTION(name_, value_, kind_, field, help_)                        \
    .name = (name_), .value = (value_), .kind = (kind_), .help = (help_), \
    .offset = offsetof(struct settings, field)

struct command {
    const char *name;     /* one or two words */
    const char *operands; /* as the help shows them */
    const char *summary;
    const struct option *options; /* ended by one without a name */
    int operand_count;            /* or one of the values below */
    size_t settings_size;

    /* `operands` ends with NULL. Returns the exit status. */
    int (*run)(const void *settings, char **operands);
};

enum { WRAPS_COMMAND = -1, ONE_OR_MORE = -2, MAY_WRAP_COMMAND = -3 };

/* Parses the arguments after the command's name, and runs it. */
int command_main(const char *program, const struct command *command, char **arguments);

/* Prints "program: ..." to standard error. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints an error and returns the exit status for it. */
int complain(const struct error *error);

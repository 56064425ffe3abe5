/* A program is a table of commands. */
#pragma once

#include "cli/command.h"

struct variable {
    const char *name, *meaning;
};

struct program {
    const char *name;
    int section;                   /* of the manual */
    const char *summary, *details; /* as a command's, if it has several */
    const char *see_also;          /* a page of another section */
    const struct command *const *commands;
    int command_count;
    const struct variable *variables; /* ended by one without a name */
};

/* The command that `*arguments` start with, which are moved past its name; or NULL. */
const struct command *program_find_command(const struct program *program, char ***arguments);

/* Whether a command's name is this word and another. */
bool command_is_in_group(const struct command *command, const char *word);

/* `arguments` follow the program's name. Returns the exit status. */
int program_main(const struct program *program, char **arguments);

/* What a program's tables tell its users: --help, manual pages and completion in shells. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

void help_print_command(FILE *out, const struct program *program, const struct command *command);

/* Lists the commands whose first word is `group`, or all if that is NULL. */
void help_print_program(FILE *out, const struct program *program, const char *group);

/* Writes a page for the program and one for each command, under `root` as under /usr/share/man. */
bool manual_write(const struct program *program, const char *root, struct error *error);

/* `words` follow the program's name, and the last is the one to complete, which may be empty. */
void complete(const struct program *program, char **words);

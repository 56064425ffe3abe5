/* What --help prints, and the phrases that the manual shares with it. */
#pragma once

#include <stdio.h>

#include "cli/program.h"

struct help_text {
    char text[256];
};

/* "wattshed plan kernels" */
struct help_text help_title(const struct program *program, const struct command *command);

/* "-o, --output FILE" */
struct help_text help_form(const struct option *option);

/* The option's help, with its default. */
struct help_text help_meaning(const struct option *option);

void help_print_command(FILE *out, const struct program *program, const struct command *command);

/* Lists the commands whose first word is `group`, or all if that is NULL. */
void help_print_program(FILE *out, const struct program *program, const char *group);

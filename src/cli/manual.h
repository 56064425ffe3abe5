/* Manual pages, from a program's table. */
#pragma once

#include "cli/program.h"

/* Writes a page for the program and one for each command, under `root` as under /usr/share/man. */
bool manual_write(const struct program *program, const char *root, struct error *error);

/*
 * Completion for shells. Their scripts know no command or option: they ask the program, so one
 * script serves whichever version is on the PATH.
 */
#pragma once

#include "cli/program.h"

/*
 * `words` follow the program's name, and the last is the one to complete, which may be empty.
 * Prints each way to finish it, with a tab and its meaning; or else one of these lines:
 *
 *     :files
 *     :folders
 *     :command N     another program's command line starts after N of the words
 */
void complete(const struct program *program, char **words);

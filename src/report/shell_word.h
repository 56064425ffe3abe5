/* Commands that a report shows, for the reader to paste into a shell. */
#pragma once

#include "base/arena.h"

/* The word, quoted if it needs that. It is empty if the arena has failed. */
const char *shell_word(const char *word, struct arena *arena);

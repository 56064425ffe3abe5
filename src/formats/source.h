/* A text file as people save it: plain or gzipped, in UTF-8 or UTF-16, with any line ending. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Reads all of a file as UTF-8 without a byte-order mark, with '\n' ending each line. */
bool source_read(const char *path, struct arena *arena, char **text, struct error *error);

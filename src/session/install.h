/* Wattshed's other files, which lie beside the running program, and the paths that lead to them. */
#pragma once

#include "base/file.h"

#define LIBRARY_FILE "libwattshed.so.1"

/* The build folder and every package have them under the same names. */
bool installed_path(const char *name, struct path *path, struct error *error);

/* Puts a folder first in a search path such as PYTHONPATH. */
bool prepend_to_variable(const char *variable, const char *folder, struct error *error);

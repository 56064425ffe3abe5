/* Wattshed's other files, which lie beside the running program, and the paths that lead to them. */
#pragma once

#include "base/file.h"

bool installed_path(const char *name, struct path *path, struct error *error);

/* Puts a folder first in a search path such as PYTHONPATH. */
bool prepend_to_variable(const char *variable, const char *folder, struct error *error);

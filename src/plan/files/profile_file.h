/* Profiles on disk: Perseus's table, with more columns for what the graph leaves out. */
#pragma once

#include "plan/profile.h"

bool profile_read(const char *path, struct arena *arena, struct profile *profile,
                  struct error *error);
bool profile_write(const char *path, const struct profile *profile, struct error *error);

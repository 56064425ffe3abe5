/* Plans on disk: a clock for each operation. */
#pragma once

#include "plan/files/schedule_file.h"
#include "plan/profile.h"

/* Reads a plan for the job of `profile`, and refuses clocks that the profile cannot price. */
bool plan_read(const char *path, struct schedule_choice schedule, struct profile *profile,
               struct arena *arena, struct graph *graph, int **core_mhz, struct warnings *warnings,
               struct error *error);

bool plan_write(const char *path, const struct graph *graph, const int *core_mhz,
                struct error *error);

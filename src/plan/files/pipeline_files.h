/* The pipeline planner's tables: profiles, plans, measured runs and frontiers. */
#pragma once

#include "plan/calibrate.h"
#include "plan/files/schedule_file.h"
#include "plan/timeline.h"

bool profile_read(const char *path, struct arena *arena, struct profile *profile,
                  struct error *error);
bool profile_write(const char *path, const struct profile *profile, struct error *error);

/* Reads a plan for the job of `profile`, and refuses clocks that the profile cannot price. */
bool plan_read(const char *path, struct schedule_choice schedule, struct profile *profile,
               struct arena *arena, struct graph *graph, int **core_mhz, struct warnings *warnings,
               struct error *error);

bool plan_write(const char *path, const struct graph *graph, const int *core_mhz,
                struct error *error);

bool trials_read(const char *ops_path, const char *steps_path, struct schedule_choice schedule,
                 struct arena *arena, struct trials *trials, struct error *error);

bool frontier_write(const char *path, const struct curve *frontier, struct cost baseline,
                    struct error *error);

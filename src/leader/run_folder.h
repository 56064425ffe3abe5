/* A run's record on disk. Files are only added or appended to, so a killed run stays readable. */
#pragma once

#include "base/file.h"
#include "leader/team.h"
#include "plan/profile.h"

/* A zeroed run folder records nothing. */
struct run_folder {
    struct path path;
    FILE *steps;
    int profiles, plans;
};

/* Uses `path`, which must be empty or new; or with NULL, a new folder under ./wattshed-runs. */
bool run_folder_open(struct run_folder *folder, const char *path, char *const *command,
                     struct error *error);
void run_folder_close(struct run_folder *folder);

/* Adds a row for each rank's first report. */
bool run_folder_add_step(struct run_folder *folder, const struct team *team, struct error *error);
bool run_folder_add_profile(struct run_folder *folder, const struct profile *profile,
                            struct error *error);
bool run_folder_add_plan(struct run_folder *folder, const struct graph *graph, const int *core_mhz,
                         struct error *error);

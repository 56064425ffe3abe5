/* A run's record on disk. Files are only added or appended to, so a killed run stays readable. */
#pragma once

#include <time.h>

#include "base/file.h"
#include "plan/profile.h"
#include "policy/kernels/schedule_set.h"
#include "session/rank_table.h"

/* A zeroed run folder records nothing. */
struct run_folder {
    struct path path;
    struct tm started;
    bool made; /* by reserving it */
    FILE *steps;
    int profiles, plans, kernel_tables;
};

/*
 * Chooses `path`, which must be empty or new; or with NULL, a new folder under ./wattshed-runs.
 * All of a job's runs may reserve the same one. Only one opens it, and the others leave nothing.
 */
bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error);
bool run_folder_open(struct run_folder *folder, char *const *command, struct error *error);

/* Opens a file for adding to, and writes `heading`. Returns NULL on failure. */
FILE *run_folder_add_file(const struct run_folder *folder, const char *name, const char *heading,
                          struct error *error);
bool run_folder_start_steps(struct run_folder *folder, struct error *error);
void run_folder_close(struct run_folder *folder);

/* Writes a number, or nothing for NAN, and the comma after it. */
void write_cell(FILE *file, int decimals, double value);

/* Adds a row for each rank's first report. */
bool run_folder_add_step(struct run_folder *folder, const struct rank_table *rank_table,
                         struct error *error);
bool run_folder_add_profile(struct run_folder *folder, const struct profile *profile,
                            struct error *error);
bool run_folder_add_kernels(struct run_folder *folder, const struct schedule_set *schedule_set,
                            struct error *error);
bool run_folder_add_plan(struct run_folder *folder, const struct graph *graph, const int *core_mhz,
                         struct error *error);

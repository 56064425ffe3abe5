/* A run's record on disk. Files are only added or appended to, so a killed run stays readable. */
#pragma once

#include <time.h>

#include "analysis/power_stats.h"
#include "base/file.h"
#include "plan/profile.h"
#include "policy/kernels/schedule_set.h"
#include "session/rank_table.h"

/* The files that grow while the job runs. */
enum run_log { POWER_LOG, EVENT_LOG, RESULT_LOG, STEP_LOG, TURN_LOG, REQUEST_LOG, RUN_LOGS };

struct folder_contents {
    char *const *command;
    const struct power_stats_options *stats;
    bool shared; /* other sessions of the job may have been given the same folder */
    bool logs[RUN_LOGS];
};

struct run_folder {
    struct path path; /* that was asked for */
    struct path at;   /* where the files are; empty for nowhere */
    struct tm started;
    bool named, made; /* by the user, and by us */
    bool wanted[RUN_LOGS];
    FILE *files[RUN_LOGS]; /* NULL for those that are not wanted */
    bool failed;           /* so no more steps, profiles or plans are added */
    int profiles, plans, kernel_tables;
};

/* Chooses `path`, which must be empty or new; or with NULL, a new folder under ./wattshed-runs. */
bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error);

/*
 * Writes the run's description and opens its logs. In a shared folder they start in a subfolder,
 * since no session knows yet whether it is the main one. That one moves them up by claiming the
 * folder, and the others discard theirs.
 */
bool run_folder_open(struct run_folder *folder, const struct folder_contents *contents,
                     struct error *error);
bool run_folder_claim(struct run_folder *folder, struct error *error);

/* After a folder has failed to open, gives logs that keep nothing. */
bool run_folder_open_nowhere(struct run_folder *folder);

void run_folder_close(struct run_folder *folder);

/* Closes the folder, and removes what it made. Only a folder without profiles is left empty. */
void run_folder_discard(struct run_folder *folder);

/* Returns whether the result is on disk. */
bool run_folder_add_result(struct run_folder *folder, const json_t *result);

/* Adds a row for each rank's first report. */
bool run_folder_add_step(struct run_folder *folder, const struct rank_table *ranks,
                         struct error *error);
bool run_folder_add_profile(struct run_folder *folder, const struct profile *profile,
                            struct error *error);
bool run_folder_add_kernels(struct run_folder *folder, const struct schedule_set *schedules,
                            struct error *error);
bool run_folder_add_plan(struct run_folder *folder, const struct graph *graph, const int *core_mhz,
                         struct error *error);

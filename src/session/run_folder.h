/* A run's record on disk. Files are only added or appended to, so a killed run stays readable. */
#pragma once

#include <time.h>

#include "analysis/power_stats.h"
#include "base/environment.h"
#include "base/phrase.h"
#include "gpu/sensors.h"
#include "session/launcher.h"
#include "session/rank_table.h"
#include "session/spool.h"

/* The files that grow while the job runs. */
enum run_log {
    POWER_LOG,
    EVENT_LOG,
    PROGRESS_LOG,
    RESULT_LOG,
    STEP_LOG,
    TURN_LOG,
    REQUEST_LOG,
    RAMP_LOG,
    RUN_LOGS
};

struct folder_contents {
    char *const *command;
    const struct power_stats_options *stats;
    bool shared; /* other sessions of the job may have been given the same folder */
    bool logs[RUN_LOGS];
};

struct run_folder {
    struct path root; /* that was asked for */
    int attempt;      /* within that; 0 for the root itself */
    struct task task; /* if it has a folder of its own within the attempt's; else zeroed */
    struct path path; /* the folder of that attempt or task */
    struct path at;   /* where the files are; empty for nowhere */
    struct tm started;
    bool named, made;              /* the root: by the user, and by us */
    FILE *files[RUN_LOGS];         /* NULL for those that are not wanted */
    struct spool spools[RUN_LOGS]; /* behind those */
    json_t *description;           /* for run.json */
    bool lacks_description;        /* until there is room for it */
    bool exclusive;                /* the root was made for this run, whatever else it holds */
    bool failed;                   /* to open, so no profiles or plans are added */
    bool lacks_profile, lacks_plan, lacks_kernels; /* the latest, until there is room for it */
    int profiles, plans, kernel_tables;            /* the numbers of the latest files */
};

enum { PHASE_CELL_SIZE = 272 };

/* A row of power.csv. NAN makes an empty cell. */
struct power_row {
    struct gpu_sample sample;
    double energy_j; /* since the run began */
    double age_s;
    const char *phase; /* as a cell; NULL for none */
};

static inline const char *run_basis(void)
{
    return basis_name(environment(ENV_SIMULATION));
}

/*
 * Chooses `path` if it is empty or new, and else a subfolder for the next attempt. With NULL it
 * chooses a new folder under ./wattshed-runs.
 */
bool run_folder_reserve(struct run_folder *folder, const char *path, struct error *error);

/* Chooses a folder that the caller has made for this run alone. */
void run_folder_adopt(struct run_folder *folder, const char *path);

/* Like `run_folder_reserve`, for one of several tasks. They all choose the same attempt. */
bool run_folder_reserve_for_task(struct run_folder *folder, const char *path, struct task task,
                                 struct error *error);

/*
 * Writes the run's description and opens its logs. In a shared folder they start in a subfolder,
 * since no session knows yet whether it is the main one. That one moves them up by claiming the
 * folder, and the others discard theirs.
 */
bool run_folder_open(struct run_folder *folder, const struct folder_contents *contents,
                     struct error *error);
bool run_folder_claim(struct run_folder *folder, struct error *error);

/* Adds the UUIDs of the recorded GPUs to the description, in the job's order. It takes `uuids`. */
void run_folder_list_gpus(struct run_folder *folder, json_t *uuids);

/* After a folder has failed to open, gives logs that keep nothing. */
bool run_folder_open_nowhere(struct run_folder *folder, const struct folder_contents *contents);

/* Removes the description and the logs. Those stay open, for a sensor that is stuck in the driver.
 */
void run_folder_discard(struct run_folder *folder);

/* Writes all that is waiting, and fails while some of it does not fit. */
bool run_folder_flush(struct run_folder *folder, struct error *error);

/* Several threads may write to one file. Adding `epoch_s` makes a time count from 1970. */
void power_row_write(FILE *file, const char *uuid, double epoch_s, const struct power_row *row);

/* Quotes a name so that no spreadsheet takes it for a formula, a number or two cells. */
void phase_cell(const char *name, char cell[static PHASE_CELL_SIZE]);

/* For the logs of progress and of results. */
void run_folder_add_line(struct run_folder *folder, enum run_log log, const json_t *line);

/* Takes a line, and gives it as it would be read back, so that the same summary follows from both.
 */
json_t *run_folder_round(json_t *line);

/* Adds a row for each rank's first report. */
void run_folder_add_step(struct run_folder *folder, const struct rank_table *table);

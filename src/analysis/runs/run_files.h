/* The files of a run folder: its description, its results, its readings and its job's events. */
#pragma once

#include <jansson.h>

#include "analysis/runs/job_figures.h"
#include "base/file.h"
#include "tables/table.h"

enum { RUN_VERSION = 1 }; /* of the whole folder */

#define RUN_FILE "run.json"
#define STEPS_FILE "steps.csv"
#define POWER_FILE "power.csv"
#define EVENTS_FILE "events.jsonl"
#define TURNS_FILE "turns.jsonl"
#define RESULTS_FILE "results.jsonl"
#define PROGRESS_FILE "progress.jsonl"
#define REQUESTS_FILE "requests.csv"
#define RAMP_FILE "ramp.csv"
#define SUMMARY_FILE "summary.json"
#define TRIAL_FILE "trial.json"

/* Ends the name of an empty file, which stands beside a log whose last lines did not fit. */
#define CUT_SHORT_SUFFIX ".cut"
#define NEVER_ROOM "there was never room to write the run's records"

/* Stands for events that are lost. */
#define GAP_EVENT_LINE "{\"type\":\"gap\"}\n"

/* Starts the name of a subfolder that holds a run's files until the job's first rank starts. */
#define UNCLAIMED_PREFIX "starting-"

/* Gives the folder itself, or the one such subfolder that a killed run has left in it. */
const char *run_locate(const char *folder, struct path *found);

/* Whether a result or a summary has a saving, a budget, a ramp, a sweep or a dry run. */
bool run_has_result(const json_t *object);

/* The latest that was stored of a run's saving, budget or sweep, as summary keys; or NULL. */
json_t *run_read_result(const char *folder, struct warnings *warnings);

/*
 * Loads RUN_FILE or SUMMARY_FILE, and refuses one whose version is not from 1 to `known`, or whose
 * basis is neither measured nor simulated. Release `object` even if this fails.
 */
bool run_load(const char *folder, const char *name, int known, json_t **object,
              struct error *error);

bool run_is_simulated(const json_t *object);

/* Whether a file lies in the folder of a simulated run. */
bool run_file_is_simulated(const char *path);

/* Refuses the folder of a later Wattshed. One without RUN_FILE passes. */
bool run_check_version(const char *folder, struct error *error);

/* Adds its GPUs' readings to `recording`, as `log_read` does, and says if they are partial. */
bool run_read_power(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error);

/* Reads a log that is a table. It may have no rows, or end in the middle of one. */
bool run_read_table(const struct path *path, const struct column *columns, int count,
                    struct arena *arena, struct table *table, struct error *error);

enum { STEP_RANK, STEP_KIND, STEP_TIME, STEP_ENERGY };

/* Reads those columns of STEPS_FILE, which may have no rows. */
bool run_read_step_table(const struct path *path, struct arena *arena, struct table *steps,
                         struct error *error);

/* Like `run_read_power`, but each step of each rank is a reading of its mean power. */
bool run_read_steps(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error);

/* EVENTS_FILE has a line of JSON for each event. */
void event_write(FILE *file, const struct event *event);
bool run_read_events(const char *folder, struct event_totals *totals, struct warnings *warnings,
                     struct error *error);

/* Reads the events, and gives the readings' statistics and the job's figures, in the arena. */
bool run_read_job(const char *folder, const struct recording *recording,
                  const struct power_stats_options *options, struct arena *arena,
                  struct power_stats *stats, struct job_figures *job, struct warnings *warnings,
                  struct error *error);

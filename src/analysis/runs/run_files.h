/* The files of a run folder: its description, its GPUs' readings and its job's events. */
#pragma once

#include <jansson.h>

#include "analysis/runs/job_figures.h"
#include "base/file.h"

enum { RUN_VERSION = 1 }; /* of the whole folder */

#define RUN_FILE "run.json"
#define STEPS_FILE "steps.csv"
#define POWER_FILE "power.csv"
#define EVENTS_FILE "events.jsonl"
#define TURNS_FILE "turns.jsonl"
#define RESULTS_FILE "results.jsonl"
#define REQUESTS_FILE "requests.csv"
#define SUMMARY_FILE "summary.json"

/* Starts the name of a subfolder that holds a run's files until the job's first rank is heard. */
#define UNCLAIMED_PREFIX "starting-"

/* Gives the folder itself, or the one such subfolder that a killed run has left in it. */
void run_locate(const char *folder, struct path *found);

/* How a run's summary is to be made, for its description. Reading fills in what is not yet set. */
json_t *json_of_stats_options(const struct power_stats_options *options);
void run_read_options(const char *folder, struct power_stats_options *options);

/* The latest that was stored of a run's saving, budget or sweep, as summary keys; or NULL. */
json_t *run_read_result(const char *folder, struct warnings *warnings);

/*
 * Loads RUN_FILE or SUMMARY_FILE, and refuses one whose version is not from 1 to `known`, or whose
 * basis is neither measured nor simulated. Release `object` even if this fails.
 */
bool run_load(const char *folder, const char *name, int known, json_t **object,
              struct error *error);

bool run_is_simulated(const json_t *object);

/* Refuses the folder of a later Wattshed. One without RUN_FILE passes. */
bool run_check_version(const char *folder, struct error *error);

/* Adds its GPUs' readings to `recording`, as `log_read` does. */
bool run_read_power(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error);

/* The same, but with each step of each of the job's ranks as a reading of its mean power. */
bool run_read_steps(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error);

/* Computes the readings' statistics and the job's figures. The results point into the arena. */
bool run_read_job(const char *folder, const struct recording *recording,
                  const struct power_stats_options *options, struct arena *arena,
                  struct power_stats *stats, struct job_figures *job, struct warnings *warnings,
                  struct error *error);

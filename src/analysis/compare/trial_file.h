/* The file that makes a run folder a trial's, and the steps in such a folder. */
#pragma once

#include "analysis/compare/trial.h"

extern const char *const trial_status_names[TRIAL_STATUSES];

struct json_t;

/* Its settings as an object, and a list of words as an array. Either is NULL without memory. */
struct json_t *json_of_settings(const struct trial_record *trial);
struct json_t *json_of_words(char *const *words);

/* Writes the record into its folder. */
bool trial_write(const struct trial_record *trial, struct error *error);

/* Reads all of the record but its steps. */
bool trial_read(const char *folder, struct arena *arena, struct trial_record *trial,
                struct error *error);

/* Reads up to `most` steps. The job may still be running. */
bool trial_read_steps(const char *folder, int most, struct arena *arena, struct step_series *series,
                      struct error *error);

/* What a run folder has recorded of its GPUs and its job. */
#pragma once

#include "analysis/runs/job_figures.h"

/* Adds its GPUs' readings to `recording`, as `log_read` does. */
bool run_read_power(const char *folder, struct recording *recording, struct warnings *warnings,
                    struct error *error);

/* Surveys those readings, and lays the job's events over them. The results point into the arena. */
bool run_read_job(const char *folder, const struct recording *recording,
                  const struct survey_options *options, struct arena *arena, struct survey *survey,
                  struct job_figures *job, struct warnings *warnings, struct error *error);

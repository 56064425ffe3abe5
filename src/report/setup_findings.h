/*
 * The findings that only a trial can settle, from what the hooks saw of the job's setup and from
 * what its GPUs' time was bound by.
 */
#pragma once

#include <jansson.h>

#include "analysis/runs/job_figures.h"
#include "report/finding.h"

/* Adds them, likeliest first. `command` is the job's list of words, or NULL. */
void find_setup(struct findings *findings, const struct job_figures *job, const json_t *command);

/* A summary's `job.setup` and `job.bound`. */
json_t *json_of_setup(const struct job_figures *job);
json_t *json_of_bound(const struct job_figures *job);

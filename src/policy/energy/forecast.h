/*
 * Predicts savings that have not been measured: of `run` on a job that was only observed, and of
 * other slowdowns on a job that has a plan.
 */
#pragma once

#include "analysis/runs/saving_forecast.h"
#include "policy/energy/observed_job.h"

/* The ends of a forecast's range assume these times for a change, and these waiting powers. */
#define QUICKEST_SWITCH_S 0.005
#define SLOWEST_SWITCH_S 0.08
#define LEAST_IDLE_SHARE 0.15
#define MOST_IDLE_SHARE 0.3

/* Predicts the steps that would follow the first plan. It sets only the forecast's ranges. */
bool forecast_saving(const struct observed_job *job, const char *gpu_name,
                     struct saving_forecast *forecast, struct error *error);

/* Predicts a slowdown from `profile`, which may differ from the model's. The job needs a plan. */
struct alternative forecast_slowdown(const struct job_model *model, const struct profile *profile,
                                     double allowed);

/* Predicts the usual slowdowns, corrected by measurement. A very large job gets none. */
void forecast_alternatives(const struct job_model *model,
                           struct alternative alternatives[static ALTERNATIVES]);

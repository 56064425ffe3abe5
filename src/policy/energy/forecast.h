/*
 * Predicts savings that have not been measured: of `run` on a job that was only recorded, and of
 * other slowdowns on a job that has a plan.
 */
#pragma once

#include "policy/energy/learning.h"
#include "policy/energy/outcome.h"

#define FORECAST_SLOWDOWN 0.005

struct job_model;

/* Takes `learning` with only its baseline filled. `saving` is a share of the steps' energy. */
bool forecast_saving(const struct learning *learning, const char *gpu_name, double *saving,
                     struct error *error);

/* Predicts a slowdown from `profile`, which may differ from the model's. The job needs a plan. */
struct alternative forecast_slowdown(const struct job_model *model, const struct profile *profile,
                                     double allowed);

/* Predicts the usual slowdowns, corrected by measurement. A very large job gets none. */
void forecast_alternatives(const struct job_model *model,
                           struct alternative alternatives[static ALTERNATIVES]);

/* A typical pass's energy at a share of the top clock, over its energy at that clock. */
double typical_energy_share(double clock_share);

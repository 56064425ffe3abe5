/* The simulated GRPO job, a step at a time, as the steering code sees a job. */
#pragma once

#include "policy/budget/governor.h"
#include "policy/budget/lever_sweep.h"
#include "sim/grpo.h"

enum { STEP_READINGS_MAX = 4096 };

struct simulated_job {
    struct grpo_run run;
    struct governor governor; /* sets the clock and the limit, unless it has no GPUs */
    struct allowance allowance;
    double power_w[STEP_READINGS_MAX];
};

const struct grpo_job *simulated_job_find_job(const char *name, struct error *error);
struct batch_shape simulated_job_shape(const struct grpo_job *job);

void simulated_job_start(struct simulated_job *sim, const struct grpo_job *job, uint64_t seed);
void simulated_job_govern(struct simulated_job *sim, struct terms terms);

/* Runs a step with one lever moved. The turn's readings are valid until the next step. */
struct turn simulated_job_step(struct simulated_job *sim, enum lever_kind lever, double setting);

/* Receives each turn of a sweep. */
struct turn_sink {
    void *self;
    void (*take)(void *self, enum lever_kind lever, const struct turn *turn);
};

/* Sweeps the job. `sink` may be zeroed. */
void simulated_job_sweep(const struct grpo_job *job, const struct sweep_request *request,
                         struct turn_sink sink, struct lever_sweep *sweep);

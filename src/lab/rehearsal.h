/* The simulated GRPO job, a step at a time, as the steering code sees a job. */
#pragma once

#include "base/arena.h"
#include "sim/grpo.h"
#include "steer/governor.h"
#include "steer/lever_sweep.h"

enum { STEP_READINGS_MAX = 4096 };

struct rehearsal {
    struct grpo_run run;
    struct governor governor; /* in charge while it has GPUs */
    struct allowance allowance;
    double power_w[STEP_READINGS_MAX];
};

const struct grpo_job *rehearsal_find_job(const char *name, struct error *error);
struct batch_shape rehearsal_shape(const struct grpo_job *job);

void rehearsal_start(struct rehearsal *rehearsal, const struct grpo_job *job, uint64_t seed);
void rehearsal_govern(struct rehearsal *rehearsal, struct terms terms);

/* Runs a step with one lever moved. The turn lasts until the next. */
struct turn rehearsal_step(struct rehearsal *rehearsal, enum lever_kind lever, double setting);

/* Hears of each turn of a sweep. */
struct turn_sink {
    void *self;
    void (*take)(void *self, enum lever_kind lever, const struct turn *turn);
};

/* Sweeps the job. `sink` may be zeroed. */
void rehearsal_sweep(const struct grpo_job *job, const struct sweep_request *request,
                     struct turn_sink sink, struct lever_sweep *sweep);

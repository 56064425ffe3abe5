/* Jobs of every kind, drawn by seed, for which `measure`'s forecast is set against `run`. */
#pragma once

#include "support/virtual_job.h"

enum job_kind {
    PIPELINE,
    LIGHTER_PIPELINE,
    BALANCED_LOOP,
    LIGHTER_RANKS,
    HIDDEN_PASSES,
    ONE_GPU,
    VARYING_DDP,
    VARYING_GATHERED,
    VARYING_FSDP,
    LATE_SIZES,
    WITHOUT_SIZES,
    JOB_KINDS
};

extern const char *const job_kind_names[JOB_KINDS];

/*
 * The seed's last two bits choose A100s or H100s, and changes of 5 or 65 ms. The scenario lasts
 * until the next is drawn.
 */
struct scenario draw_job(enum job_kind kind, uint64_t seed);

struct measurement {
    struct saving_forecast forecast; /* zeroed if there is none */
    struct warnings warnings;

    /* Shares of the recorded GPUs' time, from the third step on. */
    double for_ranks, in_bubbles;
    double idle; /* by the simulator */

    struct findings findings;
    double idle_share; /* of the whole run's energy, by the simulator */
};

/* Runs a job under `measure`, or under `run` if it `tunes`. */
struct measurement measure_job(struct scenario scenario, int steps, bool tunes);

/* What `run` saves from its first plan on, by the simulator. */
double run_saving(struct scenario scenario, double allowed);

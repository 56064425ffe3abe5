/* Estimates what a budget has cost a job, against the same work with nothing to hold it back. */
#pragma once

#include "base/stats.h"
#include "policy/budget/live_job.h"

#define LEAST_BLOCK_S 1

struct weighted_tally {
    double weight, weight_squares, mean, squares;
};

/* The seconds or the joules that a unit of work takes. */
struct unit_cost {
    struct weighted_tally held;    /* of the blocks that were held back, weighted by their work */
    struct weighted_tally samples; /* all but the latest, whose weight is still growing */
    double latest, latest_weight;
    double unsampled_work; /* that has been held back since the latest */
};

/* A zeroed one is empty. */
struct cost_meter {
    struct tally iteration_s;
    struct work_done held_block, free_block; /* which are not yet long enough */
    struct work_done free;                   /* all the blocks that nothing held back */
    struct unit_cost seconds, joules;
    double unknown_s; /* for which iterations that are far longer than usual were held back */
};

/*
 * Takes an iteration, which is free if nothing could have held it back, and otherwise was held back
 * for `held_s`. Returns whether that completes a free block.
 */
bool cost_meter_add(struct cost_meter *meter, struct work_done iteration, bool is_free,
                    double held_s);

/* How many more free blocks, each after a held one, there must be for an estimate. */
int cost_meter_samples_missing(const struct cost_meter *meter);

/* Each gives a relative change over `all` the job's work. It is NAN without an interval. */
struct estimate cost_meter_speed_change(const struct cost_meter *meter, struct work_done all);
struct estimate cost_meter_efficiency_change(const struct cost_meter *meter, struct work_done all);

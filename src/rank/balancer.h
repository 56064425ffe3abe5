/*
 * Slows a data-parallel rank within a step, so that it arrives with the heaviest. It predicts its
 * own work from its microbatches' sizes, posts that in the table of arrivals, and chooses the
 * lowest clock at which it still arrives before the longest time that anybody has posted.
 *
 * All of it belongs to the polling thread, except for adding to the queue of sizes.
 */
#pragma once

#include "rank/arrivals.h"
#include "rank/messages.h"
#include "rank/size_queue.h"

enum { STEPS_AHEAD = 4, CLOCK_CHANGES = 16, PLANNED_INTERVALS = 8 };

struct step_sizes {
    long step;
    struct batch_size of[MICROBATCHES_MAX];
};

/* A clock that was asked for, and the order's own at that time. 0 is unlocked. */
struct clock_change {
    double acts_s;
    int mhz, ordered_mhz;
};

/*
 * This GPU's backward passes take `load` times the prediction, and `gain` times what a clock adds.
 */
struct speed_estimate {
    double load, gain;
    double load_variance, gain_variance, covariance;
    double latest_load;
};

/* An interval's clock, and the span in which the interval is expected to end. */
struct interval_plan {
    int mhz; /* 0 for the order's */
    double earliest_s, latest_s;
};

/* Zero it, and set the table. Without one, it only reports sizes. */
struct balancer {
    struct arrivals *arrivals;
    struct size_queue queue;
    struct step_sizes sizes[STEPS_AHEAD];
    struct window log_scales; /* of its recent microbatches, for those that it does not know yet */
    struct speed_estimate speed;
    struct clock_change changes[CLOCK_CHANGES];
    long change_count;
    double call_ends_s; /* the one that asked for the latest */

    /* These describe the step under way. */
    double surprises[MICROBATCHES_MAX]; /* each forward pass's time over its prediction; else 0 */
    int chosen_mhz[BALANCED_OPS_MAX];   /* for the interval that ends with each operation */
    struct interval_plan plans[PLANNED_INTERVALS];
    int plan_count;
    double barrier_s; /* the earliest that the last rank can have come to the latest wait; or 0 */
    double arrival_s; /* when the last rank should end its passes; 0 if unknown */
    double repost_s;  /* when a forward pass that is still running will have shown more work */
    bool outdated;
    unsigned seen_changes; /* of the table */
};

/* How far the stream has got. `order` is NULL unless the step is to be balanced. */
struct progress {
    const struct order *order;
    const struct step_report *report;
    const struct gpu_facts *gpu;
    double began_s; /* the step, by the host's clock */
};

void balancer_begin_step(struct balancer *balancer);

/* Says what the report's last operation held, and learns from its time. */
struct op_load balancer_end_pass(struct balancer *balancer, struct progress progress);

/* The sum of a step's sizes, for one whose passes are hidden. */
struct batch_size balancer_step_size(const struct balancer *balancer, long step);

/* Call it at each poll, before following the stream. */
void balancer_take_sizes(struct balancer *balancer, long step);

/* And these two after. The second gives the clock to ask for now, in place of the order's. */
void balancer_plan(struct balancer *balancer, struct progress progress, double now_s);
int balancer_choose(struct balancer *balancer, const struct balance_terms *terms, int ordered_mhz,
                    double now_s);

/*
 * The session's part in holding a budget by pausing. The ranks decide each pause themselves
 * (pauser.h). This gives them their terms, takes their measurements, and tells the user what pauses
 * can hold.
 */
#pragma once

#include "policy/budget/live_job.h"
#include "policy/budget/pause_table.h"

struct pause_policy {
    struct pause_table *table; /* NULL if the job cannot be paused */
    bool on;                   /* it is paused whenever the budget needs that */
    double aim;                /* the share of the budget that the ranks are given */
    long slot, end_slot;       /* the latest that has been judged, and the first not yet measured */

    struct pause_result result;
    double joined_s, joined_j; /* while the job has had ranks */
    double seen_s;             /* when a host was last at a mark */
    int gpus;                  /* the most that have had ranks at once */
    double paused_gpu_s;       /* summed over the GPUs */
    double over_s;             /* for which every window has been over the budget */
    double least_w;            /* of the readings */
    double first_paused_s;
    bool said_nodes, said_window, said_too_long, said_too_low, said_unmarked, said_over;
};

/* `table` must be zeroed. */
void pause_policy_open(struct pause_policy *policy, struct pause_table *table, double window_s);

/* Says what pauses can do, and has the ranks take them from the next terms on. */
void pause_policy_turn_on(struct pause_policy *policy, struct live_job *job);

/* Gives the ranks what the job's other GPUs leave of a budget. */
void pause_policy_set_terms(struct pause_policy *policy, double budget_w, struct job_power power);

/*
 * A reading is of one moment, and says little of a GPU that keeps stopping and starting. While the
 * first of these holds, take the ranks' measurements in its place, for as long as the second has
 * any.
 */
bool pause_policy_is_measured(struct pause_policy *policy, double now_s);
bool pause_policy_next_sample(struct pause_policy *policy, struct job_sample *sample);

/* Call once `allowance` has judged a sample, with the level that it gave. */
void pause_policy_observe(struct pause_policy *policy, struct live_job *job,
                          const struct allowance *allowance, struct job_sample sample,
                          double level_w);

/* Says once that the job has other nodes, which its pauses do not reach. */
void pause_policy_mention_nodes(struct pause_policy *policy, struct live_job *job);

/* Warns of a job that went over its budget and never marked anything, unless that has been said. */
void pause_policy_finish(struct pause_policy *policy, struct live_job *job,
                         const struct allowance *allowance);

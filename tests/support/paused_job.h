/* A job whose budget is held by pausing, in virtual time: the real hosts, ranks and session. */
#pragma once

#include "support/virtual_job.h"

struct paused_job {
    struct scenario scenario; /* of which `steps` is ignored */
    double seconds;           /* that it runs for, or half as many without Wattshed */
    double budget_share;      /* of what it draws without Wattshed */
    double window_s;
    int other_gpus; /* that are visible to it, and idle */

    double cut_s, cut_share; /* if set, the budget then becomes that share */
    double session_hangs_s, session_dies_s;
};

/* By the simulator's own totals. */
struct pausing_truth {
    double over;         /* the share of windows above the budget */
    double of_ideal;     /* its work, against that of the least pauses that hold the mean */
    double mean_share;   /* of the budget, in the second half of the run */
    double idle_share;   /* of the time, in which all its GPUs idled */
    double spinning_s;   /* the most that any GPU spun in collectives, for each step */
    double plain_spin_s; /* the same without Wattshed */
    double longest_idle_s;

    struct budget_result reported;
    double recorded_gpu_s; /* of pauses, in the run folder */
    char said[8 * MESSAGE_SIZE];
};

/* A data-parallel loop on two A100s for 60 s, with passes of 50 and 100 ms, at 70% over 1 s. */
struct paused_job paused_job_default(uint64_t seed);

struct pausing_truth paused_job_run(const struct paused_job *job);

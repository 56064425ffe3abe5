/* Ways to hold a budget, side by side on the same simulated job and seeds. */
#pragma once

#include "policy/budget/steerer.h"
#include "sim/evaluation/simulated_job.h"

enum { JUDGED_WINDOWS_MAX = 16, SHOWN_READINGS = 1200 };

enum contender {
    UNCONTROLLED,
    SAFE_STATIC,
    BEST_STATIC,
    THRESHOLD_RULE,
    HARDWARE_CAP,
    TRAINED_POLICY,
    DEFAULT_POLICY,
    WITH_CLOCKS,
    CONTENDERS,
};

struct experiment {
    const struct grpo_job *job;
    enum lever_kind lever; /* concurrency or group size */
    struct terms terms;
    double duration_s;
    int seeds;
    int window_count;
    double windows_s[JUDGED_WINDOWS_MAX];
    const struct policy *policy; /* NULL to train one */
};

/* With the published experiment's budget, and an allowance and a length that suit it. */
struct experiment experiment_as_published(const struct grpo_job *job, enum lever_kind lever);

/* Each tally has a value for each seed. */
struct showing {
    double setting; /* of a static contender, or the cap's limit; else NAN */
    struct tally tokens, tokens_per_j;
    struct tally over; /* the share of readings, as the experiment's terms judge them */
    double worst_over;
    struct tally over_window[JUDGED_WINDOWS_MAX];
    struct tally gain_on_safe, gain_on_uncontrolled; /* in tokens, seed by seed */
    struct tally overridden;                         /* the share of a trained policy's choices */
    int dead_seeds;                                  /* that ended with the lever found dead */

    float shown_w[SHOWN_READINGS]; /* a ring of the first seed's readings */
    long readings;
};

struct evaluation {
    struct experiment experiment;
    struct choices choices;
    struct swept_lever swept;
    struct showing showings[CONTENDERS];
};

bool evaluation_make(const struct experiment *experiment, struct evaluation *evaluation,
                     struct error *error);

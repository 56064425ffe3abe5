/* Ways to hold a budget, side by side on the same simulated job and seeds. */
#pragma once

#include "policy/budget/steerer.h"
#include "report/document.h"
#include "sim/evaluation/simulated_job.h"

enum { JUDGED_WINDOWS_MAX = 16, SHOWN_READINGS = 1200 };

enum controller {
    UNCONTROLLED,
    SAFE_STATIC,
    BEST_STATIC,
    THRESHOLD_RULE,
    HARDWARE_CAP,
    TRAINED_POLICY,
    DEFAULT_POLICY,
    WITH_CLOCKS,
    CONTROLLERS,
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
struct tallies {
    double setting; /* of a static controller, or the cap's limit; else NAN */
    struct tally tokens, tokens_per_j;
    struct tally over; /* the share of readings, as the experiment's terms judge them */
    double worst_over;
    struct tally over_window[JUDGED_WINDOWS_MAX];
    struct tally gain_on_safe, gain_on_uncontrolled; /* in tokens, seed by seed */
    struct tally overridden;                         /* the share of a trained policy's choices */
    int dead_seeds; /* in which the lever was found to have no effect */

    float shown_w[SHOWN_READINGS]; /* a ring of the first seed's readings */
    long readings;
};

struct evaluation {
    struct experiment experiment;
    struct swept_lever swept;
    struct tallies results[CONTROLLERS];
};

bool evaluation_make(const struct experiment *experiment, struct evaluation *evaluation,
                     struct error *error);

void describe_evaluations(struct document *document, const struct evaluation *evaluations,
                          int count);
json_t *json_of_evaluations(const struct evaluation *evaluations, int count);

/* Plans a job's clocks for the power that it has, while a power cap holds it back. */
#pragma once

#include "policy/job_model.h"

enum { CAP_LEVELS = 40 };

struct cap_control {
    const struct job_model *model;
    bool *learnt_under_cap;
    bool left_range; /* of the limits that the profile is valid for, since the last order */
    long claim_until;

    double least_w, most_w; /* the limits since the baseline began, until the plan */
    double probed_w;        /* the limit that the latest probes were chosen under, or INFINITY */
    int steps_with_more;    /* in a row since then, with a higher limit than the least */

    /* Plans for ever lower limits, made when first needed. They last as long as the model's. */
    struct arena arena;
    int plans_made;
    struct clock_plan levels[CAP_LEVELS];
    int level, mispredicted; /* the latest that was ordered, and its unexpected steps in a row */
    double ordered_w; /* the limit for which the latest step was given a level, or INFINITY */
    double debt_s;    /* lost to levels that outlasted their limits, and not yet made up */
};

void cap_control_open(struct cap_control *control, const struct job_model *model,
                      bool *learnt_under_cap);
void cap_control_close(struct cap_control *control);

/* Call when the model's cap has been set. */
void cap_control_follow_cap(struct cap_control *control);

/* All but the first mean that the cap control claims the step. */
enum cap_effect {
    CAP_NO_EFFECT,
    CAP_LIMITED_STEP,
    CAP_SPOILED_BASELINE, /* the limit is no longer the one that the baseline ran under */
    CAP_OUTGREW_PROFILE,  /* and it is too far above that for the probes to serve */
};

/* Takes a step of each replica, and whether any GPU was `throttled` for power in it. */
enum cap_effect cap_control_observe(struct cap_control *control, const struct step *steps,
                                    bool throttled);

/* Returns whether the limit holds a coming step back, and then sets all replicas' clocks. */
bool cap_control_direct(struct cap_control *control, long step, struct directive *directive);

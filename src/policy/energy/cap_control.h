/*
 * Moves a job along its curve while a site's power limit holds it back. The cap control stands in
 * front of the straggler control and the tuner, and takes those steps away from them: they would
 * see a new workload.
 */
#pragma once

#include "policy/energy/tuner.h"

enum { POWER_CAP_RUNGS = 40 };

/* The lowest limit on any of the job's GPUs. A zeroed one is none. */
struct job_cap {
    int limit_w;
    bool lowered; /* below what the GPU would have outside a site */
};

struct cap_control {
    struct tuner *tuner;
    double gpus; /* that each of the profile's ranks stands for */
    struct job_cap cap;
    bool strayed; /* from the limits that the profile is good for, since a step was last ordered */
    long overlook_until;

    /* Of the time in which the profile was learnt, or is being. */
    double least_w, most_w;
    bool held_back;
    int outgrown; /* steps in a row since then with more power than that */

    /* Plans for ever lower limits, made when first needed. They last as long as the tuner's. */
    struct arena arena;
    int plans_made;
    struct clock_plan rungs[POWER_CAP_RUNGS];
    int rung, misfits; /* the latest that was ordered, and its steps in a row that were odd */
};

/* `gpus` is the whole job's. */
void cap_control_open(struct cap_control *cap_control, struct tuner *tuner, int gpus,
                      struct job_cap cap);
void cap_control_close(struct cap_control *cap_control);

void cap_control_set_cap(struct cap_control *cap_control, struct job_cap cap);

/*
 * Takes a step of each replica, and whether any GPU `throttled` for power in it. Returns whether
 * the step was rationed, and so is nobody else's to see.
 */
bool cap_control_claim(struct cap_control *cap_control, const struct step *steps, int replicas,
                       bool throttled);

/* Call for each coming step. Returns whether it is rationed, and then sets all replicas' clocks. */
bool cap_control_direct(struct cap_control *cap_control, long step, struct directive *directive);

/* Whether the tuner has a profile that shows what the job can do with all the power it wants. */
static inline bool cap_control_knows_curve(const struct cap_control *cap_control)
{
    return tuner_has_plan(cap_control->tuner) && !cap_control->held_back;
}

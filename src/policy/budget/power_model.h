/*
 * One GPU's energy up to the present moment. Its counter is too coarse and too late to say where a
 * pause belongs, so the marks give the shape of its power, and the counter gives the amount.
 */
#pragma once

#include "base/stats.h"
#include "policy/budget/allowance.h"

/* What a GPU does from one mark to the next. */
enum activity {
    BETWEEN_PASSES, /* which is the whole of a step that marks none */
    IN_FORWARD,
    IN_BACKWARD,
    IN_OPTIMIZER,
    AFTER_PAUSE_POINT,
    OVERDUE, /* any of those, once it has lasted far longer than usual */
    IN_PAUSE,
    ACTIVITIES,
};

enum { INTERVALS_MAX = 256 };

struct interval {
    enum activity activity;
    double end_s;
};

/* A new value of the GPU's energy counter. Values with different `gaps` cannot be subtracted. */
struct counter_step {
    double at_s, within_s; /* when it appeared, give or take half of `within_s` */
    double energy_j;
    long gaps;
};

struct power_model {
    double limit_w; /* 0 until it is known, and then so is every power */
    double power_w[ACTIVITIES], covariance[ACTIVITIES][ACTIVITIES];
    double usual_s[ACTIVITIES];

    double opened_s;
    struct power_history counted; /* from then until the counter's latest step */
    struct counter_step step;
    struct tally period_s;                 /* between steps */
    struct interval recent[INTERVALS_MAX]; /* since that; the last is under way, and ends now */
    int recent_count;
    double began_s; /* of the last */

    double work_j;   /* above idle power and so far, going by the marks alone */
    double paused_s; /* so far */
    double work_weight_j, weighted_work_w;
};

/* Energies can be found for any time in the latest `memory_s`. */
void power_model_open(struct power_model *model, double memory_s, double now_s);

/* Until the counter shows otherwise, all work is taken to draw the GPU's power limit. */
void power_model_start(struct power_model *model, double limit_w);

/* Brings the model up to a time. One that is not later changes nothing. */
void power_model_advance(struct power_model *model, double now_s);

/* The GPU turns to an activity at the model's present. */
void power_model_begin(struct power_model *model, enum activity activity);

/* Takes the counter's latest step, which may be one that it has had already. */
void power_model_count(struct power_model *model, struct counter_step step);

double power_model_used_j(const struct power_model *model, double until_s);

/* What the GPU draws above idle while it works. */
double power_model_work_w(const struct power_model *model);

static inline struct interval power_model_present(const struct power_model *model)
{
    return model->recent[model->recent_count - 1];
}

/* Until when the energy is the counter's. */
static inline double power_model_counted_s(const struct power_model *model)
{
    return model->opened_s + model->counted.now_s;
}

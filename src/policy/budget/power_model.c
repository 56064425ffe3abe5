/*
 * Each step of the counter is a sum: every activity's power, times its time since the step before.
 * A Kalman filter finds those powers. They give the energy since the latest step, and divide each
 * step's energy among its intervals, so an error of the model lasts only until the next step.
 */
#include "policy/budget/power_model.h"

#include <math.h>
#include <string.h>

#define UNMARKED_S 0.1 /* of work, which is taken to come just before the first mark */

/* An activity is overdue after so many times its usual length, and so long. */
#define OVERDUE_LENGTH 1.5
#define OVERDUE_S 0.05
#define USUAL_KEPT 0.98

/* A step that was not timed this well counts with the next, unless that would take too long. */
#define WELL_TIMED_S 0.012
#define LONGEST_COUNT_S 0.35
#define TIMING_GAIN 0.2

/* As shares of the GPU's power limit: a first guess, and standard deviations. */
#define IDLE_GUESS 0.2
#define IDLE_DOUBT 0.15
#define WORK_DOUBT 0.5      /* which all kinds of work share */
#define ACTIVITY_DOUBT 0.15 /* and each one's own */
#define WORK_DRIFT 0.01     /* in a second */
#define IDLE_DRIFT 0.002
#define OVERDUE_DRIFT 1

#define MISFIT 0.03 /* of a step's energy, which no constant powers explain */
#define WORK_MEMORY_S 2

void power_model_open(struct power_model *model, double memory_s, double now_s)
{
    *model = (struct power_model){
        .opened_s = now_s - UNMARKED_S,
        .counted.window_s = memory_s,
        .step.energy_j = NAN,
        .recent = {{IN_FORWARD, now_s}, {BETWEEN_PASSES, now_s}},
        .recent_count = 2,
        .began_s = now_s,
    };
    for (int i = 0; i < ACTIVITIES; i++)
        model->usual_s[i] = UNMARKED_S;
}

void power_model_start(struct power_model *model, double limit_w)
{
    model->limit_w = limit_w;
    for (int i = 0; i < IN_PAUSE; i++) {
        model->power_w[i] = limit_w;
        for (int k = 0; k < IN_PAUSE; k++)
            model->covariance[i][k] =
                square(WORK_DOUBT * limit_w) + (i == k ? square(ACTIVITY_DOUBT * limit_w) : 0);
    }
    model->power_w[IN_PAUSE] = IDLE_GUESS * limit_w;
    model->covariance[IN_PAUSE][IN_PAUSE] = square(IDLE_DOUBT * limit_w);
}

/* Adds each activity's time from the counter's latest step until then. */
static void add_up_times(const struct power_model *model, double until_s,
                         double seconds[static ACTIVITIES])
{
    double from_s = power_model_counted_s(model);

    for (int i = 0; i < model->recent_count && from_s < until_s; i++) {
        double end_s = clamp(model->recent[i].end_s, from_s, until_s);

        seconds[model->recent[i].activity] += end_s - from_s;
        from_s = end_s;
    }
}

static double predict_j(const struct power_model *model, double until_s)
{
    double seconds[ACTIVITIES] = {0};

    add_up_times(model, until_s, seconds);
    return dot_product(model->power_w, seconds, ACTIVITIES);
}

double power_model_used_j(const struct power_model *model, double until_s)
{
    if (until_s >= power_model_counted_s(model))
        return model->counted.used_j + predict_j(model, until_s);
    if (until_s <= model->opened_s)
        return (until_s - model->opened_s) * model->power_w[IN_PAUSE];
    return power_history_used_j(&model->counted, until_s - model->opened_s);
}

/* Moves the intervals until then into the history, with `scale` times their predicted energy. */
static void settle_intervals(struct power_model *model, double until_s, double scale)
{
    int settled = 0;

    for (int i = 0; i < model->recent_count; i++) {
        struct interval interval = model->recent[i];
        double seconds = lesser(interval.end_s, until_s) - power_model_counted_s(model);

        if (seconds > 0)
            power_history_add(&model->counted, seconds, scale * model->power_w[interval.activity]);
        settled += interval.end_s <= until_s && i + 1 < model->recent_count;
    }
    model->recent_count -= settled;
    memmove(model->recent, model->recent + settled,
            (size_t)model->recent_count * sizeof *model->recent);
}

static void add_interval(struct power_model *model, enum activity activity)
{
    double now_s = power_model_present(model).end_s;

    if (model->recent_count == INTERVALS_MAX) { /* the counter has stopped, or is very slow */
        settle_intervals(model, now_s, 1);
        model->step.energy_j = NAN;
    }
    model->recent[model->recent_count++] = (struct interval){activity, now_s};
    model->began_s = now_s;
}

static void note_length(struct power_model *model)
{
    struct interval present = power_model_present(model);
    double *usual_s = &model->usual_s[present.activity];

    *usual_s = greater(USUAL_KEPT * *usual_s, present.end_s - model->began_s);
}

void power_model_begin(struct power_model *model, enum activity activity)
{
    note_length(model);
    add_interval(model, activity);
}

/* An evaluation, a checkpoint or a stall says nothing of the pass in which it happens to lie. */
static void become_overdue(struct power_model *model)
{
    model->power_w[OVERDUE] = model->power_w[power_model_present(model).activity];
    for (int i = 0; i < ACTIVITIES; i++)
        model->covariance[i][OVERDUE] = model->covariance[OVERDUE][i] = 0;
    power_model_begin(model, OVERDUE);
}

void power_model_advance(struct power_model *model, double now_s)
{
    struct interval *present = &model->recent[model->recent_count - 1];
    double seconds = greater(now_s - present->end_s, 0);
    double work_w = greater(model->power_w[present->activity] - model->power_w[IN_PAUSE], 0);

    present->end_s += seconds;
    model->work_j += work_w * seconds;
    if (present->activity == IN_PAUSE) {
        model->paused_s += seconds;
    } else if (present->activity != OVERDUE) {
        double kept = exp(-seconds / WORK_MEMORY_S);

        model->work_weight_j = kept * model->work_weight_j + work_w * seconds;
        model->weighted_work_w = kept * model->weighted_work_w + square(work_w) * seconds;
        if (now_s - model->began_s > OVERDUE_LENGTH * model->usual_s[present->activity] + OVERDUE_S)
            become_overdue(model);
    }
}

double power_model_work_w(const struct power_model *model)
{
    return model->work_weight_j > 0 ? model->weighted_work_w / model->work_weight_j
                                    : (1 - IDLE_GUESS) * model->limit_w;
}

static void learn_powers(struct power_model *model, struct counter_step step)
{
    double rise_j = step.energy_j - model->step.energy_j, span_s = step.at_s - model->step.at_s;
    double timing_j = power_model_work_w(model) * (step.within_s + model->step.within_s) / 4;
    double seconds[ACTIVITIES] = {0}, gain[ACTIVITIES];

    add_up_times(model, step.at_s, seconds);
    for (int i = 0; i < ACTIVITIES; i++) {
        double drift = i == IN_PAUSE ? IDLE_DRIFT : i == OVERDUE ? OVERDUE_DRIFT : WORK_DRIFT;

        model->covariance[i][i] += square(drift * model->limit_w) * span_s;
        gain[i] = dot_product(model->covariance[i], seconds, ACTIVITIES);
    }

    double surprise_j = rise_j - dot_product(model->power_w, seconds, ACTIVITIES);
    double variance =
        dot_product(gain, seconds, ACTIVITIES) + square(timing_j) + square(MISFIT * rise_j);
    for (int i = 0; i < ACTIVITIES; i++) {
        model->power_w[i] = greater(model->power_w[i] + gain[i] * surprise_j / variance, 1);
        for (int k = 0; k < ACTIVITIES; k++)
            model->covariance[i][k] -= gain[i] * gain[k] / variance;
    }
}

/* Counters step at a steady rate, which times a step more closely than the polls around it do. */
static double refine_time_s(struct power_model *model, struct counter_step step)
{
    double span_s = step.at_s - model->step.at_s;
    double steps = model->period_s.count ? greater(round(span_s / model->period_s.mean), 1) : 1;
    double due_s = model->step.at_s + steps * model->period_s.mean;
    double at_s = clamp(due_s + TIMING_GAIN * (step.at_s - due_s), step.at_s - step.within_s / 2,
                        lesser(step.at_s + step.within_s / 2, power_model_present(model).end_s));

    tally_add(&model->period_s, (at_s - model->step.at_s) / steps);
    return at_s;
}

void power_model_count(struct power_model *model, struct counter_step step)
{
    double span_s = step.at_s - power_model_counted_s(model), scale = 1;
    double rise_j = step.gaps == model->step.gaps ? step.energy_j - model->step.energy_j : NAN;

    if (span_s <= step.within_s / 2 || rise_j == 0 ||
        step.at_s > power_model_present(model).end_s ||
        (step.within_s > WELL_TIMED_S && span_s < LONGEST_COUNT_S))
        return;
    if (rise_j > 0) {
        step.at_s = refine_time_s(model, step);
        learn_powers(model, step);
        scale = rise_j / predict_j(model, step.at_s);
    }
    settle_intervals(model, step.at_s, scale);
    model->step = step;
}

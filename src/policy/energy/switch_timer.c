/*
 * A probe's order changes each GPU's clock as a step begins. The passes before the change acts take
 * as long as under the old order, those after it as long as under the new one, and one pass lies
 * across it. Each possible settling time is weighted by how well it explains the passes' times,
 * and the result is the weighted mean.
 *
 * So where passes are too long or too noisy to show the change, or it falls where every rank waits,
 * the result lies amid the times that they leave possible, and its error says how far those spread.
 * Student's distribution gives the
 * weights, since a pass that the host held up should decide nothing.
 */
#include "policy/energy/switch_timer.h"

#include <math.h>
#include <string.h>

#include "plan/timeline.h"

enum { CANDIDATES = 128, DEGREES_OF_FREEDOM = 5 };

#define SHORTEST_SETTLING_S 0.001
#define LEAST_JITTER 0.004
#define POLL_S 0.0005        /* by which a rank may be late in asking */
#define CONTRADICTED 1.6     /* times a call: more than a few changes would show by chance */
#define LEAST_LEFTOVER 0.025 /* the least by which an old order's clocks are taken to differ */
#define NEGLIGIBLE 0.0005    /* of a step's time */
#define SKEWED 2             /* times the median call: a mean that a stalled call has distorted */

/* Changes are reported to take 50 to 80 ms on Hopper GPUs (Stojkovic et al., HPCA 2025). */
double assume_settling_s(const char *gpu_name)
{
    const char *const hoppers[] = {"H100", "H20", "H800"};

    for (int i = 0; i < COUNT_OF(hoppers); i++)
        if (strstr(gpu_name, hoppers[i]))
            return 0.06;
    return 0;
}

void switch_timer_add(struct switch_timer *timer, const struct step *step)
{
    if (step->order == ORDER_MIXED)
        return;
    tally_add(&timer->calls_s, step->switch_s);
    if (!isnan(step->switch_s))
        window_add(&timer->recent_calls_s, step->switch_s);

    timer->age_s += timer->time_s;
    timer->start_seen &= step->index == timer->index + 1;
    if (step->order != timer->order) {
        timer->start_seen = step->index == timer->index + 1;
        timer->earlier_order = timer->order;
        timer->order = step->order;
        timer->age_s = 0;
    }
    timer->index = step->index;
    timer->time_s = step->ranks[0].time_s;
}

static double usual_call_s(const struct switch_timer *timer)
{
    double mean_s = tally_mean(&timer->calls_s);
    double median_s = window_median(&timer->recent_calls_s, WINDOW_SIZE);

    return isnan(mean_s) ? ASSUMED_CALL_S : mean_s > SKEWED * median_s ? median_s : mean_s;
}

double switch_timer_measured_s(const struct switch_timer *timer)
{
    return usual_call_s(timer) + timer->settling.time_s;
}

double switch_timer_planned_s(const struct switch_timer *timer, double told_s)
{
    return isnan(told_s) || timer->settling.time_s > told_s ? switch_timer_measured_s(timer)
                                                            : told_s;
}

void switch_timer_set(struct switch_timer *timer, double switch_s)
{
    double call_s = usual_call_s(timer);

    timer->settling =
        (struct settling){.time_s = switch_s > CONTRADICTED * call_s ? switch_s - call_s : 0};
}

double switch_timer_leftover_s(const struct switch_timer *timer, double step_s, double slowdown)
{
    double switch_s = switch_timer_measured_s(timer);

    return switch_s * greater(slowdown, LEAST_LEFTOVER) > NEGLIGIBLE * step_s ? switch_s : 0;
}

bool switch_timer_is_mixed(const struct switch_timer *timer, double leftover_s)
{
    return (timer->order == ORDER_BASELINE) != (timer->earlier_order == ORDER_BASELINE) &&
           timer->age_s < leftover_s;
}

bool switch_timer_keep(struct switch_timer *timer, const struct graph *graph,
                       struct early_step early, struct error *error)
{
    early.next = timer->early;
    early.age_s = timer->age_s;
    early.before = timer->start_seen ? early.before : NULL;
    early.step = step_clone(graph, &early.step, &timer->arena);

    struct early_step *copy = CLONE(&timer->arena, &early, 1);
    if (timer->arena.failed)
        return fail_memory(error);
    timer->early = copy;
    return true;
}

void switch_timer_clear(struct switch_timer *timer)
{
    arena_free(&timer->arena);
    timer->early = NULL;
}

/* The first is none. The rest are spread evenly in their logarithm. */
static double candidate_s(int candidate)
{
    double share = (candidate - 1.0) / (CANDIDATES - 2);

    return candidate ? SHORTEST_SETTLING_S * pow(LONGEST_SWITCH_S / SHORTEST_SETTLING_S, share) : 0;
}

/* The time of a pass in which the change acts after `acts_s`. */
static double mixed_s(double before_s, double after_s, double acts_s)
{
    double old_share = clamp(acts_s / before_s, 0, 1);

    return old_share * before_s + (1 - old_share) * after_s;
}

static void weigh_by_pass(const struct early_step *early, int op, double call_s, double jitter,
                          double log_weights[static CANDIDATES])
{
    double before_s = early->before->op_s[op].mean, after_s = early->after->op_s[op].mean;
    double start_s = early->age_s + early->step.start_s[op];

    if (!(before_s > 0 && after_s > 0 && start_s < LONGEST_SWITCH_S))
        return;
    double samples = (double)(before_s > after_s ? early->before : early->after)->op_s[op].count;
    double variance = square(jitter * greater(before_s, after_s)) * (1 + 1 / samples) +
                      square((SWITCH_JITTER * call_s + POLL_S) * (1 - after_s / before_s));

    for (int i = 0; i < CANDIDATES; i++) {
        double error_s =
            early->step.op_s[op] - mixed_s(before_s, after_s, call_s + candidate_s(i) - start_s);

        log_weights[i] -=
            (DEGREES_OF_FREEDOM + 1) / 2.0 * log1p(square(error_s) / variance / DEGREES_OF_FREEDOM);
    }
}

void switch_timer_fit(struct switch_timer *timer, double jitter)
{
    /* Beforehand, no settling time is as likely as all the others together. */
    double log_weights[CANDIDATES] = {log(CANDIDATES - 1)};
    double call_s = usual_call_s(timer), most = -INFINITY, total = 0, total_s = 0, squares = 0;

    for (const struct early_step *early = timer->early; early; early = early->next)
        for (int op = 0; early->before && op < early->after->graph->count; op++)
            weigh_by_pass(early, op, call_s, greater(jitter, LEAST_JITTER), log_weights);
    for (int i = 0; i < CANDIDATES; i++)
        most = greater(most, log_weights[i]);
    for (int i = 0; i < CANDIDATES; i++) {
        total += exp(log_weights[i] - most);
        total_s += exp(log_weights[i] - most) * candidate_s(i);
    }
    switch_timer_set(timer, call_s + total_s / total);
    for (int i = 0; i < CANDIDATES; i++)
        squares += exp(log_weights[i] - most) * square(candidate_s(i) - timer->settling.time_s);
    timer->settling.error_s = sqrt(squares / total);
}

/*
 * The margin is set by what slowed replicas are measured to cost. It grows by a fixed factor for
 * each bit of time lost, and shrinks by another in each step. Over a run the two cancel, so the
 * mean loss is the one aimed for, however the errors are distributed.
 */
#include "policy/energy/balance_planner.h"

#include <math.h>

#include "policy/energy/assumed_profile.h"
#include "policy/energy/switch_timer.h"

enum { LEAST_LAGS = 8 };

#define FIRST_MARGIN 1.2
#define LEAST_MARGIN 0.3
#define MOST_MARGIN 200
#define MARGIN_GAIN 0.03
#define UNSEEN_ERROR 1.4 /* times the heaviest's, which alone shows in a pass that waits */
#define PROBE_ERROR 4    /* in the time that a clock adds, over the error in one pass */
#define LONG_TAIL 1.2    /* times its deviation, since a change can take much longer than usual */
#define LOSS_SHARE 0.2   /* of the allowed slowdown, which a safe clock leaves for balancing */
#define MOST_LOSS 0.005  /* a smaller margin saves less than the plan could with that time */

#define LOWEST_SHARE 0.55 /* of the clock as found, where no profile says how low it pays to go */
#define NO_GAIN 0.01      /* of a pass's energy */
#define UNTIMED_LAG_S 0.1 /* until some changes have been seen */

struct balance_planner balance_planner_start(const struct job_model *model,
                                             const struct size_model *sizes)
{
    return (struct balance_planner){.model = model, .sizes = sizes, .margin = FIRST_MARGIN};
}

/*
 * How much sooner the last interval would have ended had no replica been slowed, as a share of it.
 * Each replica's wait shows that, unless it lies inside the pass. Then the result is NAN.
 */
static double measure_loss(const struct balance_planner *planner, const struct step *steps)
{
    const struct size_model *sizes = planner->sizes;
    int last = graph_last_pass(sizes->graph), first = last;
    double least_wait_s = INFINITY, least_unslowed_s = INFINITY, interval_s = 0;

    while (first > 0 && !waits_at(&sizes->waits, first - 1))
        first--;
    for (const struct step *step = steps; step < steps + sizes->replicas; step++) {
        double next_s = last + 1 < sizes->graph->count ? step->start_s[last + 1] : step->span_s;
        double wait_s = next_s - step->start_s[last] - step->op_s[last], added_s = 0;

        for (int op = first; op <= last; op++)
            added_s += step->op_s[op] * step->loads[op].slowed / (1 + step->loads[op].slowed);
        least_wait_s = fmin(least_wait_s, wait_s);
        least_unslowed_s = fmin(least_unslowed_s, wait_s + added_s);
    }
    for (int op = first; op <= last; op++)
        interval_s += sizes->ops[op].found_s;
    return sizes->waits.ops[last].inside ? NAN : (least_unslowed_s - least_wait_s) / interval_s;
}

/*
 * A plan leaves what it does not use of its aim, and half of the room between that and the allowed
 * slowdown. A safe clock is taken to cost all that it could.
 */
static double allowed_loss(const struct job_model *model)
{
    const struct tuning *tuning = &model->tuning;
    double allowed = model->job.slowdown, share, unused;

    if (tuning_has_plan(tuning)) {
        share = tuning->margin.caution.spare / 2;
        unused = tuning->margin.aim - (tuning->plan.cost.time_s / tuning->plan.baseline.time_s - 1);
    } else {
        int mhz = tuning->clock_plan.directive.core_mhz[0];

        share = LOSS_SHARE * allowed;
        unused = allowed - 2 * share -
                 (mhz ? (double)learning_baseline_mhz(&tuning->learning, 0) / mhz - 1 : 0);
    }
    return lesser(share + greater(unused, 0), MOST_LOSS);
}

void balance_planner_observe(struct balance_planner *planner, const struct step *steps)
{
    double loss = measure_loss(planner, steps);

    if (isnan(loss))
        planner->margin = LEAST_MARGIN;
    else
        planner->margin =
            clamp(planner->margin * exp(MARGIN_GAIN * (loss / allowed_loss(planner->model) - 1)),
                  LEAST_MARGIN, MOST_MARGIN);
    for (int i = 0; i < planner->sizes->replicas; i++)
        if (steps[i].lag_s > 0)
            window_add(&planner->lags_s, steps[i].lag_s);
}

/* Nothing is known of the job's response, so no more is assumed than that it is compute-bound. */
static void assume_response(struct balance_planner *planner)
{
    const struct learning *learning = &planner->model->tuning.learning;
    struct clock_response *response = &planner->terms.response;

    response->top_mhz = learning_baseline_mhz(learning, 0);
    response->low_mhz = learning_nearest_mhz(learning, LOWEST_SHARE * response->top_mhz);
    for (int knot = 0; knot < RESPONSE_KNOTS; knot++) {
        double share = response_knot_mhz(response, knot) / response->top_mhz;

        response->forward[knot] = response->backward[knot] = 1 / share - 1;
        planner->energies[knot] = typical_energy_share(share);
    }
}

/* A slower pass shortens the wait that follows, so it pays while it adds less than idle power. */
static int lowest_useful_mhz(const struct curve *curve, double idle_w)
{
    double least_j = INFINITY;
    int mhz = 0;

    for (const struct point *point = curve->points; point < curve->points + curve->count; point++) {
        double energy_j = point->energy_j - idle_w * point->time_s;

        least_j = lesser(least_j, energy_j);
        if (energy_j <= least_j + NO_GAIN * curve->points->energy_j)
            mhz = point->core_mhz;
    }
    return mhz;
}

static void read_response(struct balance_planner *planner)
{
    const struct tuning *tuning = &planner->model->tuning;
    const struct graph *graph = planner->sizes->graph;
    const struct curve *forward = &tuning->profile.curves[0][FORWARD];
    const struct curve *backward =
        &tuning->profile.curves[0][graph->ops[graph_last_pass(graph)].pass];
    struct clock_response *response = &planner->terms.response;

    response->top_mhz = backward->points->core_mhz;
    response->low_mhz = lowest_useful_mhz(backward, tuning->profile.idle_w);
    for (int knot = 0; knot < RESPONSE_KNOTS; knot++) {
        int mhz = (int)lround(response_knot_mhz(response, knot));
        struct point point = curve_at_clock(backward, mhz);

        response->forward[knot] = curve_at_clock(forward, mhz).time_s / forward->points->time_s - 1;
        response->backward[knot] = point.time_s / backward->points->time_s - 1;
        planner->energies[knot] = point.energy_j / backward->points->energy_j;
    }
}

double balance_planner_call_s(const struct balance_planner *planner)
{
    return planner->calls_s.added ? window_tally(&planner->calls_s, WINDOW_SIZE).mean
                                  : ASSUMED_CALL_S;
}

/*
 * By how many deviations to be early, so that a normal error makes one late by `excess` deviations
 * on average. For z of them, that mean is close to 0.4 exp(-1.25 z - 0.34 z^2).
 */
static double deviations_for(double excess)
{
    double exponent = greater(log(0.4 / excess), 0);

    return (sqrt(square(1.25) + 4 * 0.34 * exponent) - 1.25) / (2 * 0.34);
}

/*
 * Where losses cannot all be measured, each slowed replica that could be last is allowed a share.
 */
static double least_margin(const struct balance_planner *planner)
{
    const struct size_model *sizes = planner->sizes;
    double deviation = UNSEEN_ERROR * M_SQRT2 * planner->terms.sizes.kinds[ANY_BACKWARD].deviation;

    return waits_anywhere(&sizes->waits)
               ? deviations_for(allowed_loss(planner->model) /
                                (deviation * (0.5 + log(sizes->replicas))))
               : 0;
}

/*
 * At the end of each interval, a rise that comes late or a fall that comes early slows the
 * heaviest.
 */
static double choose_lead_s(const struct balance_planner *planner, double deviation_s)
{
    const struct size_model *sizes = planner->sizes;
    double allowed_s = allowed_loss(planner->model) * sizes->reference_cost.time_s;
    int intervals = 1;

    for (int op = 0; op < graph_last_pass(sizes->graph); op++)
        intervals += waits_at(&sizes->waits, op);
    deviation_s *= LONG_TAIL * (1 + planner->terms.stretch);
    return deviation_s * deviations_for(allowed_s / (2 * intervals * deviation_s));
}

/*
 * Readings of the clock show how late a change acts, and correct the probes if it is much later
 * still.
 */
void balance_planner_update(struct balance_planner *planner)
{
    const struct job_model *model = planner->model;
    struct balance_terms *terms = &planner->terms;
    double lag_s = fmax(window_median(&planner->lags_s, WINDOW_SIZE), 0);

    terms->sizes = planner->sizes->curves;
    if (waits_anywhere(&planner->sizes->waits)) /* few passes show it, and every step does */
        terms->sizes.kinds[ANY_BACKWARD].deviation =
            fmax(terms->sizes.kinds[ANY_BACKWARD].deviation, model->tuning.learning.variation);
    terms->call_s = balance_planner_call_s(planner);
    terms->margin = greater(planner->margin, least_margin(planner));
    if (planner->sizes->waits.by_forward) {
        assume_response(planner);
        terms->stretch = 0;
        terms->switch_s = planner->lags_s.added < LEAST_LAGS ? fmax(lag_s, UNTIMED_LAG_S) : lag_s;
        terms->lead_s = choose_lead_s(planner, SETTLING_JITTER * terms->switch_s +
                                                   SWITCH_JITTER * terms->call_s);
    } else {
        read_response(planner);
        terms->stretch = model->tuning.margin.caution.stretch;
        if (waits_anywhere(&planner->sizes->waits))
            terms->stretch += PROBE_ERROR * terms->sizes.kinds[ANY_BACKWARD].deviation;
        terms->switch_s = model->tuning.pipeline.switch_s;
        if (lag_s > LONG_CALL * terms->switch_s)
            terms->switch_s = lag_s;
        terms->lead_s = choose_lead_s(planner, switch_deviation_s(&model->tuning.pipeline));
    }
}

double balance_planner_energy_share(const struct balance_planner *planner, double added)
{
    const double *knots = planner->terms.response.backward, *energies = planner->energies;
    int left = 0;

    while (left + 2 < RESPONSE_KNOTS && knots[left + 1] < added)
        left++;
    double share = clamp(added - knots[left], 0, knots[left + 1] - knots[left]) /
                   greater(knots[left + 1] - knots[left], 1e-9);
    return energies[left] + share * (energies[left + 1] - energies[left]);
}

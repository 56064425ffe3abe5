#include "site/node_state.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#define PEAK_DECAY_S 30 /* the time constant with which a peak decays */
#define LIMITED_S 10    /* a GPU that has hit its limit asks for its maximum for this long */
#define HEADROOM 1.15
#define HYSTERESIS 0.1 /* a smaller fall in demand is ignored, to avoid reallocating */

enum { STEP_W = 10 };

/*
 * Throughput against limit, as shares of their values at the highest: the mean of eight training
 * and inference jobs on A100s (Emerald AI's demonstration of May 2025).
 */
static const struct power_point usual_points[] = {
    {0.15, 0.01}, {0.25, 0.21}, {0.5, 0.73}, {0.625, 0.84}, {0.75, 0.91}, {0.875, 0.96}, {1, 1}};

static int round_up(double power_w)
{
    return STEP_W * (int)ceil(power_w / STEP_W);
}

/* Without a reading, a GPU asks for no more than it has. */
static void demand_observe(struct demand *demand, const struct node_gpu *gpu, double now_s)
{
    if (isnan(gpu->power_w)) {
        demand->limit_w =
            demand->limit_w ? min_int(demand->limit_w, gpu->ceiling_w) : gpu->ceiling_w;
        return;
    }
    demand->peak_w = greater(
        gpu->power_w, demand->peak_w * exp(lesser(demand->seen_s - now_s, 0) / PEAK_DECAY_S));
    demand->seen_s = now_s;
    if (gpu->at_limit)
        demand->limited_until_s = now_s + LIMITED_S;

    int wanted_w =
        now_s < demand->limited_until_s ? gpu->top_w : round_up(HEADROOM * demand->peak_w);
    if (wanted_w > demand->limit_w || wanted_w < (1 - HYSTERESIS) * demand->limit_w)
        demand->limit_w = wanted_w;
}

/* Below a job's lowest point, its throughput is taken to fall as the usual one does. */
static double shape_at(const struct power_curve *shape, double limit_w)
{
    /* A curve's points can be written to, but reading one leaves them alone. */
    const struct power_curve usual = {(struct power_point *)usual_points, COUNT_OF(usual_points)};
    double best_w = power_curve_best(shape).power_w, lowest_w = shape->points->power_w;

    return power_curve_at(shape, limit_w) * lesser(power_curve_at(&usual, limit_w / best_w) /
                                                       power_curve_at(&usual, lowest_w / best_w),
                                                   1);
}

/* A job that draws less than its curve says is doing something else, and loses nothing by it. */
struct power_curve demand_curve(const struct job_claims *claims, int least_w, int demand_w,
                                struct power_point points[static DEMAND_POINTS_MAX])
{
    struct power_point shape_points[JOB_POINTS_MAX] = {0};
    struct power_curve shape = {shape_points, claims->point_count}, curve = {points, 0};

    for (int i = 0; i < claims->point_count; i++)
        shape_points[i] = claims->points[i];
    for (; !claims->point_count && shape.count < COUNT_OF(usual_points); shape.count++)
        shape_points[shape.count] = (struct power_point){
            demand_w * usual_points[shape.count].power_w, usual_points[shape.count].throughput};
    if (least_w < demand_w)
        points[curve.count++] = (struct power_point){least_w, shape_at(&shape, least_w)};
    for (int i = 0; i < shape.count; i++)
        if (shape_points[i].power_w > least_w && shape_points[i].power_w < demand_w)
            points[curve.count++] = shape_points[i];
    points[curve.count++] =
        (struct power_point){max_int(least_w, demand_w), power_curve_best(&shape).throughput};
    return curve;
}

enum { SILENT_PERIODS = 3, UNACKED_MAX = 5, DUPLICATE_RETURNS = 3 };

#define DUPLICATE_S 3
#define ANSWER_S 1 /* a node that takes longer to acknowledge is treated as fixed load */

/* Copies only the part in use, so that a large site does not touch the memory of the rest. */
static void copy_report(struct node_report *to, const struct node_report *from)
{
    memcpy(to, from, offsetof(struct node_report, gpus) + from->gpu_count * sizeof *from->gpus);
    memcpy(to->jobs, from->jobs, from->job_count * sizeof *from->jobs);
}

static void await_ack(struct node_state *state, double now_s)
{
    if (state->acked)
        state->unacked_s = now_s;
    state->acked = false;
}

static bool has_acked_latest(const struct node_state *state, struct grant_id taken, long revision)
{
    return state->serial > 0 && taken.revision == revision && taken.serial <= state->serial &&
           taken.serial >= state->changed_serial && taken.serial > state->serial - UNACKED_MAX;
}

/* A replaced daemon may have one report still in flight. More mean that two share a name. */
static void look_for_duplicate(struct node_state *state, const struct node_report *report,
                               double now_s)
{
    struct former_incarnation *former = &state->former;

    if (now_s - former->returned_s > DUPLICATE_S)
        former->returns = 0;
    if (report->incarnation == former->incarnation && report->sent_s > former->sent_s) {
        former->returns = min_int(former->returns + 1, DUPLICATE_RETURNS);
        former->returned_s = now_s;
    }
    if (report->incarnation != state->report.incarnation) {
        former->incarnation = state->report.incarnation;
        former->sent_s = state->report.sent_s;
    }
    state->duplicated = former->returns == DUPLICATE_RETURNS;
}

/* Even an old report is safe to use: a node that accepted the current limits cannot exceed them. */
void node_receive(struct node_state *state, const struct node_report *report, long revision,
                  double now_s)
{
    bool known = state->report.gpu_count, only_reports = report->safe_w == 0;

    if (known && report->incarnation == state->report.incarnation &&
        report->sent_s <= state->report.sent_s)
        return;
    if (known)
        look_for_duplicate(state, report, now_s);

    bool acks =
        !state->duplicated && (only_reports || has_acked_latest(state, report->taken, revision));
    if (!known || report->incarnation != state->report.incarnation)
        state->unacked_s = now_s;
    for (int i = 0; i < report->gpu_count; i++) {
        struct node_gpu_state *gpu = &state->gpus[i];
        int ceiling_w = report->gpus[i].ceiling_w, *bound_w = &state->bounds.bound_w[i];

        if (i >= state->bounds.count || only_reports)
            gpu->granted_w = *bound_w = ceiling_w;
        *bound_w = max_int(ceiling_w, acks ? gpu->granted_w : *bound_w);
        demand_observe(&gpu->demand, &report->gpus[i], now_s);
    }
    state->bounds.count = max_int(report->gpu_count, acks ? 0 : state->bounds.count);
    await_ack(state, now_s);
    state->acked = acks;
    state->answered = false;
    state->reported_s = now_s;
    copy_report(&state->report, report);
}

void node_inherit(struct node_state *state, const struct node_bounds *record, double now_s)
{
    state->recorded = *record;
    state->bounds.count = max_int(state->bounds.count, record->count);
    for (int i = 0; i < record->count; i++)
        state->gpus[i].granted_w = state->bounds.bound_w[i] = record->bound_w[i];
    state->serial = 0;
    state->acked = state->answered = false;
    state->unacked_s = now_s;
}

double node_bound_w(const struct node_state *state, double safe_w)
{
    int sum_w = 0;

    for (int i = 0; i < state->bounds.count; i++)
        sum_w += state->bounds.bound_w[i];
    return state->bounds.count ? sum_w * (1 + state->duplicated) : safe_w;
}

bool node_is_reporting(const struct node_state *state, double lifetime_s, double now_s)
{
    double period_s = report_period_s(state->report.taken.serial ? lifetime_s : 0);

    return state->report.gpu_count && now_s - state->reported_s < SILENT_PERIODS * period_s;
}

bool node_is_responsive(const struct node_state *state, double lifetime_s, double now_s)
{
    return node_is_reporting(state, lifetime_s, now_s) && state->report.safe_w > 0 &&
           !state->duplicated && (state->acked || now_s - state->unacked_s < ANSWER_S);
}

bool node_is_recorded(const struct node_state *state)
{
    for (int i = 0; i < state->bounds.count; i++)
        if (i >= state->recorded.count || state->bounds.bound_w[i] > state->recorded.bound_w[i])
            return false;
    return true;
}

/* A leader's first grant raises no GPU's limit, even if its bound is higher. */
static int choose_limit_w(const struct node_state *state, int i)
{
    const struct node_gpu_state *gpu = &state->gpus[i];
    int limit_w = min_int(gpu->next_w, max_int(gpu->granted_w, state->recorded.bound_w[i]));

    return state->serial ? limit_w : min_int(limit_w, state->report.gpus[i].ceiling_w);
}

bool node_grant(struct node_state *state, long revision, double lifetime_s, double now_s,
                struct grant *grant)
{
    const struct node_report *report = &state->report;
    bool changed = state->serial == 0;

    if (!node_is_reporting(state, lifetime_s, now_s) || report->safe_w == 0 || state->duplicated ||
        state->recorded.count < report->gpu_count)
        return false;
    *grant = (struct grant){.incarnation = report->incarnation,
                            .sent_s = report->sent_s,
                            .lifetime_s = lifetime_s,
                            .gpu_count = report->gpu_count};
    for (int i = 0; i < report->gpu_count; i++) {
        struct node_gpu_state *gpu = &state->gpus[i];

        grant->limit_w[i] = choose_limit_w(state, i);
        grant->pause[i] = gpu->wants_pause;
        changed |= grant->limit_w[i] != gpu->granted_w || grant->pause[i] != gpu->pause;
        gpu->granted_w = grant->limit_w[i];
        gpu->pause = grant->pause[i];
    }
    if (!changed && state->answered)
        return false;
    grant->id = (struct grant_id){revision, ++state->serial};
    state->answered = true;
    if (changed) {
        state->changed_serial = state->serial;
        await_ack(state, now_s);
    }
    return true;
}

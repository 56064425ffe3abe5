#include "site/node_state.h"

#include <stddef.h>
#include <string.h>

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
        if (report->gpus[i].job < 0 || !report->jobs[report->gpus[i].job].claims.paused)
            gpu->ran_s = now_s;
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

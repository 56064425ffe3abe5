#include "site/coordinator.h"

#include <math.h>
#include <string.h>

#define SWAP_S 6 /* the power moved between jobs at once is at most this much ramping */

bool coordinator_open(struct coordinator *coordinator, struct error *error)
{
    const struct site *site = coordinator->site;
    struct arena *arena = &coordinator->arena;

    coordinator->states = NEW(arena, struct node_state, site->names.count);
    coordinator->movable = NEW(arena, bool, site->names.count);
    coordinator->limits_w = NEW(arena, double, site->limit_count);
    coordinator->loads_w = NEW(arena, double, site->limit_count);
    other_loads_open(&coordinator->others, site->limit_count, arena);
    coordinator->shared_s = NAN;
    return !arena->failed || fail_memory(error);
}

void coordinator_close(struct coordinator *coordinator)
{
    job_list_free(&coordinator->list);
    arena_free(&coordinator->arena);
}

void coordinator_receive(struct coordinator *coordinator, int node,
                         const struct node_report *report, double now_s)
{
    node_receive(&coordinator->states[node], report, coordinator->revision, now_s);
}

void coordinator_hand_over(const struct coordinator *coordinator, struct handover handover)
{
    for (int node = 0; node < coordinator->site->names.count; node++)
        handover.bounds[node] = coordinator->states[node].bounds;
    for (int i = 0; i < coordinator->site->limit_count; i++)
        handover.meters[i] = site_meter_record(&coordinator->others.meters[i],
                                               coordinator->others.loads[i].stated_w);
}

void coordinator_lead(struct coordinator *coordinator, long revision, struct handover handover,
                      double wait_s, double now_s)
{
    for (int i = 0; i < coordinator->site->limit_count; i++)
        coordinator->others.meters[i].inherited = handover.meters[i];
    for (int node = 0; node < coordinator->site->names.count; node++)
        if (!node_is_retired(&coordinator->site->nodes[node]))
            node_inherit(&coordinator->states[node], &handover.bounds[node], now_s);
    coordinator->role = LEADING;
    coordinator->revision = revision;
    coordinator->raises_from_s = now_s + wait_s;
    coordinator->shared_s = NAN;
}

void coordinator_stand_by(struct coordinator *coordinator)
{
    coordinator->role = STANDING_BY;
    coordinator->revision = 0;
}

void coordinator_hold_ramp(const struct coordinator *coordinator, struct target_ramp *ramp,
                           double now_s)
{
    if (coordinator->role == LEADING && now_s < coordinator->raises_from_s &&
        isfinite(ramp->ramp_w_per_s))
        ramp->target_w = lesser(ramp->target_w, coordinator_committed_w(coordinator));
    ramp->awaits_pauses = isinf(ramp->ramp_w_per_s) && coordinator->role == LEADING &&
                          coordinator->pauses.some_are_stopping;
}

/* Finds the nodes whose limits can be changed, and returns whether that set has changed. */
static bool find_movable(struct coordinator *coordinator, double now_s)
{
    bool changed = false;

    for (int node = 0; node < coordinator->site->names.count; node++) {
        const struct node_state *state = &coordinator->states[node];
        bool movable = (coordinator->role == OBSERVING ? node_is_reporting : node_is_responsive)(
            state, coordinator->lifetime_s, now_s);

        changed |= movable != coordinator->movable[node];
        coordinator->movable[node] = movable;
    }
    return changed;
}

static bool share(struct coordinator *coordinator, const struct target_ramp *target, double now_s,
                  struct error *error)
{
    const struct site *site = coordinator->site;
    double swap_w = coordinator->role == LEADING ? SWAP_S * coordinator->ramp_w_per_s : INFINITY;
    struct job_sources sources = {site,
                                  coordinator->terms,
                                  coordinator->states,
                                  coordinator->movable,
                                  coordinator->others.counted_w,
                                  now_s};
    struct job_list list;

    if (!isnan(coordinator->shared_s))
        throughput_loss_add(&coordinator->list, coordinator->states, coordinator->role == OBSERVING,
                            coordinator->in_event, now_s - coordinator->shared_s);
    coordinator->shared_s = now_s;
    if (!job_list_build(&list, &sources, error) ||
        !pauses_plan(&list, target, &coordinator->pauses, error) ||
        !share_out(&list, site, coordinator->limits_w, swap_w, &coordinator->broke_floors, error)) {
        job_list_free(&list);
        return false;
    }
    coordinator->lowest_w = target_ramp_lowest_w(target, coordinator->pauses.ahead_s);
    throughput_loss_carry(&coordinator->list, &list, &coordinator->ended);
    job_list_free(&coordinator->list);
    coordinator->list = list;
    return true;
}

/* A node that missed a reduction and has fallen back must not get its old grant when it returns. */
static void prepare_renewal(struct node_state *state, bool movable)
{
    for (int i = 0; i < state->report.gpu_count; i++) {
        struct node_gpu_state *gpu = &state->gpus[i];

        gpu->next_w =
            movable ? gpu->granted_w : min_int(gpu->granted_w, state->report.gpus[i].ceiling_w);
        gpu->wants_pause &= !movable;
    }
}

/* Adds up the bounds under each limit, and returns whether they fit. */
static bool load_bounds(struct coordinator *coordinator)
{
    const struct site *site = coordinator->site;
    bool fit = true;

    memcpy(coordinator->loads_w, coordinator->others.counted_w,
           site->limit_count * sizeof *coordinator->loads_w);
    for (int node = 0; node < site->names.count; node++) {
        struct node_state *state = &coordinator->states[node];
        double load_w = node_bound_w(state, site->nodes[node].safe_w);

        prepare_renewal(state, coordinator->movable[node]);
        FOR_LIMITS_OF_NODE(site, node, i)
            coordinator->loads_w[i] += load_w;
    }
    for (int i = 0; i < site->limit_count; i++)
        fit &= power_fits(coordinator->loads_w[i], coordinator->limits_w[i]);
    return fit;
}

static void ask_to_pause(struct coordinator *coordinator, const struct site_job *job, double now_s)
{
    for (const struct job_gpu *member = job->members; member; member = member->next) {
        struct node_gpu_state *gpu = &coordinator->states[member->node].gpus[member->gpu];

        gpu->wants_pause = job->pause;
        if (!job->pause || gpu->asked_s == 0)
            gpu->asked_s = job->pause ? now_s : 0;
    }
}

static void lower(struct coordinator *coordinator, const struct site_job *job)
{
    for (const struct job_gpu *member = job->members; member; member = member->next) {
        struct node_gpu_state *gpu = &coordinator->states[member->node].gpus[member->gpu];

        gpu->next_w = min_int(gpu->next_w, job->share_w);
    }
}

/* Adds to the loads the rise of a job's bounds to `limit_w`, or with `sign` -1 subtracts it. */
static void add_rise(struct coordinator *coordinator, const struct site_job *job, int limit_w,
                     int sign)
{
    for (const struct job_gpu *member = job->members; member; member = member->next) {
        int bound_w = coordinator->states[member->node].bounds.bound_w[member->gpu];

        FOR_LIMITS_OF_NODE(coordinator->site, member->node, i)
            coordinator->loads_w[i] += sign * max_int(limit_w - bound_w, 0);
    }
}

static bool reserve(struct coordinator *coordinator, const struct site_job *job, int limit_w)
{
    add_rise(coordinator, job, limit_w, 1);
    if (!job_fits(job, coordinator->site, coordinator->loads_w, coordinator->limits_w)) {
        add_rise(coordinator, job, limit_w, -1);
        return false;
    }
    for (const struct job_gpu *member = job->members; member; member = member->next) {
        struct node_state *state = &coordinator->states[member->node];

        state->gpus[member->gpu].next_w = max_int(state->gpus[member->gpu].next_w, limit_w);
        state->bounds.bound_w[member->gpu] = max_int(state->bounds.bound_w[member->gpu], limit_w);
    }
    return true;
}

/* A job's GPUs rise together, as far as there is room, once all their nodes have acknowledged. */
static void raise_job(struct coordinator *coordinator, const struct site_job *job)
{
    int held_w = job->share_w;

    for (const struct job_gpu *member = job->members; member; member = member->next) {
        const struct node_state *state = &coordinator->states[member->node];

        if (!state->acked || member->gpu >= state->bounds.count)
            return;
        held_w = min_int(held_w, state->gpus[member->gpu].granted_w);
    }
    for (int more_w = job->share_w - held_w; more_w > 0; more_w /= 2)
        if (reserve(coordinator, job, held_w + more_w))
            return;
}

static bool is_share_due(const struct coordinator *coordinator, const struct target_ramp *target,
                         double now_s)
{
    return target->target_w < coordinator->limits_w[SITE] ||
           target_ramp_lowest_w(target, coordinator->pauses.ahead_s) < coordinator->lowest_w ||
           !(now_s - coordinator->shared_s < report_period_s(coordinator->lifetime_s));
}

/* While nothing may rise, nothing is lowered to make room for it either. */
bool coordinator_plan(struct coordinator *coordinator, const struct target_ramp *target,
                      double now_s, struct error *error)
{
    const struct site *site = coordinator->site;
    const struct job_list *list = &coordinator->list;
    struct site_view view = {site, coordinator->states, coordinator->lifetime_s,
                             coordinator->ramp_w_per_s};
    bool is_due = other_loads_update(&coordinator->others, view, now_s);
    bool may_raise = now_s >= coordinator->raises_from_s;
    const struct curtailment *event = curtailment_at(target->curtailments, target->at_s);

    coordinator->in_event = event;
    coordinator->event_began_s = event ? now_s - (target->at_s - event->start_s) : -INFINITY;
    is_due |= find_movable(coordinator, now_s) || is_share_due(coordinator, target, now_s);
    for (int i = 0; i < site->limit_count; i++)
        coordinator->limits_w[i] = i == SITE ? target->target_w : site->limits[i].power_w;
    bool shared =
        !is_due || coordinator->role == STANDING_BY || share(coordinator, target, now_s, error);
    bool fit = load_bounds(coordinator);
    if (!shared || coordinator->role == STANDING_BY)
        return shared;
    for (int job = 0; job < list->names.count; job++)
        ask_to_pause(coordinator, &list->jobs[job], now_s);
    if (coordinator->role == OBSERVING)
        return true;
    for (int job = 0; (may_raise || !fit) && job < list->names.count; job++)
        lower(coordinator, &list->jobs[job]);
    for (int job = 0; may_raise && job < list->names.count; job++)
        raise_job(coordinator, &list->jobs[job]);
    return true;
}

bool coordinator_needs_record(const struct coordinator *coordinator)
{
    for (int node = 0; node < coordinator->site->names.count; node++)
        if (!node_is_recorded(&coordinator->states[node]))
            return true;
    return false;
}

/* A failed write may still have taken effect, so only the lower of the two bounds is certain. */
void coordinator_note_record(struct coordinator *coordinator, bool written)
{
    for (int node = 0; node < coordinator->site->names.count; node++) {
        struct node_state *state = &coordinator->states[node];
        struct node_bounds *recorded = &state->recorded;

        recorded->count =
            written ? state->bounds.count : min_int(recorded->count, state->bounds.count);
        for (int gpu = 0; gpu < recorded->count; gpu++)
            recorded->bound_w[gpu] =
                written ? state->bounds.bound_w[gpu]
                        : min_int(recorded->bound_w[gpu], state->bounds.bound_w[gpu]);
    }
}

bool coordinator_grant(struct coordinator *coordinator, int node, double now_s, struct grant *grant)
{
    return coordinator->role == LEADING &&
           node_grant(&coordinator->states[node], coordinator->revision, coordinator->lifetime_s,
                      now_s, grant);
}

bool coordinator_is_simulated(const struct coordinator *coordinator)
{
    for (int node = 0; node < coordinator->site->names.count; node++)
        if (coordinator->states[node].report.simulated)
            return true;
    return false;
}

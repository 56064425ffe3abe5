#include "site/coordinator.h"

#include <math.h>
#include <string.h>

#define SWAP_S 6 /* so much of the ramp may be moved from job to job at once */

bool coordinator_open(struct coordinator *coordinator, struct error *error)
{
    const struct site *site = coordinator->site;
    struct arena *arena = &coordinator->arena;

    coordinator->tabs = NEW(arena, struct tab, site->names.count);
    coordinator->movable = NEW(arena, bool, site->names.count);
    coordinator->limits_w = NEW(arena, double, site->limit_count);
    coordinator->loads_w = NEW(arena, double, site->limit_count);
    coordinator->shared_s = NAN;
    if (arena->failed)
        return fail_memory(error);
    for (int i = 0; i < site->limit_count; i++)
        coordinator->limits_w[i] = site->limits[i].power_w;
    return true;
}

void coordinator_close(struct coordinator *coordinator)
{
    roll_free(&coordinator->roll);
    arena_free(&coordinator->arena);
}

void coordinator_hear(struct coordinator *coordinator, int node, const struct node_report *report,
                      double now_s)
{
    tab_hear(&coordinator->tabs[node], report, coordinator->revision, now_s);
}

void coordinator_take_office(struct coordinator *coordinator, long revision,
                             const struct bounds_record *records, double wait_s, double now_s)
{
    for (int node = 0; node < coordinator->site->names.count; node++)
        if (!node_is_retired(&coordinator->site->nodes[node]))
            tab_inherit(&coordinator->tabs[node], &records[node], now_s);
    coordinator->office = LEADING;
    coordinator->revision = revision;
    coordinator->raises_from_s = now_s + wait_s;
    coordinator->shared_s = NAN;
}

void coordinator_stand_by(struct coordinator *coordinator)
{
    coordinator->office = STANDING_BY;
    coordinator->revision = 0;
}

void coordinator_restrain(const struct coordinator *coordinator, struct follower *follower,
                          double now_s)
{
    if (coordinator->office == LEADING && now_s < coordinator->raises_from_s &&
        isfinite(follower->ramp_w_per_s))
        follower->target_w = lesser(follower->target_w, coordinator_committed_w(coordinator));
}

/* Returns whether any node has come or gone. */
static bool find_movable(struct coordinator *coordinator, double now_s)
{
    bool changed = false;

    for (int node = 0; node < coordinator->site->names.count; node++) {
        const struct tab *tab = &coordinator->tabs[node];
        bool movable = (coordinator->office == OBSERVING ? tab_is_heard : tab_is_responsive)(
            tab, coordinator->lifetime_s, now_s);

        changed |= movable != coordinator->movable[node];
        coordinator->movable[node] = movable;
    }
    return changed;
}

static bool share(struct coordinator *coordinator, double now_s, struct error *error)
{
    const struct site *site = coordinator->site;
    double swap_w = coordinator->office == LEADING ? SWAP_S * coordinator->ramp_w_per_s : INFINITY;
    struct roll roll;

    if (!isnan(coordinator->shared_s))
        throughput_loss_add(&coordinator->roll, coordinator->tabs, coordinator->office == OBSERVING,
                            coordinator->limits_w[SITE] < site->limits[SITE].power_w,
                            now_s - coordinator->shared_s);
    coordinator->shared_s = now_s;
    if (!roll_call(&roll, site, coordinator->tabs, coordinator->movable, coordinator->terms,
                   error) ||
        !share_out(&roll, site, coordinator->limits_w, swap_w, &coordinator->shortage, error)) {
        roll_free(&roll);
        return false;
    }
    throughput_loss_carry(&coordinator->roll, &roll, &coordinator->departures);
    roll_free(&coordinator->roll);
    coordinator->roll = roll;
    return true;
}

/* A node that missed a cut and has fallen back must not get its old grant as it returns. */
static void draft_renewal(struct tab *tab, bool movable)
{
    for (int i = 0; i < tab->report.gpu_count; i++) {
        struct gpu_tab *gpu = &tab->gpus[i];

        gpu->next_w =
            movable ? gpu->granted_w : min_int(gpu->granted_w, tab->report.gpus[i].ceiling_w);
        gpu->wants_pause &= !movable;
    }
}

/* Returns whether they all fit. */
static bool load_bounds(struct coordinator *coordinator)
{
    const struct site *site = coordinator->site;
    bool fit = true;

    memset(coordinator->loads_w, 0, site->limit_count * sizeof *coordinator->loads_w);
    coordinator->loads_w[SITE] = site->other_w;
    for (int node = 0; node < site->names.count; node++) {
        struct tab *tab = &coordinator->tabs[node];
        double load_w = tab_bound_w(tab, site->nodes[node].safe_w) + site->nodes[node].other_w;

        draft_renewal(tab, coordinator->movable[node]);
        FOR_LIMITS_OF_NODE(site, node, i)
            coordinator->loads_w[i] += load_w;
    }
    for (int i = 0; i < site->limit_count; i++)
        fit &= power_fits(coordinator->loads_w[i], coordinator->limits_w[i]);
    return fit;
}

static void lower(struct coordinator *coordinator, const struct site_job *job)
{
    for (const struct seat *seat = job->seats; seat; seat = seat->next) {
        struct gpu_tab *gpu = &coordinator->tabs[seat->node].gpus[seat->gpu];

        gpu->next_w = min_int(gpu->next_w, job->share_w);
        gpu->wants_pause = job->pause;
    }
}

/* Adds to the loads what a job's bounds lack of a limit, or takes that off again. */
static void charge_rise(struct coordinator *coordinator, const struct site_job *job, int limit_w,
                        int sign)
{
    for (const struct seat *seat = job->seats; seat; seat = seat->next) {
        int bound_w = coordinator->tabs[seat->node].bounds.bound_w[seat->gpu];

        FOR_LIMITS_OF_NODE(coordinator->site, seat->node, i)
            coordinator->loads_w[i] += sign * max_int(limit_w - bound_w, 0);
    }
}

static bool reserve(struct coordinator *coordinator, const struct site_job *job, int limit_w)
{
    charge_rise(coordinator, job, limit_w, 1);
    if (!job_fits(job, coordinator->site, coordinator->loads_w, coordinator->limits_w)) {
        charge_rise(coordinator, job, limit_w, -1);
        return false;
    }
    for (const struct seat *seat = job->seats; seat; seat = seat->next) {
        struct tab *tab = &coordinator->tabs[seat->node];

        tab->gpus[seat->gpu].next_w = max_int(tab->gpus[seat->gpu].next_w, limit_w);
        tab->bounds.bound_w[seat->gpu] = max_int(tab->bounds.bound_w[seat->gpu], limit_w);
    }
    return true;
}

/* A job's GPUs rise together, as far as there is room, once all of their nodes have caught up. */
static void raise_job(struct coordinator *coordinator, const struct site_job *job)
{
    int held_w = job->share_w;

    for (const struct seat *seat = job->seats; seat; seat = seat->next) {
        const struct tab *tab = &coordinator->tabs[seat->node];

        if (!tab->settled || seat->gpu >= tab->bounds.count)
            return;
        held_w = min_int(held_w, tab->gpus[seat->gpu].granted_w);
    }
    for (int more_w = job->share_w - held_w; more_w > 0; more_w /= 2)
        if (reserve(coordinator, job, held_w + more_w))
            return;
}

/* While nothing may rise, nothing is lowered to make room for it either. */
bool coordinator_plan(struct coordinator *coordinator, double target_w, double now_s,
                      struct error *error)
{
    const struct roll *roll = &coordinator->roll;
    bool is_due = find_movable(coordinator, now_s) || target_w < coordinator->limits_w[SITE] ||
                  !(now_s - coordinator->shared_s < report_period_s(coordinator->lifetime_s));
    bool may_raise = now_s >= coordinator->raises_from_s;

    coordinator->limits_w[SITE] = target_w;
    bool shared = !is_due || coordinator->office == STANDING_BY || share(coordinator, now_s, error);
    bool fit = load_bounds(coordinator);
    if (!shared || coordinator->office != LEADING || (fit && !may_raise))
        return shared;
    for (int job = 0; job < roll->names.count; job++)
        lower(coordinator, &roll->jobs[job]);
    for (int job = 0; may_raise && job < roll->names.count; job++)
        raise_job(coordinator, &roll->jobs[job]);
    return true;
}

bool coordinator_needs_record(const struct coordinator *coordinator)
{
    for (int node = 0; node < coordinator->site->names.count; node++)
        if (!tab_is_recorded(&coordinator->tabs[node]))
            return true;
    return false;
}

/* A write that has failed may yet have taken effect, so then only the lower of the two is sure. */
void coordinator_note_record(struct coordinator *coordinator, bool written)
{
    for (int node = 0; node < coordinator->site->names.count; node++) {
        struct tab *tab = &coordinator->tabs[node];
        struct bounds_record *recorded = &tab->recorded;

        recorded->count = written ? tab->bounds.count : min_int(recorded->count, tab->bounds.count);
        for (int gpu = 0; gpu < recorded->count; gpu++)
            recorded->bound_w[gpu] =
                written ? tab->bounds.bound_w[gpu]
                        : min_int(recorded->bound_w[gpu], tab->bounds.bound_w[gpu]);
    }
}

bool coordinator_grant(struct coordinator *coordinator, int node, double now_s, struct grant *grant)
{
    return coordinator->office == LEADING &&
           tab_grant(&coordinator->tabs[node], coordinator->revision, coordinator->lifetime_s,
                     now_s, grant);
}

#include "site/history.h"

#include <math.h>
#include <stdlib.h>

struct job_loss *job_losses_find(struct job_losses *losses, const char *name)
{
    struct job_loss *items = arena_grow(&losses->arena, losses->items, losses->names.count,
                                        &losses->capacity, sizeof *items);

    if (!items)
        return NULL;
    losses->items = items;

    int at = names_add(&losses->names, name);
    return at < 0 ? NULL : &items[at];
}

void job_losses_free(struct job_losses *losses)
{
    arena_free(&losses->arena);
    names_free(&losses->names);
    *losses = (struct job_losses){0};
}

bool limits_history_add(struct limits_history *history, struct known_limits known,
                        struct error *error)
{
    struct known_limits *items = arena_grow(history->arena, history->items, history->count,
                                            &history->capacity, sizeof *items);

    if (!items)
        return fail_memory(error);
    history->items = items;

    int at = history->count++;
    for (; at > 0 && items[at - 1].at_s > known.at_s; at--)
        items[at] = items[at - 1];
    items[at] = known;
    return true;
}

static bool has_limit(const struct curtailments *limits, struct curtailment limit)
{
    const struct curtailment *found = curtailment_at(limits, limit.start_s);

    return found && found->end_s >= limit.end_s && found->limit_w == limit.limit_w;
}

/*
 * What was certain beforehand wins, and after it whatever was known first. So the past adds nothing
 * if the list before had it too, as most lists do.
 */
static bool add_known(struct grid_limits *all, const struct known_limits *known,
                      const struct curtailments *before, double until_s, struct time_span period,
                      struct error *error)
{
    for (int i = 0; i < known->limits.count; i++) {
        struct curtailment limit = known->limits.items[i];
        double end_s = lesser(limit.end_s, until_s);
        double certain_s = known->is_certain ? clamp(known->at_s, limit.start_s, end_s) : end_s;
        struct grid_limit late = {limit.start_s, certain_s, limit.limit_w, known->at_s, true};
        struct grid_limit timely = {greater(certain_s, limit.start_s), end_s, limit.limit_w, 0,
                                    false};

        if (limit.end_s <= period.start_s || limit.start_s >= period.end_s)
            continue;
        if (has_limit(before, limit))
            late.start_s = greater(limit.start_s, known->at_s);
        if (!grid_limits_add(all, late, error) || !grid_limits_add(all, timely, error))
            return false;
    }
    return true;
}

/* Leaves out the limits that lie outside a period, so an event is right only within it. */
static bool resolve(const struct limits_history *history, struct time_span period,
                    struct arena *arena, struct curtailments *events, struct error *error)
{
    SCRATCH(scratch);
    struct grid_limits all = {.arena = &scratch};
    double until_s = INFINITY;

    for (int i = history->count - 1; i >= 0; i--) {
        const struct known_limits *known = &history->items[i];
        struct curtailments before = i ? history->items[i - 1].limits : (struct curtailments){0};

        if (!add_known(&all, known, &before, until_s, period, error))
            return false;
        until_s = known->is_certain ? known->at_s : until_s;
    }
    return grid_limits_resolve(&all, arena, events, error);
}

bool limits_history_events(const struct limits_history *history, double from_s, double to_s,
                           struct arena *arena, struct curtailments *events, struct error *error)
{
    SCRATCH(scratch);
    struct curtailments rough;
    struct time_span period = {from_s, to_s};
    int kept = 0;

    if (!resolve(history, period, &scratch, &rough, error))
        return false;
    if (rough.count)
        period = (struct time_span){lesser(from_s, rough.items->start_s - 1),
                                    greater(to_s, rough.items[rough.count - 1].end_s + 1)};
    if (!resolve(history, period, arena, events, error))
        return false;
    for (int i = 0; i < events->count; i++) {
        struct curtailment event = events->items[i];

        event.start_s = ceil(event.start_s);
        event.end_s = floor(event.end_s);
        if (greater(event.start_s, from_s) < lesser(event.end_s, to_s))
            events->items[kept++] = event;
    }
    events->count = kept;
    return true;
}

enum { NO_POWER = -1 };

/* A sample in whole watts, so that a month of them takes under 100 MB. */
struct history_second {
    int32_t budget_w, target_w, committed_w, measured_w, unmeasured_w, shortfall_w, other_w,
        meter_w;
    uint16_t job_parts; /* that have been claimed */
    uint8_t rank;       /* 0 if there is no sample */
    bool other_is_metered;
};

bool history_open(struct history *history, struct error *error)
{
    history->first_s = history->from_s - (history->events.count ? BASELINE_REACH_S : 0);
    history->seconds =
        calloc((size_t)(history->to_s - history->first_s) + 1, sizeof *history->seconds);
    return history->seconds || fail_memory(error);
}

void history_close(struct history *history)
{
    free(history->seconds);
    job_losses_free(&history->jobs);
}

static struct history_second *second_at(const struct history *history, double at_s)
{
    return at_s >= history->first_s && at_s < history->to_s
               ? &history->seconds[(size_t)(at_s - history->first_s)]
               : NULL;
}

static int32_t whole_watts(double power_w)
{
    return isnan(power_w) ? NO_POWER : (int32_t)clamp(round(power_w), 0, INT32_MAX);
}

/* Readings are better than bounds, and a leader knows its limits where a standby does not. */
static uint8_t rank_of(const struct site_sample *sample)
{
    return (uint8_t)(1 + 2 * (sample->unmeasured_w == 0) + sample->bounds_hold);
}

/* A tie goes to the higher load, and a meter's reading is kept whoever took it. */
void history_add_sample(struct history *history, const struct site_sample *sample, bool simulated)
{
    struct history_second *second = second_at(history, sample->at_s);

    if (!second)
        return;
    history->simulated |= simulated;
    history->recorded_until_s = greater(history->recorded_until_s, sample->at_s + 1);

    int32_t meter_w =
        max_int(whole_watts(sample->meter_w), second->rank ? second->meter_w : NO_POWER);
    if (rank_of(sample) > second->rank ||
        (rank_of(sample) == second->rank && sample->measured_w > second->measured_w))
        *second = (struct history_second){
            .budget_w = whole_watts(sample->budget_w),
            .target_w = whole_watts(sample->target_w),
            .committed_w = whole_watts(sample->bounds_hold ? sample->committed_w : NAN),
            .measured_w = whole_watts(sample->measured_w),
            .unmeasured_w = whole_watts(sample->unmeasured_w),
            .shortfall_w = whole_watts(sample->shortfall_w),
            .other_w = whole_watts(sample->other_w),
            .job_parts = second->job_parts,
            .rank = rank_of(sample),
            .other_is_metered = sample->other_is_metered,
        };
    second->meter_w = meter_w;
}

static bool find_sample(const struct history *history, double at_s, struct site_sample *sample)
{
    const struct history_second *second = second_at(history, at_s);

    if (!second || !second->rank)
        return false;
    *sample = (struct site_sample){
        .at_s = at_s,
        .budget_w = second->budget_w,
        .target_w = second->target_w,
        .committed_w = second->committed_w,
        .measured_w = second->measured_w,
        .unmeasured_w = second->unmeasured_w,
        .shortfall_w = second->shortfall_w,
        .other_w = second->other_w,
        .meter_w = second->meter_w == NO_POWER ? NAN : (double)second->meter_w,
        .other_is_metered = second->other_is_metered,
        .bounds_hold = second->committed_w != NO_POWER,
        .is_in_charge = second->committed_w != NO_POWER,
    };
    return true;
}

struct loss_shares history_claim_jobs(struct history *history, double from_s, double to_s, int part)
{
    const struct curtailments *events = &history->events;
    long last_s = (long)lesser(to_s, history->to_s), claimed = 0, in_events = 0;
    int next = 0;

    for (long at_s = (long)greater(from_s, history->from_s); at_s < last_s; at_s++) {
        struct history_second *second = second_at(history, (double)at_s);

        if (second->job_parts > part)
            continue;
        history->jobs_known_s += second->job_parts == 0;
        second->job_parts = (uint16_t)(part + 1);
        while (next < events->count && events->items[next].end_s <= (double)at_s)
            next++;
        claimed++;
        in_events += next < events->count && events->items[next].start_s <= (double)at_s;
    }
    return (struct loss_shares){(double)claimed / (to_s - from_s),
                                (double)in_events / (to_s - from_s)};
}

struct compliance history_judge(const struct history *history, const struct curtailment *event,
                                double window_s, double from_s, double to_s)
{
    struct compliance compliance = compliance_begin(event, window_s, from_s);
    struct site_sample sample;

    for (long at_s = (long)from_s; at_s < (long)to_s; at_s++)
        if (find_sample(history, (double)at_s, &sample))
            compliance_add(&compliance, &sample, sample.at_s + 1);
    compliance_end(&compliance, to_s);
    return compliance;
}

static bool is_known(const struct history *history, double at_s)
{
    struct site_sample sample;

    return find_sample(history, at_s, &sample) && sample_is_known(&sample);
}

struct time_span history_find_gap(const struct history *history, double from_s)
{
    struct time_span gap = {from_s, from_s};

    while (gap.start_s < history->to_s && is_known(history, gap.start_s))
        gap.end_s = ++gap.start_s;
    while (gap.end_s < history->to_s && !is_known(history, gap.end_s))
        gap.end_s++;
    return gap;
}

struct baseline history_baseline(const struct history *history, const struct curtailment *event)
{
    struct baseline baseline = {.span = {NAN, NAN}};
    struct site_sample sample;
    double energy_j = 0;

    for (int back_s = 1; back_s <= BASELINE_REACH_S && baseline.seconds < BASELINE_S; back_s++) {
        if (!find_sample(history, event->start_s - back_s, &sample) ||
            sample.target_w < sample.budget_w || !sample_is_mostly_measured(&sample))
            continue;
        energy_j += sample.measured_w;
        baseline.seconds++;
        baseline.span = (struct time_span){sample.at_s, fmax(baseline.span.end_s, sample.at_s + 1)};
    }
    baseline.power_w = energy_j / baseline.seconds;
    return baseline;
}

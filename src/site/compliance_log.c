#include "site/compliance_log.h"

#include <math.h>
#include <string.h>

#define FIRST_STRIDE_S 0.25
#define FRESH_S 1.5     /* a node reports at least every second */
#define ROUNDING_S 1e-5 /* of seconds since 1970 */

static void add_readings(struct site_sample *sample, const struct node_state *state)
{
    for (int i = 0; i < state->report.gpu_count; i++) {
        const struct node_gpu *gpu = &state->report.gpus[i];

        if (!isnan(gpu->power_w)) {
            sample->measured_w += node_gpu_mean_w(gpu);
            sample->unmeasured_w -= state->bounds.bound_w[i];
        }
    }
}

/* A reading that may have been taken before an event began says nothing about it. */
static double find_meter_w(const struct coordinator *coordinator)
{
    const struct site_meter *meter = &coordinator->others.meters[SITE];
    double taken_s = meter->sound_s - meter_lag_s(coordinator->others.terms);

    return meter->health == METER_SOUND && taken_s >= coordinator->event_began_s ? meter->sound_w
                                                                                 : NAN;
}

/* A node that has never reported may have no daemon, so nothing shows that its safe share holds. */
struct site_sample site_sample_of(const struct coordinator *coordinator, double now_s, double at_s)
{
    const struct site *site = coordinator->site;
    struct site_sample sample = {.at_s = at_s,
                                 .budget_w = site->limits[SITE].power_w,
                                 .target_w = coordinator->limits_w[SITE],
                                 .committed_w = coordinator_committed_w(coordinator),
                                 .shortfall_w = coordinator->pauses.shortfall_w,
                                 .other_w = coordinator->others.measured_w[SITE],
                                 .meter_w = find_meter_w(coordinator),
                                 .other_is_metered = coordinator->others.metered,
                                 .bounds_hold = coordinator->role != STANDING_BY,
                                 .is_in_charge = coordinator->role != STANDING_BY};

    for (int node = 0; node < site->names.count; node++) {
        const struct node_state *state = &coordinator->states[node];

        sample.unmeasured_w += node_bound_w(state, site->nodes[node].safe_w);
        if (now_s - state->reported_s < FRESH_S)
            add_readings(&sample, state);
        if (!node_is_retired(&site->nodes[node]))
            sample.bounds_hold &= state->bounds.count > 0;
    }
    sample.measured_w += sample.other_w;
    return sample;
}

static void add_to_totals(struct load_totals *totals, const struct site_sample *sample,
                          double seconds)
{
    totals->target_s += seconds;
    totals->target_j += seconds * sample->target_w;
    if (sample->bounds_hold) {
        totals->committed_s += seconds;
        totals->committed_j += seconds * sample->committed_w;
    }
    if (!isnan(sample->meter_w)) {
        totals->meter_s += seconds;
        totals->meter_j += seconds * sample->meter_w;
    }
    if (sample_is_mostly_measured(sample)) {
        totals->mostly_measured_s += seconds;
        totals->mostly_measured_j += seconds * sample->measured_w;
    }
    if (!sample_is_known(sample)) {
        totals->unknown_s += seconds;
        return;
    }
    *(sample->unmeasured_w > 0 ? &totals->bounded_s : &totals->measured_s) += seconds;
    totals->measured_j += seconds * sample->measured_w;
    totals->unmeasured_j += seconds * sample->unmeasured_w;
    totals->other_j += seconds * sample->other_w;
    totals->metered_s += sample->other_is_metered ? seconds : 0;
}

struct compliance compliance_begin(const struct curtailment *event, double window_s, double from_s)
{
    return (struct compliance){event ? *event : (struct curtailment){0}, window_s, from_s,
                               .worst_excess_w = NAN, .peak_w = NAN};
}

static double excess_over_w(double power_w, double limit_w)
{
    return power_fits(power_w, limit_w) ? 0 : power_w - limit_w;
}

/* What was not measured counts as nothing towards a miss, so a miss is certain. */
static void close_window(struct compliance *compliance)
{
    const struct open_window *open = &compliance->open;
    double measured_w = open->measured_j / open->seconds;
    double excess_w = open->excess_j / open->sampled_s; /* NAN without samples */
    double missed_by_w = excess_over_w(measured_w, open->limit_w);

    if (open->meter_s > 0)
        missed_by_w =
            greater(missed_by_w, excess_over_w(open->meter_j / open->meter_s, open->limit_w));
    compliance->windows++;
    compliance->windows_missed += missed_by_w > 0;
    compliance->windows_unknown += missed_by_w == 0 && (open->unknown_s > 0 || excess_w > 0);
    compliance->windows_over += missed_by_w > 0 || excess_w > 0;
    compliance->missed_by_w = greater(compliance->missed_by_w, missed_by_w);
    compliance->worst_excess_w = fmax(compliance->worst_excess_w, excess_w);
    if (open->sampled_s > 0)
        compliance->peak_w = fmax(compliance->peak_w, measured_w);
    compliance->open = (struct open_window){0};
}

static double window_end_s(const struct compliance *compliance)
{
    return (floor((compliance->until_s + ROUNDING_S) / compliance->window_s) + 1) *
           compliance->window_s;
}

static void account(struct compliance *compliance, const struct site_sample *sample, double seconds)
{
    const struct curtailment *event = &compliance->event;
    struct open_window *open = &compliance->open;
    double limit_w = event->end_s > 0 ? event->limit_w : sample->budget_w;

    add_to_totals(&compliance->totals, sample, seconds);
    if (sample->is_in_charge && !power_fits(sample->committed_w, limit_w))
        compliance->unsecured_s += seconds;
    compliance->worst_shortfall_w = greater(compliance->worst_shortfall_w, sample->shortfall_w);

    open->limit_w = greater(open->limit_w, limit_w);
    open->sampled_s += seconds;
    open->unknown_s += sample_is_known(sample) ? 0 : seconds;
    open->measured_j += seconds * sample->measured_w;
    open->excess_j += seconds * (sample->measured_w + sample->unmeasured_w - limit_w);
    if (!isnan(sample->meter_w)) {
        open->meter_s += seconds;
        open->meter_j += seconds * sample->meter_w;
    }
}

/* A gap may be years long, if the clock has been set, so its whole windows are counted at once. */
static void skip_windows(struct compliance *compliance, double to_s)
{
    double count = floor((to_s - compliance->until_s) / compliance->window_s);

    compliance->windows += (long)count;
    compliance->windows_unknown += (long)count;
    compliance->totals.unknown_s += count * compliance->window_s;
    compliance->until_s += count * compliance->window_s;
}

/* `sample` is NULL for a gap. */
static void advance(struct compliance *compliance, const struct site_sample *sample, double to_s)
{
    while (compliance->until_s < to_s - ROUNDING_S) {
        double end_s = window_end_s(compliance);
        double seconds = lesser(end_s, to_s) - compliance->until_s;

        if (sample) {
            account(compliance, sample, seconds);
        } else {
            compliance->open.unknown_s += seconds;
            compliance->totals.unknown_s += seconds;
        }
        compliance->open.seconds += seconds;
        compliance->until_s += seconds;
        if (compliance->until_s < end_s - ROUNDING_S)
            return;
        close_window(compliance);
        if (!sample)
            skip_windows(compliance, greater(to_s, compliance->until_s));
    }
}

void compliance_add(struct compliance *compliance, const struct site_sample *sample, double to_s)
{
    advance(compliance, NULL, lesser(sample->at_s, to_s));
    advance(compliance, sample, to_s);
}

void compliance_end(struct compliance *compliance, double to_s)
{
    advance(compliance, NULL, to_s);
    if (compliance->open.seconds > 0)
        close_window(compliance);
}

/* An event that is lengthened or cut short is still the same one. */
static bool is_same_event(const struct curtailment *a, const struct curtailment *b)
{
    return a->start_s == b->start_s && a->limit_w == b->limit_w;
}

/* Ends the latest event if it is no longer in force, and begins the one that is. */
static void follow_events(struct compliance_log *log, const struct curtailment *event,
                          const struct site_sample *held, double now_s)
{
    struct compliance *latest = log->event_count ? &log->events[log->event_count - 1] : NULL;
    bool goes_on = latest && event && is_same_event(&latest->event, event);

    if (latest) {
        latest->event.end_s =
            goes_on ? event->end_s : lesser(latest->event.end_s, greater(now_s, latest->until_s));
        if (held)
            compliance_add(latest, held, lesser(now_s, latest->event.end_s));
        if (!goes_on)
            compliance_end(latest, latest->event.end_s);
    }
    if (!event || goes_on)
        return;
    if (log->event_count == LOGGED_EVENTS)
        memmove(log->events, log->events + 1, --log->event_count * sizeof *log->events);
    latest = &log->events[log->event_count++];
    *latest = compliance_begin(event, log->window_s, event->start_s);
    if (held)
        compliance_add(latest, held, now_s);
}

static void merge_maximum(struct site_sample *into, const struct site_sample *later)
{
    into->target_w = greater(into->target_w, later->target_w);
    into->committed_w = greater(into->committed_w, later->committed_w);
    into->measured_w = greater(into->measured_w, later->measured_w);
    into->meter_w = fmax(into->meter_w, later->meter_w);
}

static void store_sample(struct compliance_log *log, const struct site_sample *sample)
{
    struct site_sample *samples = log->samples;
    int count = log->sample_count;

    log->stride_s = greater(log->stride_s, FIRST_STRIDE_S);
    if (count && sample->at_s - samples[count - 1].at_s < log->stride_s) {
        merge_maximum(&samples[count - 1], sample);
        return;
    }
    if (count == LOGGED_SAMPLES) {
        for (long i = 0; i < count / 2; i++) {
            samples[i] = samples[2 * i];
            merge_maximum(&samples[i], &samples[2 * i + 1]);
        }
        log->sample_count /= 2;
        log->stride_s *= 2;
    }
    samples[log->sample_count++] = *sample;
}

void compliance_log_add(struct compliance_log *log, struct site_sample sample,
                        const struct curtailments *curtailments)
{
    double seconds = sample.at_s - log->latest.at_s;
    bool has_held = log->sample_count && seconds >= 0 && seconds <= SAMPLE_HOLDS_S;

    if (!log->sample_count)
        log->whole = compliance_begin(NULL, log->window_s, sample.at_s);
    if (seconds < 0) /* the clock has been set back */
        log->whole.until_s = sample.at_s;
    if (has_held)
        compliance_add(&log->whole, &log->latest, sample.at_s);
    follow_events(log, curtailment_at(curtailments, sample.at_s), has_held ? &log->latest : NULL,
                  sample.at_s);
    log->latest = sample;
    store_sample(log, &sample);
}

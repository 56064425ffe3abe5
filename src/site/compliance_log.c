#include "site/compliance_log.h"

#include <math.h>
#include <string.h>

#define FIRST_STRIDE_S 0.25
#define GAP_S 5 /* a longer time between samples is not counted, as on standby */

struct site_sample site_sample_of(const struct coordinator *coordinator, double now_s, double at_s)
{
    const struct site *site = coordinator->site;
    struct site_sample sample = {.at_s = at_s,
                                 .target_w = coordinator->limits_w[SITE],
                                 .committed_w = coordinator_committed_w(coordinator),
                                 .measured_w = site->other_w,
                                 .shortfall_w = coordinator->pauses.shortfall_w};

    for (int node = 0; node < site->names.count; node++) {
        const struct node_state *state = &coordinator->states[node];
        int gpus =
            node_is_reporting(state, coordinator->lifetime_s, now_s) ? state->report.gpu_count : 0;

        sample.measured_w += site->nodes[node].other_w;
        sample.unmeasured_w += node_bound_w(state, site->nodes[node].safe_w);
        for (int gpu = 0; gpu < gpus; gpu++)
            if (!isnan(state->report.gpus[gpu].power_w)) {
                sample.measured_w += state->report.gpus[gpu].power_w;
                sample.unmeasured_w -= state->bounds.bound_w[gpu];
            }
    }
    return sample;
}

static void close_window(struct compliance *compliance)
{
    double excess_w = compliance->excess_j / compliance->open_s;

    compliance->worst_excess_w =
        compliance->windows++ ? greater(compliance->worst_excess_w, excess_w) : excess_w;
    compliance->windows_over += excess_w > 0;
    compliance->peak_w = greater(compliance->peak_w, compliance->measured_j / compliance->open_s);
    compliance->open_s = compliance->excess_j = compliance->measured_j = 0;
}

static void account(struct compliance *compliance, const struct site_sample *sample,
                    double target_w, double seconds, double window_s)
{
    compliance->unsecured_s += power_fits(sample->committed_w, target_w) ? 0 : seconds;
    compliance->worst_shortfall_w = greater(compliance->worst_shortfall_w, sample->shortfall_w);
    while (seconds > 0) {
        double taken_s = lesser(seconds, window_s - compliance->open_s);

        compliance->open_s += taken_s;
        compliance->excess_j += taken_s * (sample->measured_w + sample->unmeasured_w - target_w);
        compliance->measured_j += taken_s * sample->measured_w;
        seconds -= taken_s;
        if (compliance->open_s >= window_s * (1 - 1e-9))
            close_window(compliance);
    }
}

/* An event that is lengthened or cut short is still the same one. */
static struct compliance *find_event(struct compliance_log *log, const struct curtailment *event)
{
    struct compliance *latest = &log->events[max_int(log->event_count - 1, 0)];

    if (!log->event_count || latest->event.start_s != event->start_s ||
        latest->event.limit_w != event->limit_w) {
        if (log->event_count == LOGGED_EVENTS)
            memmove(log->events, log->events + 1, --log->event_count * sizeof *log->events);
        latest = &log->events[log->event_count++];
        *latest = (struct compliance){0};
    }
    latest->event = *event;
    return latest;
}

static void merge_maximum(struct site_sample *into, const struct site_sample *later)
{
    into->target_w = greater(into->target_w, later->target_w);
    into->committed_w = greater(into->committed_w, later->committed_w);
    into->measured_w = greater(into->measured_w, later->measured_w);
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
    const struct site_sample *held = &log->latest;
    const struct curtailment *event = curtailment_at(curtailments, held->at_s);
    double seconds = sample.at_s - held->at_s;

    if (log->sample_count && seconds > 0 && seconds < GAP_S) {
        account(&log->whole, held, log->budget_w, seconds, log->window_s);
        if (event)
            account(find_event(log, event), held, event->limit_w,
                    lesser(seconds, event->end_s - held->at_s), log->window_s);
    }
    log->latest = sample;
    store_sample(log, &sample);
}

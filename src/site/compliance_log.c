#include "site/compliance_log.h"

#include <math.h>
#include <string.h>

#define FIRST_STRIDE_S 0.25
#define GAP_S 5 /* in which nothing was watched, as on standby */

struct site_sample site_sample_of(const struct coordinator *coordinator, double now_s, double at_s)
{
    const struct site *site = coordinator->site;
    struct site_sample sample = {.at_s = at_s,
                                 .target_w = coordinator->limits_w[SITE],
                                 .committed_w = coordinator_committed_w(coordinator),
                                 .measured_w = site->other_w,
                                 .shortfall_w = coordinator->shortage.shortfall_w};

    for (int node = 0; node < site->names.count; node++) {
        const struct tab *tab = &coordinator->tabs[node];
        int heard = tab_is_heard(tab, coordinator->lifetime_s, now_s) ? tab->report.gpu_count : 0;

        sample.measured_w += site->nodes[node].other_w;
        sample.unmeasured_w += tab_bound_w(tab, site->nodes[node].safe_w);
        for (int gpu = 0; gpu < heard; gpu++)
            if (!isnan(tab->report.gpus[gpu].power_w)) {
                sample.measured_w += tab->report.gpus[gpu].power_w;
                sample.unmeasured_w -= tab->bounds.bound_w[gpu];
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

static void judge(struct compliance *compliance, const struct site_sample *sample, double target_w,
                  double seconds, double window_s)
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
static struct compliance *find_event(struct compliance_log *compliance_log,
                                     const struct curtailment *event)
{
    struct compliance *latest =
        &compliance_log->events[max_int(compliance_log->event_count - 1, 0)];

    if (!compliance_log->event_count || latest->event.start_s != event->start_s ||
        latest->event.limit_w != event->limit_w) {
        if (compliance_log->event_count == LOGGED_EVENTS)
            memmove(compliance_log->events, compliance_log->events + 1,
                    --compliance_log->event_count * sizeof *compliance_log->events);
        latest = &compliance_log->events[compliance_log->event_count++];
        *latest = (struct compliance){0};
    }
    latest->event = *event;
    return latest;
}

static void fold(struct site_sample *into, const struct site_sample *later)
{
    into->target_w = greater(into->target_w, later->target_w);
    into->committed_w = greater(into->committed_w, later->committed_w);
    into->measured_w = greater(into->measured_w, later->measured_w);
}

static void keep(struct compliance_log *compliance_log, const struct site_sample *sample)
{
    struct site_sample *samples = compliance_log->samples;
    int count = compliance_log->sample_count;

    compliance_log->stride_s = greater(compliance_log->stride_s, FIRST_STRIDE_S);
    if (count && sample->at_s - samples[count - 1].at_s < compliance_log->stride_s) {
        fold(&samples[count - 1], sample);
        return;
    }
    if (count == LOGGED_SAMPLES) {
        for (long i = 0; i < count / 2; i++) {
            samples[i] = samples[2 * i];
            fold(&samples[i], &samples[2 * i + 1]);
        }
        compliance_log->sample_count /= 2;
        compliance_log->stride_s *= 2;
    }
    samples[compliance_log->sample_count++] = *sample;
}

void compliance_log_add(struct compliance_log *compliance_log, struct site_sample sample,
                        const struct curtailments *curtailments)
{
    const struct site_sample *held = &compliance_log->latest;
    const struct curtailment *event = curtailment_at(curtailments, held->at_s);
    double seconds = sample.at_s - held->at_s;

    if (compliance_log->sample_count && seconds > 0 && seconds < GAP_S) {
        judge(&compliance_log->whole, held, compliance_log->budget_w, seconds,
              compliance_log->window_s);
        if (event)
            judge(find_event(compliance_log, event), held, event->limit_w,
                  lesser(seconds, event->end_s - held->at_s), compliance_log->window_s);
    }
    compliance_log->latest = sample;
    keep(compliance_log, &sample);
}

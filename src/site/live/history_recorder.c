#include "site/live/history_recorder.h"

#include <math.h>

#include "base/text.h"
#include "tables/timestamp.h"

#define LIMITS_PERIOD_S 3600
#define PAST_LIMITS_S (7 * DAY_S) /* a limit that ended earlier than this is old news */

enum { PAST_LIMITS_MAX = 100, LIMITS_MAX = 1000 };

/* A site with many jobs records them less often, so that it stores about so many in a second. */
enum { JOBS_PER_S = 1, JOBS_PER_S_IN_EVENTS = 10 };

static void store_readings(struct history_recorder *recorder)
{
    if (recorder->reading_count)
        recorder->store(
            recorder->self, (long)(recorder->readings->at_s / DAY_S),
            record_of_readings(recorder->readings, recorder->reading_count, recorder->simulated));
    recorder->reading_count = 0;
}

/* An empty list is stored too, since it says that no job lost anything. */
static void store_jobs(struct history_recorder *recorder)
{
    struct time_span span = recorder->jobs_span;
    int parts = max_int((recorder->jobs.names.count + JOBS_IN_A_PART - 1) / JOBS_IN_A_PART, 1);

    for (int part = 0; span.end_s > span.start_s && part < parts; part++)
        recorder->store(recorder->self, (long)(span.start_s / DAY_S),
                        record_of_jobs(&recorder->jobs, span, part));
    job_losses_free(&recorder->jobs);
    recorder->jobs_span = (struct time_span){0};
}

void history_recorder_flush(struct history_recorder *recorder)
{
    store_readings(recorder);
    store_jobs(recorder);
}

static void add_job(struct job_losses *jobs, const struct coordinator *coordinator,
                    const struct site_job *job)
{
    struct throughput_loss loss = {0};

    job_add_loss(job, coordinator->states, coordinator->role == OBSERVING, false, 1, &loss);

    struct job_loss *sum =
        loss.lost_s + loss.excess_j > 0 ? job_losses_find(jobs, job->name) : NULL;
    if (!sum)
        return;
    if (!sum->gpus)
        TEXT_COPY(sum->pod, job->pod);
    sum->gpus = max_int(sum->gpus, job->gpus);
    sum->assumed |= !job->claims.point_count;
    sum->loss.lost_s += loss.lost_s;
    sum->loss.excess_j += loss.excess_j;
}

static void add_jobs(struct history_recorder *recorder, const struct coordinator *coordinator,
                     double at_s)
{
    const struct job_list *list = &coordinator->list;
    struct time_span *span = &recorder->jobs_span;

    if (span->end_s != at_s) {
        store_jobs(recorder);
        span->start_s = at_s;
    }
    span->end_s = at_s + 1;
    for (int i = 0; i < list->names.count; i++)
        if (!list->jobs[i].idle)
            add_job(&recorder->jobs, coordinator, &list->jobs[i]);
}

static bool are_jobs_due(const struct history_recorder *recorder, double now_s)
{
    double rate = recorder->event_start_s > 0 ? JOBS_PER_S_IN_EVENTS : JOBS_PER_S;

    return (now_s - recorder->jobs_span.start_s) * rate >= recorder->jobs.names.count ||
           fmod(now_s, JOBS_SPAN_MAX_S) == 0;
}

/* Records end where events begin and end, so that each job's loss falls on the right side. */
static void finish_second(struct history_recorder *recorder, const struct coordinator *coordinator,
                          const struct curtailments *limits)
{
    const struct site_sample *second = &recorder->second;
    const struct curtailment *event = curtailment_at(limits, second->at_s);
    double event_start_s = event && second->at_s + 1 <= event->end_s ? event->start_s : 0;

    if (event_start_s != recorder->event_start_s)
        history_recorder_flush(recorder);
    if (second->at_s != recorder->readings->at_s + recorder->reading_count)
        store_readings(recorder);
    recorder->event_start_s = event_start_s;
    recorder->simulated = recorder->simulated || coordinator_is_simulated(coordinator);
    recorder->readings[recorder->reading_count++] = *second;
    if (coordinator->role != STANDING_BY &&
        (sample_is_mostly_measured(second) ||
         (second->is_in_charge && coordinator->list.names.count)))
        add_jobs(recorder, coordinator, second->at_s);
    if (fmod(second->at_s + 1, READINGS_SPAN_S) != 0)
        return;
    store_readings(recorder);
    if (are_jobs_due(recorder, second->at_s + 1))
        store_jobs(recorder);
}

/* A second has the mean of what was drawn, the worst of the limits, and the last of the rest. */
static void add_to_second(struct history_recorder *recorder, double second_s, double seconds)
{
    struct site_sample sum = recorder->second, *next = &recorder->second;

    if (sum.at_s != second_s) {
        sum = (struct site_sample){.bounds_hold = true};
        recorder->covered_s = 0;
    }
    *next = recorder->held;
    next->at_s = second_s;
    next->measured_w = sum.measured_w + seconds * next->measured_w;
    next->unmeasured_w = sum.unmeasured_w + seconds * next->unmeasured_w;
    next->other_w = sum.other_w + seconds * next->other_w;
    next->committed_w = greater(sum.committed_w, next->committed_w);
    next->shortfall_w = greater(sum.shortfall_w, next->shortfall_w);
    next->bounds_hold &= sum.bounds_hold;
    recorder->covered_s += seconds;
}

static struct curtailments limits_from(const struct curtailments *limits, int first)
{
    int count = (int)clamp(limits->count - first, 0, LIMITS_MAX);

    return (struct curtailments){count, count ? limits->items + first : NULL, false};
}

static uint64_t hash_of(struct curtailments limits, bool is_certain)
{
    return text_hash(TEXT_HASH_START + is_certain, limits.items,
                     (size_t)limits.count * sizeof *limits.items);
}

/*
 * Limits are recorded before they apply, so that an event is known even if nothing records it.
 * A change also brings those that have lately ended, which may have come while nobody led.
 */
static void record_limits(struct history_recorder *recorder, const struct curtailments *limits,
                          bool is_certain, double now_s)
{
    bool is_news = recorder->limits_are_due || hash_of(limits_from(limits, recorder->first_limit),
                                                       is_certain) != recorder->limits_hash;

    if (!is_news && now_s < recorder->limits_due_s)
        return;

    int first = curtailments_find(limits, now_s);
    if (is_news)
        first = max_int(first - PAST_LIMITS_MAX, curtailments_find(limits, now_s - PAST_LIMITS_S));

    struct known_limits known = {now_s, is_certain, limits_from(limits, first)};
    recorder->store(recorder->self, LIMITS_DAY, record_of_limits(&known));
    recorder->first_limit = first;
    recorder->limits_hash = hash_of(known.limits, is_certain);
    recorder->limits_are_due = false;
    recorder->limits_due_s = now_s + LIMITS_PERIOD_S;
    if (known.limits.count == LIMITS_MAX)
        recorder->limits_due_s =
            lesser(recorder->limits_due_s, known.limits.items[LIMITS_MAX / 2].start_s);
}

void history_record(struct history_recorder *recorder, const struct coordinator *coordinator,
                    struct site_sample sample, const struct curtailments *limits)
{
    double at_s = recorder->held.at_s;
    bool has_held = sample.at_s >= at_s && sample.at_s - at_s <= SAMPLE_HOLDS_S;

    if (coordinator->role == STANDING_BY)
        recorder->limits_are_due = true;
    else if (floor(sample.at_s) != floor(at_s)) /* a change came in the second that has ended */
        record_limits(recorder, limits, coordinator->role == OBSERVING || sample.is_in_charge,
                      floor(has_held ? at_s : sample.at_s));
    if (!has_held)
        recorder->second.at_s = 0;
    while (has_held && at_s < sample.at_s) {
        double second_s = floor(at_s), to_s = lesser(second_s + 1, sample.at_s);

        add_to_second(recorder, second_s, to_s - at_s);
        if (recorder->covered_s == 1) /* exactly, since these differences have no rounding */
            finish_second(recorder, coordinator, limits);
        at_s = to_s;
    }
    recorder->held = sample;
}

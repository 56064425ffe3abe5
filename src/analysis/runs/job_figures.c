#include "analysis/runs/job_figures.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/recording.h"
#include "base/text.h"

/* Returns whether the source is new. */
static bool source_set_add(struct source_set *set, int source)
{
    int at = 0;

    while (at < set->count && set->sources[at] != source)
        at++;
    if (at < set->count || at == SOURCES_MAX)
        return false;
    set->sources[at] = source;
    set->count++;
    return true;
}

static void add_gpu(struct event_totals *totals, const char *model)
{
    totals->gpus++;
    if (*model && !strstr(totals->gpu, model))
        TEXT_APPEND(totals->gpu, "%s%s", *totals->gpu ? " + " : "", model);
}

static void add_step(struct count_span *steps, const struct event *event)
{
    if (steps->count == 0)
        steps->from_s = event->time_s - event->number;
    steps->count++;
    steps->to_s = event->time_s;
}

/*
 * A count is for work that came before it. So the steady part leaves out the first count of every
 * process, up to the moment that one of them counts again.
 */
static void add_tokens(struct event_totals *totals, const struct event *event)
{
    struct count_span *steady = &totals->steady;

    if (totals->first_counts.count == 0)
        steady->from_s = event->time_s;
    totals->tokens += event->number;
    steady->to_s = event->time_s;
    if (steady->count > 0 || !source_set_add(&totals->first_counts, event->source))
        steady->count += event->number;
}

static int find_label(const struct event_totals *totals, const char *key)
{
    int at = 0;

    while (at < totals->label_count && strcmp(totals->labels[at].key, key) != 0)
        at++;
    return at;
}

static bool add_label(struct event_totals *totals, const struct event *event)
{
    int at = find_label(totals, event->key);

    if (at == LABELS_MAX || strlen(event->key) >= LABEL_KEY_SIZE)
        return false;
    struct label *label = &totals->labels[at];
    if (event->source != 0 && (label->fixed || strcmp(label->value, event->text) == 0))
        return false;
    TEXT_COPY(label->key, event->key);
    TEXT_COPY(label->value, event->text);
    text_make_printable(label->value); /* it may have been cut within a character */
    label->fixed = event->source == 0;
    totals->label_count = max_int(totals->label_count, at + 1);
    return true;
}

bool event_totals_add(struct event_totals *totals, const struct event *event)
{
    switch (event->kind) {
    case EVENT_GPU:
        add_gpu(totals, event->text);
        return true;
    case EVENT_RANK:
        totals->ranks = max_int(totals->ranks, (int)lesser(event->number, 1e9));
        source_set_add(&totals->local_ranks, event->source);
        return true;
    case EVENT_OTHER_NODES:
        totals->spread = true;
        return true;
    case EVENT_STEP:
        add_step(&totals->steps, event);
        return true;
    case EVENT_TOKENS:
        add_tokens(totals, event);
        return true;
    case EVENT_LABEL:
        return add_label(totals, event);
    case EVENT_FORECAST:
        totals->has_forecast = true;
        totals->saving = event->number;
        return true;
    default:
        return true;
    }
}

const char *job_label(const struct event_totals *totals, const char *key)
{
    int at = find_label(totals, key);

    return at < totals->label_count ? totals->labels[at].value : "";
}

bool job_owns_tokens(const struct event_totals *totals)
{
    return !job_is_partial(totals) ||
           (strcmp(job_label(totals, "tokens"), "local") == 0 && !job_has_spare_gpus(totals));
}

/* Readings may fall short of a span by this much, as a killed run's end before its events. */
#define MISSING_S 1
#define MISSING_SHARE 0.01

enum { RESOLVED_READINGS = 10 };

static double track_energy_j(const struct track *track, double from_s, double to_s)
{
    struct integrator integrator = integrator_open(track, 0);
    struct metered metered = integrator_read(&integrator, from_s, to_s);
    double span_s = to_s - from_s;
    double allowed_s = MISSING_S + track_interval_s(track) + MISSING_SHARE * span_s;

    return span_s - metered.covered_s < fmin(allowed_s, span_s / 2)
               ? metered.energy_j * span_s / metered.covered_s
               : NAN;
}

/* NAN unless all the job's GPUs have readings for that time. */
static double energy_between_j(const struct event_totals *totals, const struct recording *recording,
                               double from_s, double to_s)
{
    double energy_j = recording->gpus.count < totals->gpus ? NAN : 0;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        energy_j += track_energy_j(&recording->tracks[gpu], from_s, to_s);
    return energy_j;
}

static struct work_span measure_span(const struct event_totals *totals,
                                     const struct recording *recording, struct count_span span)
{
    if (!(span.count > 0 && span.to_s > span.from_s))
        return (struct work_span){NAN, NAN, NAN};
    return (struct work_span){span.count, span.to_s - span.from_s,
                              energy_between_j(totals, recording, span.from_s, span.to_s)};
}

static bool is_complete(const struct event_totals *totals, const struct recording *recording)
{
    double from_s = INFINITY, to_s = -INFINITY;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        from_s = lesser(from_s, recording->tracks[gpu].earliest_s);
        to_s = greater(to_s, recording->tracks[gpu].latest_s);
    }
    return !isnan(energy_between_j(totals, recording, from_s, to_s));
}

double label_number(const char *value)
{
    char *rest;
    double number = strtod(value, &rest);

    return *value && !*rest && isfinite(number) ? number : NAN;
}

static void warn_of(const struct job_figures *job, const struct power_stats *stats,
                    struct warnings *warnings)
{
    const struct event_totals *totals = job->event_totals;
    int ranks = totals->local_ranks.count;

    if (totals->tokens > 0 && !job_owns_tokens(totals))
        warn(warnings,
             "the job has ranks whose GPUs were not recorded here, so its tokens are left "
             "out (if each node counts only its own GPUs' tokens, add "
             "--label tokens=local)");
    if (job_has_spare_gpus(totals))
        warn(warnings,
             "%d GPUs are counted for %d rank%s (if the others are not the job's, leave them out "
             "of CUDA_VISIBLE_DEVICES)",
             totals->gpus, ranks, ranks == 1 ? "" : "s");
    if (fmin(job->steps.time_s, job->steady.time_s) < RESOLVED_READINGS * stats->resolution_s)
        warn(warnings,
             "the steps or tokens span only %.2g s, which is near the readings' "
             "resolution, so the energy of each is rough",
             fmin(job->steps.time_s, job->steady.time_s));
}

struct job_figures job_figures_find(const struct event_totals *totals,
                                    const struct recording *recording,
                                    const struct power_stats *stats, struct warnings *warnings)
{
    bool has_tokens = totals->tokens > 0 && job_owns_tokens(totals);
    bool complete = is_complete(totals, recording);
    struct job_figures job = {
        .event_totals = totals,
        .complete = complete,
        .steps = measure_span(totals, recording, totals->steps),
        .whole = {has_tokens ? totals->tokens : NAN, stats->total.covered_s,
                  complete ? stats->energy_j : NAN},
        .steady =
            measure_span(totals, recording, has_tokens ? totals->steady : (struct count_span){0}),
        .loss = label_number(job_label(totals, "loss")),
        .score = label_number(job_label(totals, "score")),
    };

    warn_of(&job, stats, warnings);
    return job;
}

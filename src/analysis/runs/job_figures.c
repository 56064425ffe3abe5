#include "analysis/runs/job_figures.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/gauge.h"

/* Readings may fall short of a span by this much, as a killed run's end before its events. */
#define MISSING_S 1
#define MISSING_SHARE 0.01

enum { RESOLVED_READINGS = 10 };

static double track_energy_j(const struct track *track, double from_s, double to_s)
{
    struct gauge gauge = gauge_open(track, 0);
    struct metered metered = gauge_read(&gauge, from_s, to_s);
    double span_s = to_s - from_s;
    double allowed_s = MISSING_S + track_interval_s(track) + MISSING_SHARE * span_s;

    return span_s - metered.covered_s < fmin(allowed_s, span_s / 2)
               ? metered.energy_j * span_s / metered.covered_s
               : NAN;
}

/* NAN unless all the job's GPUs have readings for that time. */
static double energy_between_j(const struct progress *progress, const struct recording *recording,
                               double from_s, double to_s)
{
    double energy_j = recording->gpus.count < progress->gpus ? NAN : 0;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        energy_j += track_energy_j(&recording->tracks[gpu], from_s, to_s);
    return energy_j;
}

static struct stretch price_haul(const struct progress *progress, const struct recording *recording,
                                 struct haul haul)
{
    if (!(haul.count > 0 && haul.to_s > haul.from_s))
        return (struct stretch){NAN, NAN, NAN};
    return (struct stretch){haul.count, haul.to_s - haul.from_s,
                            energy_between_j(progress, recording, haul.from_s, haul.to_s)};
}

static bool is_complete(const struct progress *progress, const struct recording *recording)
{
    double from_s = INFINITY, to_s = -INFINITY;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        from_s = lesser(from_s, recording->tracks[gpu].earliest_s);
        to_s = greater(to_s, recording->tracks[gpu].latest_s);
    }
    return !isnan(energy_between_j(progress, recording, from_s, to_s));
}

double label_number(const char *value)
{
    char *rest;
    double number = strtod(value, &rest);

    return *value && !*rest && isfinite(number) ? number : NAN;
}

static void warn_of(const struct job_figures *job, const struct survey *survey,
                    struct warnings *warnings)
{
    const struct progress *progress = job->progress;
    int ranks = progress->local_ranks.count;

    if (progress->tokens > 0 && !progress_owns_tokens(progress))
        warn(warnings, "the job has ranks on other nodes or under another measure, so its tokens "
                       "are left out (if each measure has just its own GPUs and tokens, add "
                       "--label tokens=local)");
    if (progress_has_spare_gpus(progress))
        warn(warnings,
             "%d GPUs are counted for %d rank%s (if the others are not the job's, leave them out "
             "of CUDA_VISIBLE_DEVICES)",
             progress->gpus, ranks, ranks == 1 ? "" : "s");
    if (fmin(job->steps.time_s, job->steady.time_s) < RESOLVED_READINGS * survey->resolution_s)
        warn(warnings,
             "the steps or tokens span only %.2g s, which is near the readings' "
             "resolution, so the energy of each is rough",
             fmin(job->steps.time_s, job->steady.time_s));
}

struct job_figures job_figures_find(const struct progress *progress,
                                    const struct recording *recording, const struct survey *survey,
                                    struct warnings *warnings)
{
    bool has_tokens = progress->tokens > 0 && progress_owns_tokens(progress);
    bool complete = is_complete(progress, recording);
    struct job_figures job = {
        .progress = progress,
        .complete = complete,
        .steps = price_haul(progress, recording, progress->steps),
        .whole = {has_tokens ? progress->tokens : NAN, survey->total.covered_s,
                  complete ? survey->energy_j : NAN},
        .steady = price_haul(progress, recording, has_tokens ? progress->steady : (struct haul){0}),
        .loss = label_number(progress_label(progress, "loss")),
        .score = label_number(progress_label(progress, "score")),
    };

    warn_of(&job, survey, warnings);
    return job;
}

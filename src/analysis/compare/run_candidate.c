#include "analysis/compare/run_candidate.h"

#include <math.h>

#include "analysis/runs/run_files.h"
#include "analysis/runs/run_records.h"
#include "base/file.h"
#include "base/quantity.h"
#include "tables/json_fields.h"

enum { SUMMARY_VERSION = 1 };

/* Takes the rates over the steady part of the job, or failing that over all of it. */
static bool take_rates(struct stretch steady, struct stretch whole, struct description *run,
                       struct warnings *warnings, struct error *error)
{
    if (!(steady.count > 0 && steady.time_s > 0 && steady.energy_j > 0)) {
        steady = whole;
        warn(warnings, "some runs include their start-up, which makes them look dearer (count "
                       "tokens at every step, so that it can be left out)");
    }
    if (!(steady.count > 0))
        return refuse(error, "no tokens were counted (under wattshed measure the Hugging Face "
                             "Trainer counts them by itself; any other job reports them at each "
                             "step through the C or Python API, as in docs/reference/api.md)");
    if (!(steady.time_s > 0 && steady.energy_j > 0))
        return refuse(error, "its energy or its duration is unknown");
    run->tokens_per_s = steady.count / steady.time_s;
    run->power_w = steady.energy_j / steady.time_s;
    return true;
}

static bool take_summary_rates(const json_t *summary, struct description *run,
                               struct warnings *warnings, struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *part = json_object_get(job, "steady");
    bool partial = json_is_false(json_object_get(job, "complete"));
    struct stretch steady = {number_at(part, "tokens"), number_at(part, "time_s"),
                             number_at(part, "energy_j")};
    struct stretch whole = {number_at(job, "tokens"), number_at(summary, "duration_s"),
                            partial ? NAN : number_at(summary, "energy_j")};

    return take_rates(steady, whole, run, warnings, error);
}

static bool read_batch(const char *label, int *batch, struct error *error)
{
    struct error fault;
    double number = 0;

    if (*label && !quantity_parse(label, WHOLE, &number, &fault))
        return refuse(error, "the label batch %s", fault.text);
    *batch = (int)number;
    return true;
}

static bool describe(const json_t *summary, struct description *run, struct warnings *warnings,
                     struct error *error)
{
    const json_t *job = json_object_get(summary, "job"), *labels = json_object_get(job, "labels");
    double gpus = number_at(summary, "gpus");

    if (!(gpus >= 1 && gpus <= INT_MAX))
        return refuse(error, "its " SUMMARY_FILE " lacks a count of GPUs");
    *run = (struct description){
        .name = text_at(labels, "name"),
        .architecture = text_at(labels, "architecture"),
        .precision = text_at(labels, "precision"),
        .gpu = text_at(job, "gpu_model"),
        .gpus = (int)gpus,
        .simulated = run_is_simulated(summary),
        .loss = number_at(job, "loss"),
        .score = number_at(job, "score"),
    };
    return read_batch(text_at(labels, "batch"), &run->batch, error) &&
           take_summary_rates(summary, run, warnings, error);
}

static bool add_summary(const char *folder, const json_t *summary, struct arena *arena,
                        struct candidates *runs, struct warnings *warnings, struct error *error)
{
    struct description run;

    if (!describe(summary, &run, warnings, error)) {
        error_prefix(error, "%s", folder);
        return false;
    }
    run.source = folder;
    return candidates_add(runs, &run, arena, error);
}

static bool read_summary(const char *folder, struct arena *arena, struct candidates *runs,
                         struct warnings *warnings, struct error *error)
{
    json_t *summary = NULL;

    if (!folder_has(folder, SUMMARY_FILE))
        return refuse(error,
                      "%s: has no " SUMMARY_FILE " (name a folder that wattshed measure wrote)",
                      folder);

    bool ok = run_check_version(folder, error) &&
              run_load(folder, SUMMARY_FILE, SUMMARY_VERSION, &summary, error) &&
              add_summary(folder, summary, arena, runs, warnings, error);
    json_decref(summary);
    return ok;
}

static bool describe_job(const struct survey *survey, const struct job_figures *job,
                         struct description *run, struct warnings *warnings, struct error *error)
{
    const struct progress *progress = job->progress;

    *run = (struct description){
        .name = progress_label(progress, "name"),
        .architecture = progress_label(progress, "architecture"),
        .precision = progress_label(progress, "precision"),
        .gpu = progress->gpu,
        .gpus = survey->usages.gpu_count,
        .simulated = survey->simulated,
        .loss = job->loss,
        .score = job->score,
    };
    return read_batch(progress_label(progress, "batch"), &run->batch, error) &&
           take_rates(job->steady, job->whole, run, warnings, error);
}

/* A run that was killed, or is still going, has no summary yet. */
static bool read_records(const char *folder, struct recording *recording, struct arena *arena,
                         struct candidates *runs, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct survey_options options = {.budget_w = NAN, .tariff = {NAN, NAN}};
    struct warnings unsaid = {0};
    struct description run;
    struct survey survey;
    struct job_figures job;

    if (!run_read_power(folder, recording, &unsaid, error) ||
        !run_read_job(folder, recording, &options, &scratch, &survey, &job, &unsaid, error))
        return false;

    bool ok = describe_job(&survey, &job, &run, warnings, error);
    if (!ok)
        error_prefix(error, "%s", folder);
    warn(warnings, "%s did not finish, and counts as far as it got", folder);
    run.source = folder;
    return ok && candidates_add(runs, &run, arena, error);
}

bool run_candidate_read(const char *folder, struct arena *arena, struct candidates *runs,
                        struct warnings *warnings, struct error *error)
{
    struct recording recording = {0};
    bool ok = folder_has(folder, EVENTS_FILE) && !folder_has(folder, SUMMARY_FILE)
                  ? read_records(folder, &recording, arena, runs, warnings, error)
                  : read_summary(folder, arena, runs, warnings, error);

    recording_free(&recording);
    return ok;
}

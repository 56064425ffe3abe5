#include "report/job_report.h"

#include "base/json.h"
#include "policy/energy/forecast.h"

#define ASSUMPTION                                                                              \
    "No clock was changed, so this assumes that a lower one slows the job's passes and cuts "   \
    "their power as it does GPT-3's on an A100, that a waiting GPU draws a fifth as much as a " \
    "working one, and that a change takes 10 ms."

static double each_j(struct stretch stretch)
{
    return stretch.energy_j / stretch.count;
}

static void add_figures(struct document *document, const struct job_figures *job, const char *basis)
{
    if (job->steps.count > 0)
        document_figure(document, "Energy a step", phrase_of(each_j(job->steps), "J"), basis);
    if (job->whole.count > 0)
        document_figure(document, "Energy a token", phrase_of(each_j(job_tokens(job)), "J"), basis);
    if (job->progress->has_forecast)
        document_figure(document, "Could be saved",
                        phrase_format("about %.0f%%", 100 * job->progress->saving), "predicted");
}

static void add_job(struct document *document, const struct job_figures *job, const char *basis)
{
    const struct progress *progress = job->progress;
    struct stretch tokens = job_tokens(job);

    if (*progress->gpu || job->steps.count > 0 || job->whole.count > 0 || progress->label_count)
        document_heading(document, "The job (%s)", basis);
    if (*progress->gpu)
        document_fact(document, "GPU", "%s%s", progress->gpu,
                      progress_is_partial(progress) ? "; this node's part of a larger job" : "");
    if (job->steps.count > 0)
        document_fact(document, "steps", "%.0f, at %s and %s each", job->steps.count,
                      phrase_of(each_j(job->steps), "J").text,
                      phrase_of_time(job->steps.time_s / job->steps.count).text);
    if (job->whole.count > 0)
        document_fact(document, "tokens", "%.0f, at %s each and %s a second, %s", job->whole.count,
                      phrase_of(each_j(tokens), "J").text,
                      phrase_of_number(tokens.count / tokens.time_s).text,
                      job->steady.count > 0 ? "from the first count to the last"
                                            : "start-up included");
    for (const struct label *label = progress->labels;
         label < progress->labels + progress->label_count; label++)
        if (*label->value)
            document_fact(document, "label", "%s=%s", label->key, label->value);
    if (progress->has_forecast)
        document_notice(
            document,
            "wattshed run is predicted to save about %.0f%% of each step's energy, within a "
            "slowdown of %g%%. " ASSUMPTION,
            100 * progress->saving, 100 * FORECAST_SLOWDOWN);
}

void describe_measurement(struct document *document, const struct measurement *measurement)
{
    const struct job_figures *job = &measurement->job;
    struct survey survey = measurement->survey;

    for (int i = 0; measurement->held_to_budget && i < survey.options.window_count; i++)
        survey.windows[i].over_budget = NAN;
    document->title = job->progress ? "A job's energy" : "GPU power";
    describe_survey_summary(document, &survey);
    if (job->progress)
        add_figures(document, job, survey_basis(&survey));
    describe_survey_facts(document, &survey);
    if (job->progress)
        add_job(document, job, survey_basis(&survey));
    describe_survey_details(document, &survey);
}

static json_t *json_of_labels(const struct progress *progress)
{
    json_t *labels = json_object();

    for (const struct label *label = progress->labels;
         label < progress->labels + progress->label_count; label++)
        if (*label->value)
            json_object_set_new(labels, label->key, json_string(label->value));
    return labels;
}

static json_t *json_of_steady(struct stretch steady)
{
    if (!(steady.count > 0))
        return json_null();
    return json_pack("{sf sf so}", "tokens", steady.count, "time_s", steady.time_s, "energy_j",
                     number_or_null(steady.energy_j));
}

static json_t *json_of_forecast(const struct progress *progress)
{
    if (!progress->has_forecast)
        return json_null();
    return json_pack("{ss sf sf ss}", "basis", "predicted", "saving", progress->saving,
                     "allowed_slowdown", FORECAST_SLOWDOWN, "assumption", ASSUMPTION);
}

static json_t *json_of_job(const struct job_figures *job)
{
    const struct progress *progress = job->progress;

    return json_pack("{so? sb sb so so so so so so so so so so}",                         //
                     "gpu_model", *progress->gpu ? json_string(progress->gpu) : NULL,     //
                     "complete", job->complete,                                           //
                     "other_nodes", progress_is_partial(progress),                        //
                     "steps", count_or_null((long)progress->steps.count),                 //
                     "step_time_s", number_or_null(job->steps.time_s / job->steps.count), //
                     "step_energy_j", number_or_null(each_j(job->steps)),                 //
                     "tokens", number_or_null(job->whole.count),                          //
                     "tokens_per_j", number_or_null(1 / each_j(job_tokens(job))),         //
                     "steady", json_of_steady(job->steady),                               //
                     "loss", number_or_null(job->loss),                                   //
                     "score", number_or_null(job->score),                                 //
                     "labels", json_of_labels(progress),                                  //
                     "predicted", json_of_forecast(progress));
}

json_t *json_of_measurement(const struct measurement *measurement)
{
    json_t *result = json_of_survey(&measurement->survey);

    if ((!measurement->job.progress ||
         json_object_set_new(result, "job", json_of_job(&measurement->job)) == 0) &&
        (!measurement->budget_result ||
         json_object_set_new(result, "budget", json_of_budget_result(measurement->budget_result)) ==
             0) &&
        (!measurement->swept ||
         json_object_set_new(result, "sweep", json_of_sweep(*measurement->swept)) == 0))
        return result;
    json_decref(result);
    return NULL;
}

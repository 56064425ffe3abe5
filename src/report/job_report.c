#include "report/job_report.h"

#include "base/json.h"
#include "policy/energy/forecast.h"

#define ASSUMPTION                                                                              \
    "No clock was changed, so this assumes that a lower one slows the job's passes and cuts "   \
    "their power as it does GPT-3's on an A100, that a waiting GPU draws a fifth as much as a " \
    "working one, and that a change takes 10 ms."

static double each_j(struct work_span work_span)
{
    return work_span.energy_j / work_span.count;
}

static void add_figures(struct document *document, const struct job_figures *job, const char *basis)
{
    if (job->steps.count > 0)
        document_figure(document, "Energy a step", phrase_of(each_j(job->steps), "J"), basis);
    if (job->whole.count > 0)
        document_figure(document, "Energy a token", phrase_of(each_j(job_tokens(job)), "J"), basis);
    if (job->event_totals->has_forecast)
        document_figure(document, "Could be saved",
                        phrase_format("about %.0f%%", 100 * job->event_totals->saving),
                        "predicted");
}

static void add_job(struct document *document, const struct job_figures *job, const char *basis)
{
    const struct event_totals *event_totals = job->event_totals;
    struct work_span tokens = job_tokens(job);

    if (*event_totals->gpu || job->steps.count > 0 || job->whole.count > 0 ||
        event_totals->label_count)
        document_heading(document, "The job (%s)", basis);
    if (*event_totals->gpu)
        document_fact(document, "GPU", "%s%s", event_totals->gpu,
                      job_is_partial(event_totals) ? "; this node's part of a larger job" : "");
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
    for (const struct label *label = event_totals->labels;
         label < event_totals->labels + event_totals->label_count; label++)
        if (*label->value)
            document_fact(document, "label", "%s=%s", label->key, label->value);
    if (event_totals->has_forecast)
        document_notice(
            document,
            "wattshed run is predicted to save about %.0f%% of each step's energy, within a "
            "slowdown of %g%%. " ASSUMPTION,
            100 * event_totals->saving, 100 * FORECAST_SLOWDOWN);
}

void describe_measurement(struct document *document, const struct measurement *measurement)
{
    const struct job_figures *job = &measurement->job;
    struct power_stats power_stats = measurement->power_stats;

    for (int i = 0; measurement->held_to_budget && i < power_stats.options.window_count; i++)
        power_stats.windows[i].over_budget = NAN;
    document->title = job->event_totals ? "A job's energy" : "GPU power";
    describe_survey_summary(document, &power_stats);
    if (job->event_totals)
        add_figures(document, job, power_stats_basis(&power_stats));
    describe_survey_facts(document, &power_stats);
    if (job->event_totals)
        add_job(document, job, power_stats_basis(&power_stats));
    describe_survey_details(document, &power_stats);
}

static json_t *json_of_labels(const struct event_totals *event_totals)
{
    json_t *labels = json_object();

    for (const struct label *label = event_totals->labels;
         label < event_totals->labels + event_totals->label_count; label++)
        if (*label->value)
            json_object_set_new(labels, label->key, json_string(label->value));
    return labels;
}

static json_t *json_of_steady(struct work_span steady)
{
    if (!(steady.count > 0))
        return json_null();
    return json_pack("{sf sf so}", "tokens", steady.count, "time_s", steady.time_s, "energy_j",
                     number_or_null(steady.energy_j));
}

static json_t *json_of_forecast(const struct event_totals *event_totals)
{
    if (!event_totals->has_forecast)
        return json_null();
    return json_pack("{ss sf sf ss}", "basis", "predicted", "saving", event_totals->saving,
                     "allowed_slowdown", FORECAST_SLOWDOWN, "assumption", ASSUMPTION);
}

static json_t *json_of_job(const struct job_figures *job)
{
    const struct event_totals *event_totals = job->event_totals;

    return json_pack("{so? sb sb so so so so so so so so so so}",                             //
                     "gpu_model", *event_totals->gpu ? json_string(event_totals->gpu) : NULL, //
                     "complete", job->complete,                                               //
                     "other_nodes", job_is_partial(event_totals),                             //
                     "steps", count_or_null((long)event_totals->steps.count),                 //
                     "step_time_s", number_or_null(job->steps.time_s / job->steps.count),     //
                     "step_energy_j", number_or_null(each_j(job->steps)),                     //
                     "tokens", number_or_null(job->whole.count),                              //
                     "tokens_per_j", number_or_null(1 / each_j(job_tokens(job))),             //
                     "steady", json_of_steady(job->steady),                                   //
                     "loss", number_or_null(job->loss),                                       //
                     "score", number_or_null(job->score),                                     //
                     "labels", json_of_labels(event_totals),                                  //
                     "predicted", json_of_forecast(event_totals));
}

json_t *json_of_measurement(const struct measurement *measurement)
{
    json_t *result = json_of_survey(&measurement->power_stats);

    if ((!measurement->job.event_totals ||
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

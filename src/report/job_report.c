#include "report/job_report.h"

#include "base/file.h"
#include "base/json.h"
#include "base/phrase.h"
#include "base/text.h"
#include "policy/energy/forecast.h"
#include "report/page.h"

#define ASSUMPTION                                                                              \
    "No clock was changed, so this assumes that a lower one slows the job's passes and cuts "   \
    "their power as it does GPT-3's on an A100, that a waiting GPU draws a fifth as much as a " \
    "working one, and that a change takes 10 ms."

enum { FACTS_MAX = 4 + LABELS_MAX };

/* The rows that the text and the page share. */
struct facts {
    int count;
    struct fact {
        const char *name;
        char text[2 * MESSAGE_SIZE];
    } items[FACTS_MAX];
};

static double each_j(struct stretch stretch)
{
    return stretch.energy_j / stretch.count;
}

static struct fact *add_fact(struct facts *facts, const char *name)
{
    facts->items[facts->count] = (struct fact){.name = name};
    return &facts->items[facts->count++];
}

static void add_tokens(const struct job_figures *job, struct facts *facts)
{
    struct stretch tokens = job_tokens(job);
    struct fact *fact = add_fact(facts, "tokens");

    TEXT_APPEND(fact->text, "%.0f, at %s each and %s a second, %s", job->whole.count,
                phrase_of(each_j(tokens), "J").text,
                phrase_of_number(tokens.count / tokens.time_s).text,
                job->steady.count > 0 ? "from the first count to the last" : "start-up included");
}

static void list_facts(const struct job_figures *job, struct facts *facts)
{
    const struct progress *progress = job->progress;
    struct fact *fact;

    facts->count = 0;
    if (*progress->gpu) {
        fact = add_fact(facts, "GPU");
        TEXT_APPEND(fact->text, "%s%s", progress->gpu,
                    progress_is_partial(progress) ? "; this node's part of a larger job" : "");
    }
    if (job->steps.count > 0) {
        fact = add_fact(facts, "steps");
        TEXT_APPEND(fact->text, "%.0f, at %s and %s each", job->steps.count,
                    phrase_of(each_j(job->steps), "J").text,
                    phrase_of_time(job->steps.time_s / job->steps.count).text);
    }
    if (job->whole.count > 0)
        add_tokens(job, facts);
    for (const struct label *label = progress->labels;
         label < progress->labels + progress->label_count; label++) {
        if (!*label->value)
            continue;
        fact = add_fact(facts, "label");
        TEXT_APPEND(fact->text, "%s=%s", label->key, label->value);
    }
}

static struct sentence say_forecast(const struct progress *progress)
{
    struct sentence forecast;

    text_format(forecast.text, sizeof forecast.text,
                "wattshed run is predicted to save about %.0f%% of each step's energy, within a "
                "slowdown of %g%%. " ASSUMPTION,
                100 * progress->saving, 100 * FORECAST_SLOWDOWN);
    return forecast;
}

/* A job that was held has its own verdict on the budget, from its readings as they came. */
static struct survey without_second_verdict(const struct measurement *measurement)
{
    struct survey survey = measurement->survey;

    if (measurement->budget_result)
        for (int i = 0; i < survey.options.window_count; i++)
            survey.windows[i].over_budget = NAN;
    return survey;
}

static void print_figures(FILE *out, const struct measurement *measurement)
{
    const struct progress *progress = measurement->job.progress;
    struct survey survey = without_second_verdict(measurement);
    struct facts facts;

    text_print_survey(out, &survey);
    if (!progress)
        return;
    list_facts(&measurement->job, &facts);
    if (facts.count)
        fprintf(out, "\nThe job (%s)\n", survey_basis(&measurement->survey));
    for (int i = 0; i < facts.count; i++)
        fprintf(out, "  %-12s%s\n", facts.items[i].name, facts.items[i].text);
    if (progress->has_forecast)
        fprintf(out, "\n%s\n", say_forecast(progress).text);
}

void text_print_measurement(FILE *out, const struct measurement *measurement)
{
    print_figures(out, measurement);
    if (measurement->budget_result || measurement->swept)
        fputc('\n', out);
    if (measurement->budget_result)
        text_print_budget_result(out, measurement->budget_result,
                                 survey_basis(&measurement->survey));
    if (measurement->swept)
        text_print_sweep(out, *measurement->swept);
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

static void page_job_tiles(FILE *out, const struct job_figures *job, const char *basis)
{
    char saving[32];

    if (job->steps.count > 0)
        page_tile(out, "Energy a step", phrase_of(each_j(job->steps), "J").text, basis);
    if (job->whole.count > 0)
        page_tile(out, "Energy a token", phrase_of(each_j(job_tokens(job)), "J").text, basis);
    text_format(saving, sizeof saving, "about %.0f%%", 100 * job->progress->saving);
    if (job->progress->has_forecast)
        page_tile(out, "Could be saved", saving, "predicted");
}

static void page_job(FILE *out, const struct job_figures *job)
{
    struct facts facts;

    if (job->progress->has_forecast)
        page_notice(out, say_forecast(job->progress).text);
    list_facts(job, &facts);
    if (facts.count == 0)
        return;
    fputs("<h2>The job</h2>\n<ul>\n", out);
    for (int i = 0; i < facts.count; i++) {
        fprintf(out, "<li><b>%s</b> ", facts.items[i].name);
        page_text(out, facts.items[i].text);
        fputs("</li>\n", out);
    }
    fputs("</ul>\n", out);
}

bool html_write_measurement(const char *path, const struct measurement *measurement,
                            char *const *words, const struct warnings *warnings,
                            struct error *error)
{
    const struct survey shown = without_second_verdict(measurement), *survey = &shown;
    bool has_job = measurement->job.progress;
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, has_job ? "A job's energy" : "GPU power");
    page_words(page.file, words);
    if (measurement->budget_result)
        page_budget_result(page.file, measurement->budget_result, survey_basis(survey));
    if (measurement->swept)
        page_sweep(page.file, *measurement->swept);
    page_answer(page.file, say_survey(survey).text);
    fputs("<div class='tiles'>\n", page.file);
    page_survey_tiles(page.file, survey);
    if (has_job)
        page_job_tiles(page.file, &measurement->job, survey_basis(survey));
    fputs("</div>\n", page.file);
    page_warnings(page.file, warnings);
    if (has_job)
        page_job(page.file, &measurement->job);
    page_survey_details(page.file, survey);
    return draft_commit(&page, error);
}

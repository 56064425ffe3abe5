#include "sim/evaluation/evaluation_report.h"

#include <math.h>

#include "base/json.h"
#include "report/sweep_report.h"

#define JOULES_IN_MWH 3.6e9

static const struct {
    const char *key, *name;
} contenders[CONTENDERS] = {
    [UNCONTROLLED] = {"uncontrolled", "Uncontrolled"},
    [SAFE_STATIC] = {"safe_static", "Safe static"},
    [BEST_STATIC] = {"best_static", "Best static"},
    [THRESHOLD_RULE] = {"threshold", "Threshold rule"},
    [HARDWARE_CAP] = {"hardware_cap", "Hardware cap"},
    [TRAINED_POLICY] = {"ppo", "PPO"},
    [DEFAULT_POLICY] = {"default", "Default policy"},
    [WITH_CLOCKS] = {"default_with_clocks", "Default with clocks"},
};

static void add_answer(struct document *document, const struct evaluation *evaluation)
{
    const struct showing *showings = evaluation->showings, *steered = &showings[DEFAULT_POLICY];
    json_t *lever = json_of_swept_lever(evaluation->experiment.lever, &evaluation->swept);

    describe_swept_lever(document, lever);
    json_decref(lever);
    document_append(
        document,
        " The default policy takes violations from %.3g%% to %.3g%% with %+.1f%% tokens, and "
        "with clocks too to %.3g%% with %+.1f%%.",
        100 * showings[UNCONTROLLED].over.mean, 100 * steered->over.mean,
        100 * steered->gain_on_uncontrolled.mean, 100 * showings[WITH_CLOCKS].over.mean,
        100 * showings[WITH_CLOCKS].gain_on_uncontrolled.mean);
    if (steered->dead_seeds)
        document_append(document, " It found the lever dead in %d of the seeds.",
                        steered->dead_seeds);
    document_append(document, " The guard overrode %.0f%% of PPO's choices.",
                    100 * showings[TRAINED_POLICY].overridden.mean);
}

static void add_terms(struct document *document, const struct experiment *experiment)
{
    struct terms terms = experiment->terms;

    document_paragraph(
        document,
        "Simulated: %d seed%s of %s, with 95%% intervals. The budget is %g W over %s, and "
        "%g%% of readings may exceed it.",
        experiment->seeds, plural(experiment->seeds), phrase_of_time(experiment->duration_s).text,
        terms.budget_w, phrase_of_time(greater(terms.window_s, GRPO_READING_S)).text,
        100 * terms.violations);
}

static void start_row(struct document *document, const char *column, enum contender who,
                      const struct showing *showing)
{
    document_row(document);
    document_name(document, column, contenders[who].name);
    if (!isnan(showing->setting))
        document_append(document, " (%g%s)", showing->setting, who == HARDWARE_CAP ? " W" : "");
}

static void add_mean(struct document *document, const char *column, const struct tally *tally,
                     double scale, int decimals)
{
    document_value(document, column, phrase_of_estimate(estimate_mean(tally), scale, decimals));
}

static void add_tokens(struct document *document, const struct evaluation *evaluation)
{
    const char *title = "Tokens (thousands)";
    struct chart *chart = document_chart(document, .label = title, .x.title = title);

    document_table(document, 0);
    for (enum contender who = 0; who < CONTENDERS; who++) {
        const struct showing *showing = &evaluation->showings[who];

        chart_add_bar(chart, contenders[who].name, showing->tokens.mean / 1e3);
        start_row(document, "Tokens", who, showing);
        add_mean(document, "Thousands", &showing->tokens, 1e-3, 1);
        add_mean(document, "On uncontrolled, %", &showing->gain_on_uncontrolled, 100, 1);
        add_mean(document, "On safe static, %", &showing->gain_on_safe, 100, 1);
        add_mean(document, "Millions a MWh", &showing->tokens_per_j, JOULES_IN_MWH / 1e6, 0);
    }
}

static void add_violations(struct document *document, const struct evaluation *evaluation)
{
    const struct experiment *experiment = &evaluation->experiment;
    const char *title = "Readings over budget (%)";
    struct chart *chart = document_chart(document, .label = title, .x.title = title);

    document_table(document, 0);
    for (enum contender who = 0; who < CONTENDERS; who++) {
        const struct showing *showing = &evaluation->showings[who];

        chart_add_bar(chart, contenders[who].name, 100 * showing->over.mean);
        start_row(document, "Violations, %", who, showing);
        add_mean(document, "As judged", &showing->over, 100, 3);
        document_cell(document, "Worst seed", "%.3f", 100 * showing->worst_over);
        for (int w = 0; w < experiment->window_count; w++)
            add_mean(document,
                     phrase_format("Over %s", phrase_of_time(experiment->windows_s[w]).text).text,
                     &showing->over_window[w], 100, 3);
    }
}

static void add_power(struct document *document, const struct evaluation *evaluation,
                      enum contender who)
{
    const struct showing *showing = &evaluation->showings[who];
    long first = showing->readings > SHOWN_READINGS ? showing->readings - SHOWN_READINGS : 0;

    document_subsection(document, "%s: power at the end of the first seed", contenders[who].name);

    struct chart *chart =
        document_chart(document, .label = "Power against time",
                       .x = {.title = "Time (min)", .scale = AXIS_FITTED}, .y.title = "Power (W)",
                       .y.limit_name = "Budget", .y.limit = evaluation->experiment.terms.budget_w);
    for (long i = first; i < showing->readings; i++)
        chart_add_xy(chart, (double)i * GRPO_READING_S / 60, showing->shown_w[i % SHOWN_READINGS]);
}

void describe_evaluations(struct document *document, const struct evaluation *evaluations,
                          int count)
{
    document->title = "Holding a power budget on a simulated GRPO job";
    for (const struct evaluation *at = evaluations; at < evaluations + count; at++) {
        document_heading(document, "The %s job, steered by %s", at->experiment.job->name,
                         lever_name(at->experiment.lever));
        add_answer(document, at);
        add_terms(document, &at->experiment);
        add_tokens(document, at);
        add_violations(document, at);
        add_power(document, at, UNCONTROLLED);
        add_power(document, at, DEFAULT_POLICY);
    }
}

static json_t *json_of_showing(const struct evaluation *evaluation, enum contender who)
{
    const struct showing *showing = &evaluation->showings[who];
    json_t *windows = json_array();

    for (int w = 0; w < evaluation->experiment.window_count; w++)
        windows = json_append(windows,
                              json_pack("{sf so}", "window_s", evaluation->experiment.windows_s[w],
                                        "over_budget", json_of_tally(&showing->over_window[w])));
    return json_pack("{ss so so so so so so sf so so si}",                                  //
                     "name", contenders[who].key,                                           //
                     "setting", number_or_null(showing->setting),                           //
                     "tokens", json_of_tally(&showing->tokens),                             //
                     "gain_on_uncontrolled", json_of_tally(&showing->gain_on_uncontrolled), //
                     "gain_on_safe_static", json_of_tally(&showing->gain_on_safe),          //
                     "tokens_per_j", json_of_tally(&showing->tokens_per_j),                 //
                     "over_budget", json_of_tally(&showing->over),                          //
                     "worst_over_budget", showing->worst_over,                              //
                     "windows", windows,                                                    //
                     "overridden_share", number_or_null(tally_mean(&showing->overridden)),  //
                     "dead_lever_seeds", showing->dead_seeds);
}

static json_t *json_of_evaluation(const struct evaluation *evaluation)
{
    const struct experiment *experiment = &evaluation->experiment;
    json_t *showings = json_array();

    for (enum contender who = 0; who < CONTENDERS; who++)
        showings = json_append(showings, json_of_showing(evaluation, who));
    return json_pack("{ss ss sf sf sf sf si so so}",                                      //
                     "job", experiment->job->name,                                        //
                     "lever", lever_name(experiment->lever),                              //
                     "budget_w", experiment->terms.budget_w,                              //
                     "violations", experiment->terms.violations,                          //
                     "window_s", experiment->terms.window_s,                              //
                     "duration_s", experiment->duration_s,                                //
                     "seeds", experiment->seeds,                                          //
                     "sweep", json_of_swept_lever(experiment->lever, &evaluation->swept), //
                     "controllers", showings);
}

json_t *json_of_evaluations(const struct evaluation *evaluations, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++)
        list = json_append(list, json_of_evaluation(&evaluations[i]));
    return json_pack("{si ss so}", "version", RESULT_VERSION, "basis", "simulated", "experiments",
                     list);
}

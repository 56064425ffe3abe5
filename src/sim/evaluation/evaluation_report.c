#include "sim/evaluation/evaluation_report.h"

#include <math.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "report/grid.h"
#include "report/page.h"
#include "report/plot.h"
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

static struct phrase say_title(const struct experiment *experiment)
{
    struct phrase title;

    text_format(title.text, sizeof title.text, "The %s job, steered by %s", experiment->job->name,
                lever_name(experiment->lever));
    return title;
}

static struct sentence say_terms(const struct experiment *experiment)
{
    struct terms terms = experiment->terms;
    struct sentence sentence;

    text_format(sentence.text, sizeof sentence.text,
                "Simulated: %d seed%s of %s, with 95%% intervals. The budget is %g W over %s, and "
                "%g%% of readings may exceed it.",
                experiment->seeds, experiment->seeds == 1 ? "" : "s",
                phrase_of_time(experiment->duration_s).text, terms.budget_w,
                phrase_of_time(greater(terms.window_s, GRPO_READING_S)).text,
                100 * terms.violations);
    return sentence;
}

static struct sentence say_finding(const struct evaluation *evaluation)
{
    const struct showing *showings = evaluation->showings, *steered = &showings[DEFAULT_POLICY];
    struct sentence finding = say_authority(evaluation->experiment.lever, &evaluation->swept);

    TEXT_APPEND(
        finding.text,
        " The default policy takes violations from %.3g%% to %.3g%% with %+.1f%% tokens, and "
        "with clocks too to %.3g%% with %+.1f%%.",
        100 * showings[UNCONTROLLED].over.mean, 100 * steered->over.mean,
        100 * steered->gain_on_uncontrolled.mean, 100 * showings[WITH_CLOCKS].over.mean,
        100 * showings[WITH_CLOCKS].gain_on_uncontrolled.mean);
    if (steered->dead_seeds)
        TEXT_APPEND(finding.text, " It found the lever dead in %d of the seeds.",
                    steered->dead_seeds);
    TEXT_APPEND(finding.text, " The guard overrode %.0f%% of PPO's choices.",
                100 * showings[TRAINED_POLICY].overridden.mean);
    return finding;
}

static void start_row(struct grid *grid, enum contender who, const struct showing *showing)
{
    if (isnan(showing->setting))
        grid_row(grid, "%s", contenders[who].name);
    else
        grid_row(grid, "%s (%g%s)", contenders[who].name, showing->setting,
                 who == HARDWARE_CAP ? " W" : "");
}

static void fill_tokens(struct grid *grid, const struct evaluation *evaluation)
{
    static const char *const headings[] = {"Thousands", "On uncontrolled, %", "On safe static, %",
                                           "Millions a MWh"};

    *grid = (struct grid){0};
    grid_row(grid, "Tokens");
    for (int i = 0; i < COUNT_OF(headings); i++)
        grid_cell(grid, "%s", headings[i]);
    for (enum contender who = 0; who < CONTENDERS; who++) {
        const struct showing *showing = &evaluation->showings[who];
        start_row(grid, who, showing);
        grid_cell(grid, "%s", phrase_of_tally(&showing->tokens, 1e-3, 1).text);
        grid_cell(grid, "%s", phrase_of_tally(&showing->gain_on_uncontrolled, 100, 1).text);
        grid_cell(grid, "%s", phrase_of_tally(&showing->gain_on_safe, 100, 1).text);
        grid_cell(grid, "%s", phrase_of_tally(&showing->tokens_per_j, JOULES_IN_MWH / 1e6, 0).text);
    }
}

static void fill_violations(struct grid *grid, const struct evaluation *evaluation)
{
    const struct experiment *experiment = &evaluation->experiment;

    *grid = (struct grid){0};
    grid_row(grid, "Violations, %%");
    grid_cell(grid, "As judged");
    grid_cell(grid, "Worst seed");
    for (int w = 0; w < experiment->window_count; w++)
        grid_cell(grid, "Over %s", phrase_of_time(experiment->windows_s[w]).text);
    for (enum contender who = 0; who < CONTENDERS; who++) {
        const struct showing *showing = &evaluation->showings[who];
        start_row(grid, who, showing);
        grid_cell(grid, "%s", phrase_of_tally(&showing->over, 100, 3).text);
        grid_cell(grid, "%.3f", 100 * showing->worst_over);
        for (int w = 0; w < experiment->window_count; w++)
            grid_cell(grid, "%s", phrase_of_tally(&showing->over_window[w], 100, 3).text);
    }
}

void text_print_evaluations(FILE *out, const struct evaluation *evaluations, int count)
{
    struct grid grid;

    for (const struct evaluation *at = evaluations; at < evaluations + count; at++) {
        fprintf(out, "%s%s\n%s\n%s\n\n", at == evaluations ? "" : "\n",
                say_title(&at->experiment).text, say_terms(&at->experiment).text,
                say_finding(at).text);
        fill_tokens(&grid, at);
        grid_print(out, &grid);
        fputc('\n', out);
        fill_violations(&grid, at);
        grid_print(out, &grid);
    }
}

static void page_bars(FILE *out, const struct evaluation *evaluation, bool of_tokens)
{
    const char *title = of_tokens ? "Tokens (thousands)" : "Readings over budget (%)";
    const char *names[CONTENDERS];
    double values[CONTENDERS];

    for (enum contender who = 0; who < CONTENDERS; who++) {
        const struct showing *showing = &evaluation->showings[who];
        names[who] = contenders[who].name;
        values[who] = of_tokens ? showing->tokens.mean / 1e3 : 100 * showing->over.mean;
    }
    plot_bars(out, (struct bars){title, title, CONTENDERS, 1, names, NULL, values});
}

static void page_power(FILE *out, const struct evaluation *evaluation, enum contender who)
{
    const struct showing *showing = &evaluation->showings[who];
    double minutes[SHOWN_READINGS], power_w[SHOWN_READINGS];
    struct plot_line line = {(int)lesser((double)showing->readings, SHOWN_READINGS), minutes,
                             power_w, NULL, NULL};

    for (int i = 0; i < line.count; i++) {
        long reading = showing->readings - line.count + i;
        minutes[i] = (double)reading * GRPO_READING_S / 60;
        power_w[i] = showing->shown_w[reading % SHOWN_READINGS];
    }
    fprintf(out, "<h3>%s: power at the end of the first seed</h3>\n", contenders[who].name);
    plot_line(out,
              (struct plot){.label = "Power against time",
                            .x_title = "Time (min)",
                            .y_title = "Power (W)",
                            .limit_name = "Budget",
                            .limit = evaluation->experiment.terms.budget_w},
              &line);
}

bool html_write_evaluations(const char *path, const struct evaluation *evaluations, int count,
                            const struct warnings *warnings, struct error *error)
{
    struct draft page;
    struct grid grid;

    if (!draft_open(&page, path, error))
        return false;
    FILE *out = page.file;
    page_open(out, "Holding a power budget on a simulated GRPO job");
    page_warnings(out, warnings);
    for (const struct evaluation *at = evaluations; at < evaluations + count; at++) {
        fprintf(out, "<h2>%s</h2>\n", say_title(&at->experiment).text);
        page_answer(out, say_finding(at).text);
        fprintf(out, "<p>%s</p>\n", say_terms(&at->experiment).text);
        fill_tokens(&grid, at);
        grid_print_html(out, &grid);
        page_bars(out, at, true);
        fill_violations(&grid, at);
        grid_print_html(out, &grid);
        page_bars(out, at, false);
        page_power(out, at, UNCONTROLLED);
        page_power(out, at, DEFAULT_POLICY);
    }
    return draft_commit(&page, error);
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

#include <math.h>

#include "base/phrase.h"
#include "base/text.h"
#include "report/survey_report.h"

enum { LISTED_MAX = 16 };

bool survey_judges_budget(const struct survey *survey)
{
    for (int i = 0; i < survey->options.window_count; i++)
        if (!isnan(survey->windows[i].over_budget))
            return true;
    return false;
}

static void add_verdict(const struct survey *survey, struct sentence *answer)
{
    const struct rolling *worst = NULL, *kept = NULL;

    for (int i = 0; i < survey->options.window_count; i++) {
        const struct rolling *window = &survey->windows[i];
        if (window->over_budget > 0 && (!worst || window->over_budget > worst->over_budget))
            worst = window;
        if (window->over_budget == 0 && (!kept || window->window_s < kept->window_s))
            kept = window;
    }
    if (!worst && !kept)
        return;
    TEXT_APPEND(answer->text, " The budget of %s was ",
                phrase_of(survey->options.budget_w, "W").text);
    if (worst)
        TEXT_APPEND(answer->text, "exceeded in %s of %s windows",
                    phrase_of_percent(worst->over_budget).text,
                    phrase_of_time(worst->window_s).text);
    if (kept)
        TEXT_APPEND(answer->text, "%s in every %s window", worst ? ", and kept" : "kept",
                    phrase_of_time(kept->window_s).text);
    TEXT_APPEND(answer->text, ".");
}

struct sentence say_survey(const struct survey *survey)
{
    struct sentence answer;
    int gpus = survey->usages.gpu_count;

    text_format(answer.text, sizeof answer.text,
                "%d GPU%s used %s in %s, at a mean of %s and a peak of %s.", gpus,
                gpus == 1 ? "" : "s", phrase_of_energy(survey->energy_j).text,
                phrase_of_time(survey->total.covered_s).text, phrase_of(survey->mean_w, "W").text,
                phrase_of(survey->peak_w, "W").text);
    add_verdict(survey, &answer);
    return answer;
}

static void print_levels(FILE *out, const struct survey *survey)
{
    const double *levels_w = survey->percentiles_w;
    struct tariff tariff = survey->options.tariff;

    fprintf(out, "  %-12s%s; readings every %s%s\n", "basis", survey_basis(survey),
            phrase_of_time(survey->usages.interval_s).text,
            survey->usages.counted ? "; energy from the GPUs' counters"
                                   : "; energy integrated from power");
    fprintf(out, "  %-12s5%% under %s, median %s, 95%% under %s, 99%% under %s\n", "power",
            phrase_of(levels_w[P5], "W").text, phrase_of(levels_w[MEDIAN], "W").text,
            phrase_of(levels_w[P95], "W").text, phrase_of(levels_w[P99], "W").text);
    if (!isnan(tariff.price))
        fprintf(out, "  %-12s%s, at %g a kWh\n", "cost",
                phrase_of_number(tariff_cost(tariff, survey->energy_j)).text, tariff.price);
    if (!isnan(tariff.carbon_g))
        fprintf(out, "  %-12s%s kg of CO2, at %g g a kWh\n", "emissions",
                phrase_of_number(tariff_carbon_g(tariff, survey->energy_j) / 1e3).text,
                tariff.carbon_g);
    if (!isnan(survey->imbalance))
        fprintf(out, "  %-12s%s, from the GPU that drew least to the one that drew most\n",
                "imbalance", phrase_of_percent(survey->imbalance).text);
}

static void print_windows(FILE *out, const struct survey *survey)
{
    bool budgeted = survey_judges_budget(survey);

    fprintf(out, "\n%-14s%12s%s\n", "Window", "Peak", budgeted ? "   Over budget" : "");
    for (int i = 0; i < survey->options.window_count; i++) {
        const struct rolling *window = &survey->windows[i];

        fprintf(out, "  %-12s", phrase_of_time(window->window_s).text);
        if (isnan(window->peak_w)) {
            fputs("longer than the log\n", out);
            continue;
        }
        fprintf(out, "%12s", phrase_of(window->peak_w, "W").text);
        if (budgeted)
            fprintf(out, "%14s", phrase_of_percent(window->over_budget).text);
        fputs(survey_resolves(survey, window->window_s) ? "\n" : "   below resolution\n", out);
    }
}

static void print_changes(FILE *out, const struct survey *survey)
{
    const struct spectrum *spectrum = &survey->spectrum;

    if (survey->ramp_count)
        fprintf(out, "\n%-14s%12s%14s\n", "Steepest ramp", "Up", "Down");
    for (const struct ramp *ramp = survey->ramps; ramp < survey->ramps + survey->ramp_count; ramp++)
        fprintf(out, "  over %-7s%12s%14s\n", phrase_of_time(ramp->over_s).text,
                phrase_of(ramp->rise_w, "W").text, phrase_of(ramp->fall_w, "W").text);
    if (spectrum->oscillation_count)
        fprintf(out, "\n%-14s%12s%14s\n", "Oscillation", "Period", "Amplitude");
    else if (spectrum->count)
        fputs("\nNo oscillation stands out.\n", out);
    for (int i = 0; i < spectrum->oscillation_count; i++) {
        struct oscillation found = spectrum->oscillations[i];
        char name[32];

        text_format(name, sizeof name, "%.3g Hz", found.frequency_hz);
        fprintf(out, "  %-12s%12s%14s\n", name, phrase_of_time(1 / found.frequency_hz).text,
                phrase_of(found.amplitude_w, "W").text);
    }
}

static void print_usages(FILE *out, const char *title, const struct usage *usages, int count,
                         double energy_j)
{
    bool limits = !isnan(usages->limited);

    fprintf(out, "\n%12s%8s%12s%12s%s   %s\n", "Energy", "Share", "Mean/GPU", "Highest",
            limits ? "   At limit" : "", title);
    for (const struct usage *usage = usages; usage < usages + min_int(count, LISTED_MAX); usage++) {
        fprintf(out, "%12s%8s%12s%12s", phrase_of(usage->energy_j, "J").text,
                phrase_of_percent(usage->energy_j / energy_j).text,
                phrase_of(usage->energy_j / usage->time_s, "W").text,
                phrase_of(usage->max_w, "W").text);
        if (limits)
            fprintf(out, "%11s", phrase_of_percent(usage->limited).text);
        fprintf(out, "   %s\n", *usage->name ? usage->name : "(none)");
    }
    text_print_rest(out, count - LISTED_MAX);
}

void text_print_survey(FILE *out, const struct survey *survey)
{
    const struct usages *usages = &survey->usages;

    fprintf(out, "%s\n", say_survey(survey).text);
    print_levels(out, survey);
    print_windows(out, survey);
    print_changes(out, survey);
    if (usages->phase_count)
        print_usages(out, "Phase", usages->phases, usages->phase_count, survey->energy_j);
    if (usages->gpu_count > 1 || !isnan(usages->gpus->limited))
        print_usages(out, "GPU", usages->gpus, usages->gpu_count, survey->energy_j);
}

#include <math.h>
#include <stdlib.h>

#include "base/phrase.h"
#include "base/text.h"
#include "report/page.h"
#include "report/plot.h"
#include "report/survey_report.h"

enum { COLUMNS = CHART_RIGHT - CHART_LEFT, WINDOW_POINTS = 24, LISTED_MAX = 32, NAME_SHOWN = 80 };

void page_survey_tiles(FILE *out, const struct survey *survey)
{
    const char *basis = survey_basis(survey);
    struct tariff tariff = survey->options.tariff;
    struct phrase carbon = phrase_of_number(tariff_carbon_g(tariff, survey->energy_j) / 1e3);

    page_tile(out, "Energy", phrase_of(survey->energy_j / 3600, "Wh").text, basis);
    page_tile(out, "Mean power", phrase_of(survey->mean_w, "W").text, basis);
    page_tile(out, "Peak power", phrase_of(survey->peak_w, "W").text, basis);
    if (!isnan(tariff.price))
        page_tile(out, "Cost", phrase_of_number(tariff_cost(tariff, survey->energy_j)).text,
                  "at the price given");
    TEXT_APPEND(carbon.text, " kg");
    if (!isnan(tariff.carbon_g))
        page_tile(out, "Emissions of CO\u2082", carbon.text, "at the intensity given");
}

/* One column of pixels each. A column keeps its lowest and highest bin, so no peak is lost. */
struct outline {
    double time[COLUMNS], low_w[COLUMNS], mean_w[COLUMNS], high_w[COLUMNS];
};

static void trace_outline(const struct total *total, double column_s, struct outline *outline)
{
    double bins[COLUMNS] = {0};

    for (int i = 0; i < COLUMNS; i++) {
        outline->low_w[i] = INFINITY;
        outline->mean_w[i] = outline->high_w[i] = 0;
    }
    for (const struct span *span = total->spans; span < total->spans + total->span_count; span++)
        for (long bin = 0; bin < span->bins; bin++) {
            double power_w = span->power_w[bin], at_s = span->at_s + (double)bin * total->bin_s;
            int first = (int)clamp(at_s / column_s, 0, COLUMNS - 1);
            int last = (int)clamp((at_s + total->bin_s) / column_s, 0, COLUMNS - 1);

            for (int i = first; i <= last; i++) {
                outline->low_w[i] = lesser(outline->low_w[i], power_w);
                outline->high_w[i] = greater(outline->high_w[i], power_w);
                outline->mean_w[i] += power_w;
                bins[i]++;
            }
        }
    for (int i = 0; i < COLUMNS; i++)
        outline->mean_w[i] = bins[i] > 0 ? outline->mean_w[i] / bins[i] : NAN;
}

static struct plot power_plot(const struct survey *survey, const char *label, const char *x_title,
                              const char *y_title, struct phrase *limit)
{
    double budget_w = survey->options.budget_w;

    text_format(limit->text, sizeof limit->text, "Budget: %s", phrase_of(budget_w, "W").text);
    return (struct plot){label,   x_title, y_title, false, isnan(budget_w) ? NULL : limit->text,
                         budget_w};
}

static void print_timeline(FILE *out, const struct survey *survey)
{
    const struct total *total = &survey->total;
    const struct span *last = &total->spans[total->span_count - 1];
    double end_s = last->at_s + (double)last->bins * total->bin_s;
    struct time_unit unit = time_unit_for(end_s);
    struct outline outline;
    struct phrase limit;

    trace_outline(total, end_s / COLUMNS, &outline);
    for (int i = 0; i < COLUMNS; i++)
        outline.time[i] = (i + 0.5) * end_s / COLUMNS / unit.seconds;
    fprintf(out,
            "<h2>Power over time</h2>\n<p>All GPUs together, read every %s. The line is the "
            "mean, and the band reaches the lowest and highest moment.",
            phrase_of_time(survey->usages.interval_s).text);
    if (survey->start_s > 0)
        fprintf(out, " It starts at %s, in UTC or the log's own zone.",
                phrase_of_date(survey->start_s).text);
    fputs("</p>\n", out);
    plot_line(
        out, power_plot(survey, "Total power over time", unit.title, "Power (W)", &limit),
        &(struct plot_line){COLUMNS, outline.time, outline.mean_w, outline.low_w, outline.high_w});
    fprintf(out, "<p>Half of the time it was under %s, 95%% under %s and 99%% under %s.</p>\n",
            phrase_of(survey->percentiles_w[MEDIAN], "W").text,
            phrase_of(survey->percentiles_w[P95], "W").text,
            phrase_of(survey->percentiles_w[P99], "W").text);
}

static void print_peak_curve(FILE *out, const struct survey *survey)
{
    double growth =
        pow(survey->total.covered_s / 2 / survey->resolution_s, 1.0 / (WINDOW_POINTS - 1));
    double window_s[WINDOW_POINTS], peak_w[WINDOW_POINTS];
    struct phrase limit;
    struct plot plot = power_plot(survey, "Peak power against the length of the window",
                                  "Window (s)", "Peak power (W)", &limit);

    if (!(growth > 1.05))
        return;
    for (int i = 0; i < WINDOW_POINTS; i++) {
        window_s[i] = survey->resolution_s * pow(growth, i);
        peak_w[i] = total_roll(&survey->total, window_s[i], NAN).peak_w;
    }
    plot.logarithmic_x = true;
    plot_line(out, plot, &(struct plot_line){WINDOW_POINTS, window_s, peak_w, NULL, NULL});
}

static void print_windows(FILE *out, const struct survey *survey)
{
    bool budgeted = survey_judges_budget(survey);

    fprintf(out,
            "<h2>Peaks</h2>\n<p>A limit is judged over some window of time, and the longer "
            "that is, the lower the peak.</p>\n<table>\n<tr><th>Window<th>Peak%s\n",
            budgeted ? "<th>Time over budget" : "");
    for (int i = 0; i < survey->options.window_count; i++) {
        const struct rolling *window = &survey->windows[i];

        fprintf(out, "<tr><th>%s%s<td>%s", phrase_of_time(window->window_s).text,
                survey_resolves(survey, window->window_s) ? "" : " (below resolution)",
                isnan(window->peak_w) ? "longer than the log"
                                      : phrase_of(window->peak_w, "W").text);
        if (budgeted)
            fprintf(out, "<td>%s",
                    isnan(window->peak_w) ? "" : phrase_of_percent(window->over_budget).text);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
    print_peak_curve(out, survey);
}

static void print_ramps(FILE *out, const struct survey *survey)
{
    fputs("<h2>Steepest ramps</h2>\n<table>\n"
          "<tr><th>Over<th>Up<th>Rate<th>At<th>Down<th>Rate<th>At\n",
          out);
    for (const struct ramp *ramp = survey->ramps; ramp < survey->ramps + survey->ramp_count; ramp++)
        fprintf(out, "<tr><th>%s<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s\n",
                phrase_of_time(ramp->over_s).text, phrase_of(ramp->rise_w, "W").text,
                phrase_of(ramp->rise_w / ramp->over_s, "W/s").text,
                phrase_of_time(ramp->rise_at_s).text, phrase_of(ramp->fall_w, "W").text,
                phrase_of(ramp->fall_w / ramp->over_s, "W/s").text,
                phrase_of_time(ramp->fall_at_s).text);
    fputs("</table>\n", out);
}

static void print_spectrum(FILE *out, const struct spectrum *spectrum)
{
    struct plot plot = {"Amplitude of the swings at each frequency",
                        "Frequency (Hz)",
                        "Amplitude (W)",
                        true,
                        NULL,
                        0};

    fprintf(out, "<h2>Oscillations</h2>\n<p>%s</p>\n",
            spectrum->oscillation_count ? "The total swings up and down by each amplitude."
                                        : "None stands out.");
    if (spectrum->oscillation_count) {
        fputs("<table>\n<tr><th>Frequency<th>Period<th>Amplitude\n", out);
        for (int i = 0; i < spectrum->oscillation_count; i++) {
            struct oscillation found = spectrum->oscillations[i];
            fprintf(out, "<tr><th>%.3g Hz<td>%s<td>%s\n", found.frequency_hz,
                    phrase_of_time(1 / found.frequency_hz).text,
                    phrase_of(found.amplitude_w, "W").text);
        }
        fputs("</table>\n", out);
    }
    plot_line(out, plot,
              &(struct plot_line){spectrum->count, spectrum->frequency_hz, spectrum->amplitude_w,
                                  NULL, NULL});
}

static const char *name_of(const struct usage *usage)
{
    return *usage->name ? usage->name : "(none)";
}

static void print_usages(FILE *out, const char *title, const struct usage *const *usages, int count,
                         double energy_j)
{
    bool limits = !isnan(usages[0]->limited);

    fprintf(out, "<table>\n<tr><th>%s<th>Energy<th>Share<th>Mean for a GPU<th>Highest reading%s\n",
            title, limits ? "<th>Time at the power limit" : "");
    for (int i = 0; i < count; i++) {
        const struct usage *usage = usages[i];

        fputs("<tr><td class='name'>", out);
        page_name(out, name_of(usage), NAME_SHOWN);
        fprintf(out, "<td>%s<td>%s<td>%s<td>%s", phrase_of(usage->energy_j, "J").text,
                phrase_of_percent(usage->energy_j / energy_j).text,
                phrase_of(usage->energy_j / usage->time_s, "W").text,
                phrase_of(usage->max_w, "W").text);
        if (limits)
            fprintf(out, "<td>%s", phrase_of_percent(usage->limited).text);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
}

static void print_phases(FILE *out, const struct survey *survey)
{
    int count = min_int(survey->usages.phase_count, LISTED_MAX);
    const struct usage *phases[LISTED_MAX];
    const char *names[LISTED_MAX];
    double energy_kj[LISTED_MAX];

    for (int i = 0; i < count; i++) {
        phases[i] = &survey->usages.phases[i];
        names[i] = name_of(phases[i]);
        energy_kj[i] = phases[i]->energy_j / 1e3;
    }
    fputs("<h2>Energy by phase</h2>\n", out);
    if (count < survey->usages.phase_count)
        fprintf(out, "<p>The %d of %d that used most.</p>\n", count, survey->usages.phase_count);
    plot_bars(out,
              (struct bars){"Energy by phase", "Energy (kJ)", count, 1, names, NULL, energy_kj});
    print_usages(out, "Phase", phases, count, survey->energy_j);
}

static double mean_w_of(const struct usage *usage)
{
    return usage->time_s > 0 ? usage->energy_j / usage->time_s : 0;
}

static int by_mean_power(const void *a, const void *b)
{
    return COMPARE(mean_w_of(*(const struct usage *const *)b),
                   mean_w_of(*(const struct usage *const *)a));
}

/* Of many GPUs, those at both extremes are shown. */
static void print_gpus(FILE *out, const struct survey *survey)
{
    int all = survey->usages.gpu_count, count = min_int(all, LISTED_MAX);
    const struct usage *gpus[RECORDING_GPUS_MAX];
    const char *names[LISTED_MAX];
    double mean_w[LISTED_MAX];

    for (int i = 0; i < all; i++)
        gpus[i] = &survey->usages.gpus[i];
    if (all > count)
        qsort(gpus, (size_t)all, sizeof(struct usage *), by_mean_power);
    for (int i = 0; i < count; i++) {
        gpus[i] = gpus[i < count / 2 ? i : all - count + i];
        names[i] = name_of(gpus[i]);
        mean_w[i] = mean_w_of(gpus[i]);
    }
    fprintf(out, "<h2>Balance between GPUs</h2>\n<p>Their mean powers differ by up to %s.%s</p>\n",
            phrase_of_percent(survey->imbalance).text,
            all > count ? " These drew the most and the least." : "");
    plot_bars(out, (struct bars){"Mean power of each GPU", "Mean power (W)", count, 1, names, NULL,
                                 mean_w});
    print_usages(out, "GPU", gpus, count, survey->energy_j);
}

void page_survey_details(FILE *out, const struct survey *survey)
{
    if (survey->total.span_count)
        print_timeline(out, survey);
    print_windows(out, survey);
    if (survey->ramp_count)
        print_ramps(out, survey);
    if (survey->spectrum.count)
        print_spectrum(out, &survey->spectrum);
    if (survey->usages.phase_count > 0)
        print_phases(out, survey);
    if (survey->usages.gpu_count > 1)
        print_gpus(out, survey);
}

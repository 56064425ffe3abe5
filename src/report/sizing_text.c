#include "report/sizing_report.h"

#include "base/text.h"

#define DAY_S 86400.0
#define YEAR_S (365.25 * DAY_S)

enum { DELAYS_SHOWN = 16, TRACES_SHOWN = 20 };

const char *const arrangement_names[ARRANGEMENTS] = {
    [SYNCHRONOUS] = "One synchronous job",   [ALIGNED] = "Aligned",
    [AT_RANDOM] = "Started at random",       [STAGGERED] = "Staggered",
    [CONTROLLED] = "Staggered with control",
};

static struct phrase with_share(const struct sizing *sizing, double power_w)
{
    struct phrase phrase = phrase_of(power_w, "W");

    TEXT_APPEND(phrase.text, " (%.1f%%)", 100 * power_w / sizing->nameplate_w);
    return phrase;
}

/* The currency is that of the user's own figures, and is never named. */
static struct phrase money(double amount)
{
    int thousands = fabs(amount) >= 1e6 ? 2 : fabs(amount) >= 1e4;
    struct phrase phrase = phrase_of_number(amount / pow(1000, thousands));

    TEXT_APPEND(phrase.text, "%s", (const char *[]){"", " thousand", " million"}[thousands]);
    return phrase;
}

struct sentence say_worst_cases(const struct sizing *sizing)
{
    double synchronous_w = sizing->scenarios[SYNCHRONOUS].capacity_w;
    struct sentence sentence;

    text_format(sentence.text, sizeof sentence.text,
                "These %.0f GPUs are rated %s. Over %s, their jobs peak at %s when aligned, and "
                "one synchronous job filling the site would draw %s.",
                sizing->gpus, phrase_of(sizing->nameplate_w, "W").text,
                phrase_of_time(sizing->terms.windows_s[0]).text,
                with_share(sizing, sizing->scenarios[ALIGNED].capacity_w).text,
                with_share(sizing, synchronous_w).text);
    if (synchronous_w < BUSY_SHARE * sizing->nameplate_w)
        TEXT_APPEND(sentence.text, " A busier job than any traced can draw %s.",
                    with_share(sizing, BUSY_SHARE * sizing->nameplate_w).text);
    return sentence;
}

struct sentence say_capacity(const struct sizing *sizing)
{
    struct sentence sentence;

    text_format(
        sentence.text, sizeof sentence.text,
        "Started at random, they need %s for a risk of %g%% that any one window is above "
        "it (%s a day)%s. The peaks of %d such starts, each over %s, ran from %s to %s. With every "
        "job at its own peak at once they would draw %s.",
        with_share(sizing, sizing->scenarios[AT_RANDOM].capacity_w).text, 100 * sizing->terms.risk,
        phrase_of_time(sizing->terms.risk * DAY_S).text,
        sizing_is_supported(sizing) ? "" : ", if they do nothing that their traces miss",
        sizing->starts, phrase_of_time(sizing->terms.horizon_s).text,
        phrase_of(sizing_random_peak_w(sizing, 0), "W").text,
        phrase_of(sizing_random_peak_w(sizing, 1), "W").text,
        with_share(sizing, sizing->coincident_w).text);
    return sentence;
}

struct sentence say_savings(const struct sizing *sizing)
{
    const struct scenario *random = &sizing->scenarios[AT_RANDOM];
    struct sentence sentence = {"Savings are withheld, since the traces are too short for "};

    if (!sizing_is_supported(sizing)) {
        if (sizing->least_risk > RISK_MAX)
            TEXT_APPEND(sentence.text, "any risk worth taking.");
        else
            TEXT_APPEND(sentence.text, "any risk below %.2g%%.", 100 * sizing->least_risk);
        return sentence;
    }
    text_format(sentence.text, sizeof sentence.text,
                "At %s a MW, building for that rather than the rating avoids %s of capital.",
                money(sizing->terms.capital_per_mw).text, money(random->capital).text);
    if (!isnan(sizing->terms.budget_w))
        TEXT_APPEND(sentence.text,
                    " A budget of %s holds %.0f GPUs of this mix, which is %.0f %s than now; by "
                    "their rating it holds %.0f.",
                    phrase_of(sizing->terms.budget_w, "W").text, random->gpus,
                    fabs(random->gpus - sizing->gpus),
                    random->gpus < sizing->gpus ? "fewer" : "more",
                    sizing_gpus_at_nameplate(sizing));
    return sentence;
}

struct sentence say_staggering(const struct sizing *sizing)
{
    struct sentence sentence;

    text_format(
        sentence.text, sizeof sentence.text,
        "Delays of up to %s bring the peak to %s, for as long as each job keeps to its "
        "trace. Control that then clips every moment at %s is predicted to cost %.2f%% of the "
        "work.",
        phrase_of_time(floor(sizing->terms.max_delay_s)).text,
        with_share(sizing, sizing->scenarios[STAGGERED].capacity_w).text,
        with_share(sizing, sizing->control_limit_w).text, 100 * sizing->control_loss);
    return sentence;
}

struct sentence say_site_energy(const struct sizing *sizing)
{
    struct tariff tariff = sizing->terms.tariff;
    double year_j = sizing->mean_w * YEAR_S;
    struct sentence sentence;

    text_format(sentence.text, sizeof sentence.text,
                "Their mean is %s, which is %s over the horizon and %s a year.",
                with_share(sizing, sizing->mean_w).text,
                phrase_of(sizing->energy_j / 3600, "Wh").text, phrase_of(year_j / 3600, "Wh").text);
    if (!isnan(tariff.price))
        TEXT_APPEND(sentence.text, " Those cost %s and %s.",
                    money(tariff_cost(tariff, sizing->energy_j)).text,
                    money(tariff_cost(tariff, year_j)).text);
    if (!isnan(tariff.carbon_g))
        TEXT_APPEND(sentence.text, " They emit %s kg and %s tonnes of CO2.",
                    phrase_of_number(tariff_carbon_g(tariff, sizing->energy_j) / 1e3).text,
                    phrase_of_number(tariff_carbon_g(tariff, year_j) / 1e6).text);
    return sentence;
}

void grid_of_peaks(struct grid *grid, const struct sizing *sizing)
{
    *grid = (struct grid){0};
    grid_row(grid, "Peak (share of rating)");
    for (int w = 0; w < sizing->terms.window_count; w++)
        grid_cell(grid, "Over %s", phrase_of_time(sizing->terms.windows_s[w]).text);
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        grid_row(grid, "%s%s", arrangement_names[each], each == AT_RANDOM ? ", median" : "");
        for (int w = 0; w < sizing->terms.window_count; w++)
            grid_cell(grid, "%s", with_share(sizing, sizing->scenarios[each].peaks_w[w]).text);
    }
}

void grid_of_savings(struct grid *grid, const struct sizing *sizing)
{
    bool budgeted = !isnan(sizing->terms.budget_w);

    *grid = (struct grid){0};
    grid_row(grid, "Building for");
    grid_cell(grid, "Capacity");
    grid_cell(grid, "Capital avoided");
    if (budgeted)
        grid_cell(grid, "GPUs within the budget");
    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        const struct scenario *scenario = &sizing->scenarios[each];

        grid_row(grid, "%s%s", arrangement_names[each], each == AT_RANDOM ? ", at the risk" : "");
        grid_cell(grid, "%s", phrase_of(scenario->capacity_w, "W").text);
        grid_cell(grid, "%s", money(scenario->capital).text);
        if (budgeted)
            grid_cell(grid, "%.0f (%+.0f)", scenario->gpus, scenario->gpus - sizing->gpus);
    }
}

static void print_delays(FILE *out, const struct sizing *sizing)
{
    const struct mix *mix = &sizing->mix;
    const int *delays_s = sizing->delays_s;

    fputs("Delays in seconds, for each copy (--json has them all):\n", out);
    for (int i = 0; i < min_int(mix->trace_count, TRACES_SHOWN);
         delays_s += mix->traces[i++].copies) {
        fprintf(out, "  %s:", mix->traces[i].name);
        for (int copy = 0; copy < min_int(mix->traces[i].copies, DELAYS_SHOWN); copy++)
            fprintf(out, " %d", delays_s[copy]);
        fputs(mix->traces[i].copies > DELAYS_SHOWN ? " ...\n" : "\n", out);
    }
    if (mix->trace_count > TRACES_SHOWN)
        fputs("  ...\n", out);
}

void text_print_sizing(FILE *out, const struct sizing *sizing)
{
    struct grid grid;

    fprintf(out, "%s\nAll of this is predicted by composing %s traces, and is for GPUs alone.\n\n",
            say_worst_cases(sizing).text, sizing->mix.simulated ? "simulated" : "measured");
    grid_of_peaks(&grid, sizing);
    grid_print(out, &grid);
    fprintf(out, "\n%s\n%s\n\n", say_capacity(sizing).text, say_savings(sizing).text);
    if (sizing_is_supported(sizing)) {
        grid_of_savings(&grid, sizing);
        grid_print(out, &grid);
        fputc('\n', out);
    }
    fprintf(out, "%s\n\n%s\n", say_site_energy(sizing).text, say_staggering(sizing).text);
    print_delays(out, sizing);
}

#include "cli/commands.h"
#include "report/sizing_report.h"
#include "site/files/mix_file.h"

struct settings {
    struct sizing_terms terms; /* without the seed or tariff, and with only the first window */
    struct tariff_options tariff;
    double interval_s, seed;
    const char *windows, *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("window", "S", QUANTITY, terms.windows_s[0], "over which the supply judges power"),
     .dimension = SECONDS, .fallback = "1s"},
    {OPTION("windows", "S,...", TEXT, windows, "others to report (default 1,30,300)")},
    {OPTION("horizon", "S", QUANTITY, terms.horizon_s, "how long to compose"), .dimension = SECONDS,
     .fallback = "24h"},
    {OPTION("max-delay", "S", QUANTITY, terms.max_delay_s,
            "by which staggering may hold a job back"),
     .dimension = SECONDS, .fallback = "5min"},
    {OPTION("risk", "P%", QUANTITY, terms.risk,
            "that any one window is above the capacity; 10% at most"),
     .dimension = SHARE, .fallback = "0.1%"},
    {OPTION("slowdown", "P%", QUANTITY, terms.slowdown,
            "the share of the work that control may cost"),
     .dimension = SHARE, .fallback = "0.5%"},
    {OPTION("budget", "W", QUANTITY, terms.budget_w, "the supply for GPUs (default: their rating)"),
     .dimension = WATTS},
    {OPTION("capital", "P", QUANTITY, terms.capital_per_mw, "what a MW costs to build"),
     .dimension = NUMBER, .fallback = "4000000"},
    {OPTION("price", "P", TEXT, tariff.price, "of a kWh, such as 0.12EUR, to add the cost")},
    {OPTION("carbon", "G", TEXT, tariff.carbon, "grams of CO2 a kWh, to add the emissions")},
    {OPTION("interval", "S", QUANTITY, interval_s, "between readings, without timestamps"),
     .dimension = SECONDS},
    {OPTION("seed", "N", QUANTITY, seed, "of the random starts and the search"), .dimension = WHOLE,
     .fallback = "1"},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool read_terms(const struct settings *settings, struct sizing_terms *terms,
                       struct error *error)
{
    SCRATCH(scratch);
    double others_s[SIZING_WINDOWS_MAX - 1];
    int count;

    *terms = settings->terms;
    terms->window_count = 1;
    terms->seed = (uint64_t)settings->seed;
    if (!load_tariff(settings->tariff, &scratch, &terms->tariff, error))
        return false;
    if (tariff_varies(terms->tariff))
        return refuse(error, "the horizon has no dates, so a time series cannot price it (give "
                             "--price and --carbon as numbers, such as a year's means)");
    if (!parse_list("windows", settings->windows ? settings->windows : "1,30,300", SECONDS,
                    others_s, COUNT_OF(others_s), &count, error))
        return false;
    for (int i = 0; i < count; i++)
        if (others_s[i] != terms->windows_s[0] &&
            (settings->windows || others_s[i] <= terms->horizon_s))
            terms->windows_s[terms->window_count++] = others_s[i];
    return (settings->interval_s != 0 || refuse(error, "--interval must be above zero")) &&
           sizing_terms_check(terms, error);
}

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct sizing_terms terms;
    struct sizing sizing;
    struct mix mix;

    if (!read_terms(settings, &terms, error) || !mix_read(*operands, &arena, &mix, error) ||
        !mix_read_traces(*operands, settings->interval_s, &terms, &arena, &mix, &warnings, error) ||
        !sizing_make(&mix, &terms, &arena, &sizing, &warnings, error))
        return false;

    DOCUMENT(document, settings->html, &warnings);
    describe_sizing(&document, &sizing);
    return EMIT_RESULT(&document, settings->json, json_of_sizing(&sizing), error);
}

const struct command fleet_size_command = {
    .name = "fleet size",
    .operands = "JOBS",
    .summary = "Find how many GPUs fit a supply, from traces of their jobs",
    .details = "JOBS has trace,copies,gpu_rating_w, and each trace is a log or run folder that "
               "analyze reads. It gives the count that the traces support, and what longer ones "
               "would add. It also predicts the peak with jobs aligned, started at random and "
               "staggered.",
    .example = "wattshed fleet size jobs.csv --budget 2MW --html site.html",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

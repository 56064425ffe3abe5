
#include "cli/commands.h"
#include "report/allocation_report.h"
#include "site/files/fleet_files.h"

struct settings {
    struct fleet_sources sources;
    double idle_w;
    const char *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("budget", "W", QUANTITY, sources.budget_w, "for all the jobs' GPUs together"),
     .dimension = WATTS},
    {OPTION("floor", "P%", QUANTITY, sources.floor,
            "of its best throughput, for each job that states none"),
     .dimension = SHARE, .fallback = "0%"},
    {OPTION("jobs", "FILE", TEXT, sources.terms, "a table of job,weight,floor,rack,row")},
    {OPTION("limits", "FILE", TEXT, sources.limits,
            "racks and rows: a table of name,power,within")},
    {OPTION("idle-power", "W", QUANTITY, idle_w, "what each GPU of a paused job draws"),
     .dimension = WATTS},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool check_settings(const struct settings *settings, struct error *error)
{
    if (isnan(settings->sources.budget_w))
        return refuse(error, "--budget is missing (write --budget 90kW)");
    if (settings->sources.floor > 1)
        return refuse(error, "--floor is more than a job's best (write 0%% to 100%%)");
    return true;
}

static int refuse_budget(const struct settings *settings, const struct fleet *fleet,
                         const struct shortfall *shortfall, struct warnings *warnings)
{
    DOCUMENT(document, NULL, warnings);
    struct error error;

    if (isnan(settings->idle_w))
        warn(warnings,
             "a paused job is taken to draw a fifth of its highest power (set --idle-power)");
    print_warnings(warnings);
    describe_shortfall(&document, fleet, shortfall);
    if (!document_print(stderr, &document, &error) ||
        (settings->json && !print_json(json_of_shortfall(fleet, shortfall), warnings, &error)))
        return complain(&error);
    return EXIT_BAD_INPUT;
}

static bool allocate_and_report(const struct settings *settings, struct allocation_result *result,
                                const struct warnings *warnings, struct error *error)
{
    SCRATCH(arena);

    if (!fleet_allocate(&result->fleet, &arena, &result->chosen, error) ||
        !fleet_limit_equally(&result->fleet, &arena, &result->equal, error))
        return false;

    DOCUMENT(document, settings->html, warnings);
    describe_allocation(&document, result);
    return EMIT_RESULT(&document, settings->json, json_of_allocation(result), error);
}

static int run(const void *given, char **operands)
{
    SCRATCH(arena);
    const struct settings *settings = given;
    struct fleet_sources sources = settings->sources;
    struct allocation_result result = {.files = operands};
    struct warnings warnings = {0};
    struct shortfall shortfall;
    struct error error;

    sources.curves = (const char *const *)operands;
    if (!check_settings(settings, &error) ||
        !fleet_read(&sources, &arena, &result.fleet, &result.simulated, &warnings, &error) ||
        !shortfall_find(&result.fleet, settings->idle_w, &arena, &shortfall, &error))
        return complain(&error);
    if (shortfall.short_w > 0)
        return refuse_budget(settings, &result.fleet, &shortfall, &warnings);
    return allocate_and_report(settings, &result, &warnings, &error) ? EXIT_DONE : complain(&error);
}

const struct command fleet_allocate_command = {
    .name = "fleet allocate",
    .operands = "CURVES...",
    .summary = "Split a site's budget by its jobs' curves",
    .details = "A table has job,gpus,power,throughput. It maximises the mean over GPUs of each "
               "job's throughput as a share of its best, and changes no GPU. A budget that cannot "
               "be met is refused, with the jobs to pause.",
    .example = "wattshed fleet allocate curves.csv --budget 4kW",
    .options = options,
    .operand_count = ONE_OR_MORE,
    .settings_size = sizeof(struct settings),
    .run = run,
};

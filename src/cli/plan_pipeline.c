#include <math.h>

#include "cli/commands.h"
#include "formats/plan_file.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"

#define DEFAULT_SLOWDOWN 0.005

struct settings {
    double microbatches, slowdown, step_s, idle_w, switch_s;
    const char *output, *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("microbatches", "M", QUANTITY, microbatches, "in each step (required)"),
     .dimension = WHOLE},
    {OPTION("slowdown", "P%", QUANTITY, slowdown, "allowed against top clocks (default 0.5%)"),
     .dimension = SHARE},
    {OPTION("step-time", "S", QUANTITY, step_s, "instead, hold each step open until then"),
     .dimension = SECONDS},
    OPTION_IDLE_POWER,
    OPTION_SWITCH_TIME("0"),
    {OPTION("output", "FILE", TEXT, output, "write the plan as a table"), .letter = 'o'},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool check_settings(const struct settings *settings, char **operands, struct error *error)
{
    if (!(settings->microbatches >= 1))
        return refuse(error, "say how many microbatches a step has (write --microbatches 12)");
    if (!isnan(settings->slowdown) && !isnan(settings->step_s))
        return refuse(error, "give --slowdown or --step-time, not both");
    return check_not_input(settings->output, operands, error) &&
           check_not_input(settings->html, operands, error);
}

static struct goal choose_goal(const struct settings *settings, struct cost baseline)
{
    double slowdown = isnan(settings->slowdown) ? DEFAULT_SLOWDOWN : settings->slowdown;

    if (!isnan(settings->step_s))
        return (struct goal){.deadline_s = settings->step_s, .held = true};
    return (struct goal){.deadline_s = baseline.time_s * (1 + slowdown)};
}

static bool plan_and_report(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct profile profile;
    struct graph graph;
    struct pipeline pipeline = {&graph, &profile, settings->switch_s, false};
    struct plan plan;

    if (!check_settings(settings, operands, error) ||
        !load_profile(operands[0], settings->idle_w, &arena, &profile, &warnings, error) ||
        !graph_1f1b(profile.stages, (int)settings->microbatches, &arena, &graph, error))
        return false;
    if (!plan_baseline(&pipeline, &plan.baseline, error)) {
        error_prefix(error, "%s", operands[0]);
        return false;
    }
    if (!plan_pipeline(&pipeline, choose_goal(settings, plan.baseline), &arena, &plan, error) ||
        (settings->output && !plan_write(settings->output, &graph, plan.core_mhz, error)) ||
        (settings->html && !html_write_plan(settings->html, &pipeline, &plan, &warnings, error)))
        return false;

    print_warnings(&warnings);
    if (settings->json)
        return print_json(json_of_plan(&pipeline, &plan), &warnings, error);
    text_print_plan(stdout, &pipeline, &plan);
    return true;
}

static int run(const void *settings, char **operands)
{
    struct error error;

    return plan_and_report(settings, operands, &error) ? EXIT_DONE : complain(&error);
}

const struct command plan_pipeline_command = {
    .name = "plan pipeline",
    .operands = "PROFILE",
    .summary = "Choose a clock for each pass of a 1F1B pipeline",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include <math.h>

#include "cli/commands.h"
#include "formats/plan_file.h"
#include "report/html.h"
#include "report/json.h"
#include "report/text.h"

#define DEFAULT_SLOWDOWN 0.005

struct settings {
    struct schedule_choice schedule;
    int microbatches, gpus_per_rank;
    double slowdown, step_s, idle_w, switch_s;
    const char *output, *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("microbatches", "M", COUNT, microbatches,
            "in each step, unless a file gives the schedule")},
    OPTIONS_SCHEDULE,
    OPTION_GPUS_PER_RANK,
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
    const char *outputs[] = {settings->output, settings->html};

    if (!settings->microbatches && !schedule_is_file(settings->schedule))
        return refuse(error, "say how many microbatches a step has (write --microbatches 12)");
    if (!isnan(settings->slowdown) && !isnan(settings->step_s))
        return refuse(error, "give --slowdown or --step-time, not both");
    for (int i = 0; i < COUNT_OF(outputs); i++)
        if (!check_not_input(outputs[i], operands, error) ||
            !check_not_same(outputs[i], settings->schedule.name, error))
            return false;
    return true;
}

static bool load_job(const struct settings *settings, const char *path, struct arena *arena,
                     struct profile *profile, struct graph *graph, struct warnings *warnings,
                     struct error *error)
{
    if (!load_profile(path, settings->idle_w, arena, profile, warnings, error) ||
        !schedule_load(settings->schedule, profile->stages, settings->microbatches, arena, graph,
                       error))
        return false;
    if (settings->microbatches && settings->microbatches != graph->microbatches)
        return refuse(error, "%s has %d microbatches (leave --microbatches out)",
                      settings->schedule.name, graph->microbatches);
    if (graph->stages != profile->stages)
        return refuse(error, "%s has %d stages, but the profile has %d", settings->schedule.name,
                      graph->stages, profile->stages);
    if (!profile_adapt(profile, graph, arena, warnings, error)) {
        error_prefix(error, "%s", path);
        return false;
    }
    profile_multiply(profile, settings->gpus_per_rank);
    return true;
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
        !load_job(settings, operands[0], &arena, &profile, &graph, &warnings, error) ||
        !plan_baseline(&pipeline, &plan.baseline, error))
        return false;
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
    .summary = "Choose a clock for each pass of a pipeline",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .run = run,
};

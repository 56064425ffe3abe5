#include "cli/commands.h"
#include "plan/files/pipeline_files.h"
#include "plan/schedule.h"
#include "report/plan_report.h"

enum { DEFAULT_POINTS = 100, POINTS_MAX = 100000 };

struct settings {
    struct schedule_choice schedule;
    int microbatches, gpus_per_rank, points;
    double slowdown, step_s, budget_w, window_s, idle_w, switch_s;
    const char *output, *frontier, *html;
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
    {OPTION("budget", "W", QUANTITY, budget_w,
            "instead, be fastest within this power for all GPUs"),
     .dimension = WATTS},
    {OPTION("window", "S", QUANTITY, window_s, "judge the budget over this long (default: a step)"),
     .dimension = SECONDS},
    OPTION_IDLE_POWER,
    OPTION_SWITCH_TIME("0"),
    {OPTION("output", "FILE", TEXT, output, "write the plan as a table"), .letter = 'o',
     .writes = &plan_form},
    {OPTION("frontier", "FILE", TEXT, frontier, "write the whole curve of time against energy"),
     .writes = &frontier_form},
    {OPTION("points", "N", COUNT, points, "on that curve (default 100)")},
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool check_settings(const struct settings *settings, struct error *error)
{
    if (!check_microbatches_given(settings->schedule, settings->microbatches, error))
        return false;
    if (!isnan(settings->slowdown) && !isnan(settings->step_s))
        return refuse(error, "give --slowdown or --step-time, not both");
    if (!isnan(settings->budget_w) && !(isnan(settings->slowdown) && isnan(settings->step_s)))
        return refuse(error, "give --budget or %s, not both",
                      isnan(settings->step_s) ? "--slowdown" : "--step-time");
    if (!isnan(settings->window_s) && isnan(settings->budget_w))
        return refuse(error, "--window goes with --budget");
    if (settings->points && !settings->frontier)
        return refuse(error, "--points goes with --frontier");
    if (settings->points == 1 || settings->points > POINTS_MAX)
        return refuse(error, "--points %d is out of range (write 2 to %d)", settings->points,
                      POINTS_MAX);
    return true;
}

static bool load_graph(const struct settings *settings, const struct profile *profile,
                       struct arena *arena, struct graph *graph, struct error *error)
{
    struct schedule_choice choice = settings->schedule;

    if (profile->stages == 1 && !choice.name && !choice.stages_per_rank)
        return graph_loop(profile, settings->microbatches, arena, graph, error);
    return schedule_load(choice, profile->stages, settings->microbatches, arena, graph, error);
}

static bool load_job(const struct settings *settings, const char *path, struct arena *arena,
                     struct profile *profile, struct graph *graph, struct warnings *warnings,
                     struct error *error)
{
    if (!load_profile(path, settings->idle_w, arena, profile, warnings, error) ||
        !load_graph(settings, profile, arena, graph, error) ||
        !check_microbatches_agree(settings->schedule, settings->microbatches, graph, error))
        return false;
    if (graph->stages != profile->stages)
        return refuse(error, "%s has %d stages, but the profile has %d", settings->schedule.name,
                      graph->stages, profile->stages);
    if (!profile_adapt(profile, graph, arena, warnings, error))
        return fail_at(error, "%s", path);
    profile_multiply(profile, settings->gpus_per_rank);
    return true;
}

static bool find_plan(const struct settings *settings, struct arena *arena,
                      struct plan_result *result, struct error *error)
{
    const struct pipeline *pipeline = result->pipeline;
    struct plan *plan = &result->plan;
    double slowdown = isnan(settings->slowdown) ? DEFAULT_SLOWDOWN : settings->slowdown;
    struct goal goal = {.deadline_s = settings->step_s, .held = !isnan(settings->step_s)};

    result->budget =
        (struct budget){.power_w = settings->budget_w, .window_s = fmax(settings->window_s, 0)};
    if (!isnan(settings->budget_w))
        return plan_budget(pipeline, result->budget, arena, plan, error) &&
               plan_power(pipeline, plan->core_mhz, result->budget.window_s, &result->power_w,
                          error);
    if (!plan_baseline(pipeline, &plan->baseline, error))
        return false;
    if (!goal.held)
        goal.deadline_s = plan->baseline.time_s * (1 + slowdown);
    return plan_pipeline(pipeline, goal, arena, plan, error);
}

static bool write_tables(const struct settings *settings, const struct plan_result *result,
                         struct error *error)
{
    const struct plan *plan = &result->plan;

    return (!settings->output ||
            plan_write(settings->output, result->pipeline->graph, plan->core_mhz, error)) &&
           (!settings->frontier ||
            frontier_write(settings->frontier, &result->frontier, plan->baseline, error));
}

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct profile profile;
    struct graph graph;

    if (!check_settings(settings, error) ||
        !load_job(settings, operands[0], &arena, &profile, &graph, &warnings, error))
        return false;

    struct pipeline pipeline = {&graph, &profile, settings->switch_s,
                                .cyclic = graph_is_loop(&graph)};
    struct plan_result result = {.pipeline = &pipeline};
    int points = settings->points ? settings->points : DEFAULT_POINTS;

    if (!find_plan(settings, &arena, &result, error) ||
        (settings->frontier &&
         !plan_frontier(&pipeline, points, &arena, &result.frontier, error)) ||
        !write_tables(settings, &result, error))
        return false;

    DOCUMENT(document, settings->html, &warnings);
    describe_plan(&document, &result);
    return describe_plan_charts(&document, &pipeline, &result.plan, result.frontier, error) &&
           EMIT_RESULT(&document, settings->json, json_of_plan(&result), error);
}

const struct command plan_pipeline_command = {
    .name = "plan pipeline",
    .operands = "PROFILE",
    .summary = "Choose a clock for each pass of a pipeline",
    .details = "PROFILE is a table of stage,instruction,frequency,time,energy, as from calibrate, "
               "a run folder or Perseus. It predicts the baseline at top clocks, the plan, and a "
               "bound that no plan can beat.",
    .example = "wattshed plan pipeline profile.csv --microbatches 8 -o plan.csv",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

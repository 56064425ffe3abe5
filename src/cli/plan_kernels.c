
#include "cli/commands.h"
#include "plan/files/kernel_files.h"
#include "report/kernel_report.h"

struct settings {
    const char *sequence, *html;
    double slowdown, switch_s, idle_w;
    struct schedule_choice schedule;
    int microbatches;
    bool memory_clock, json;
};

static const struct option options[] = {
    {OPTION("sequence", "FILE", TEXT, sequence,
            "a step's kernels, one name a line; or a profiler trace")},
    {OPTION("slowdown", "P%", QUANTITY, slowdown, "allowed against top clocks"), .dimension = SHARE,
     .fallback = "0.5%"},
    OPTION_SWITCH_TIME("5ms"),
    {OPTION("idle-power", "W", QUANTITY, idle_w,
            "what the GPU draws during a change (default: a fifth of its working power)"),
     .dimension = WATTS},
    {OPTION("memory-clock", NULL, FLAG, memory_clock, "change the memory clock too")},
    {OPTION("microbatches", "M", COUNT, microbatches,
            "also plan the sequence's passes as a pipeline of so many")},
    OPTIONS_SCHEDULE,
    OPTION_HTML,
    OPTION_JSON,
    {0},
};

static bool wants_pipeline(const struct settings *settings)
{
    return settings->microbatches || settings->schedule.name || settings->schedule.stages_per_rank;
}

static bool check_settings(const struct settings *settings, struct error *error)
{
    if (!settings->sequence)
        return refuse(error, "--sequence is missing (name a file with a step's kernels)");
    return !wants_pipeline(settings) ||
           check_microbatches_given(settings->schedule, settings->microbatches, error);
}

static void set_terms(const struct settings *settings, struct sequence *sequence,
                      struct warnings *warnings)
{
    const struct kernel_table *table = sequence->table;
    int at_top_memory = count_core_settings(table);

    if (settings->memory_clock && at_top_memory == table->settings)
        warn(warnings, "the table has only one memory clock");
    sequence->settings = settings->memory_clock ? table->settings : at_top_memory;
    sequence->switch_s = settings->switch_s;
    sequence->idle_w = settings->idle_w;
    if (isnan(settings->idle_w)) {
        struct cost top = sequence_cost_at(sequence, TOP_SETTING);
        sequence->idle_w = TYPICAL_IDLE_SHARE * top.energy_j / top.time_s;
        warn(warnings, "an idle power of %.0f W is assumed (set --idle-power)", sequence->idle_w);
    }
}

static bool plan_as_pipeline(const struct settings *settings, struct arena *arena,
                             struct kernel_result *result, struct error *error)
{
    struct pass_marks passes = result->plans.passes;
    struct graph *graph = NEW(arena, struct graph, 1);
    struct nested_plan *nested = NEW(arena, struct nested_plan, 1);
    int stages = 0;

    if (arena->failed)
        return fail_memory(error);
    if (!passes.ops)
        return refuse(error,
                      "%s marks no passes (put a line such as [forward 0] before each stage's)",
                      settings->sequence);
    for (int i = 0; i < passes.count; i++)
        stages = max_int(stages, passes.ops[i].stage + 1);
    result->nested = nested;
    if (!schedule_load(settings->schedule, stages, settings->microbatches, arena, graph, error) ||
        !check_microbatches_agree(settings->schedule, settings->microbatches, graph, error))
        return false;
    return plan_nested(&result->plans.sequence, passes, graph, settings->slowdown, arena, nested,
                       error) ||
           fail_at(error, "%s", settings->sequence);
}

static bool plan_and_report(const struct settings *settings, const char *path,
                            struct kernel_catalogue *catalogue, struct error *error)
{
    SCRATCH(arena);
    struct kernel_result result = {.names = &catalogue->names};
    struct warnings warnings = {0};
    struct sequence sequence = {0};
    struct pass_marks passes;

    if (!check_settings(settings, error) || !kernel_table_read(path, &arena, catalogue, error) ||
        !sequence_read(settings->sequence, catalogue, &arena, &sequence, &passes, &warnings, error))
        return false;
    set_terms(settings, &sequence, &warnings);
    if (!plan_granularities(&sequence, passes, settings->slowdown, &arena, &result.plans, error) ||
        !kernel_result_rank(&result, &arena, error) ||
        (wants_pipeline(settings) && !plan_as_pipeline(settings, &arena, &result, error)))
        return false;
    if (settings->html && !plan_switch_times(&result.plans, error))
        return false;

    DOCUMENT(document, settings->html, &warnings);
    describe_kernels(&document, &result);
    return EMIT_RESULT(&document, settings->json, json_of_kernels(&result), error);
}

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    struct kernel_catalogue catalogue = {0};
    bool done = plan_and_report(settings, operands[0], &catalogue, error);

    names_free(&catalogue.names);
    return done;
}

const struct command plan_kernels_command = {
    .name = "plan kernels",
    .operands = "TABLE",
    .summary = "Choose clocks for regions of kernels, paying for each change",
    .details = "TABLE has kernel,core_mhz,memory_mhz,time,energy. It predicts four plans side by "
               "side: the best single clock, one clock for each pass, regions, and regions if "
               "changes were free.",
    .example = "wattshed plan kernels kernels.csv --sequence step.txt --slowdown 5%",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

#include "cli/commands.h"
#include "plan/files/pipeline_files.h"
#include "report/plan_report.h"

struct settings {
    struct schedule_choice schedule;
    int gpus_per_rank;
    double idle_w, switch_s;
    bool json;
};

static const struct option options[] = {
    OPTIONS_SCHEDULE,        OPTION_GPUS_PER_RANK, OPTION_IDLE_POWER,
    OPTION_SWITCH_TIME("0"), OPTION_JSON,          {0},
};

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct profile profile;
    struct graph graph;
    struct timeline timeline;
    int *core_mhz;

    if (!load_profile(operands[0], settings->idle_w, &arena, &profile, &warnings, error) ||
        !plan_read(operands[1], settings->schedule, &profile, &arena, &graph, &core_mhz, &warnings,
                   error) ||
        !timeline_create(&graph, &arena, &timeline, error))
        return false;

    profile_multiply(&profile, settings->gpus_per_rank);
    struct pipeline pipeline = {&graph, &profile, settings->switch_s,
                                .cyclic = graph_is_loop(&graph)};
    struct cost cost = timeline_run(&timeline, &pipeline, core_mhz, NULL);

    DOCUMENT(document, NULL, &warnings);
    describe_prediction(&document, cost);
    return EMIT_RESULT(&document, settings->json, json_of_prediction(cost), error);
}

const struct command predict_command = {
    .name = "predict",
    .operands = "PROFILE PLAN",
    .summary = "Predict the time and energy of a step under a plan",
    .details = "PLAN has stage,instruction,microbatch,frequency, at any clocks within the "
               "profile's range. The result is for all ranks together.",
    .example = "wattshed predict profile.csv plan.csv",
    .options = options,
    .operand_count = 2,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

#include "cli/commands.h"
#include "plan/files/pipeline_files.h"
#include "report/plan_report.h"

struct settings {
    struct schedule_choice schedule;
    const char *output;
    bool json;
};

static const struct option options[] = {
    {OPTION("output", "FILE", TEXT, output, "where to write the profile (required)"), .letter = 'o',
     .writes = &profile_form},
    OPTIONS_SCHEDULE,
    OPTION_JSON,
    {0},
};

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct warnings warnings = {0};
    struct trials trials;
    struct clocks clocks;
    struct profile profile;
    struct fit fit;

    if (!settings->output)
        return refuse(error, "say where to write the profile (write -o profile.csv)");
    if (!trials_read(operands[0], operands[1], settings->schedule, &arena, &trials, error) ||
        !trials_guess_clocks(&trials, &arena, &clocks, error) ||
        !calibrate(&trials, clocks, &arena, &profile, &fit, &warnings, error) ||
        !profile_write(settings->output, &profile, error))
        return false;

    if (clocks.count == 1)
        warn(&warnings, "every run is at %d MHz, so the profile has no other clock", clocks.mhz[0]);

    DOCUMENT(document, NULL, &warnings);
    describe_fit(&document, &trials, &profile, &fit);
    return EMIT_RESULT(&document, settings->json, json_of_fit(&trials, &profile, &fit), error);
}

const struct command calibrate_command = {
    .name = "calibrate",
    .operands = "OPS STEPS",
    .summary = "Build a profile from a few measured runs",
    .details = "OPS has run,stage,instruction,microbatch,frequency,time and STEPS has "
               "run,rank,step_time,energy. Give one run at top clocks, and about four spread over "
               "the range of interest.",
    .example = "wattshed calibrate ops.csv steps.csv -o fitted.csv",
    .options = options,
    .operand_count = 2,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

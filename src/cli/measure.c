#include <math.h>

#include "cli/job.h"

struct settings {
    double budget_w;
    struct job_settings job;
};

static const struct option options[] = {
    OPTION_OBSERVED_BUDGET,
    OPTIONS_RECORDING,
    OPTIONS_OUTPUT,
    {0},
};

static int run(const void *given, char **operands)
{
    const struct settings *settings = given;
    struct session_options session = {.command = operands, .stats.budget_w = settings->budget_w};

    return run_job(&settings->job, &session, NAN);
}

const struct command measure_command = {
    .name = "measure",
    .operands = "-- COMMAND...",
    .summary = "Record a command's power and energy, and change nothing",
    .details = "It needs no privilege. The summary gives energy by GPU, step, token and phase, and "
               "predicts what run would save. Whole boards are counted, so on a "
               "shared machine set CUDA_VISIBLE_DEVICES.",
    .example = "wattshed measure -o runs/bf16 --label precision=bf16 -- python train.py",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "cli/commands.h"
#include "policy/budget/replay.h"
#include "policy/files/policy_file.h"
#include "policy/files/turn_file.h"

enum { FEW_TURNS = 5 };

struct settings {
    const char *lever, *output;
    struct terms terms;
    int steps;
    double seed;
    bool json;
};

static const struct option options[] = {
    {OPTION("output", "FILE", TEXT, output, "where to write the policy"), .letter = 'o',
     .writes = &policy_form},
    {OPTION("lever", "NAME", TEXT, lever, "whose turns to learn from"), .fallback = "concurrency",
     .choices = LEVER_CHOICES},
    OPTION_BUDGET("the policy learns budgets within 8% of this"),
    OPTION_VIOLATIONS("1%"),
    OPTION_WINDOW("0"),
    {OPTION("steps", "N", COUNT, steps, "turns to train for"), .fallback = "100000"},
    OPTION_SEED,
    OPTION_JSON,
    {0},
};

static bool check_output(const char *output, struct error *error)
{
    return output || refuse(error, "--output is missing (write -o policy.json)");
}

static void warn_of_turns(const struct replay *replay, struct turn_list turns,
                          struct warnings *warnings)
{
    int rarest = 0;

    for (int i = 0; i < replay->choices.count; i++)
        if (replay->settings[i].count < replay->settings[rarest].count)
            rarest = i;
    if (replay->settings[rarest].count < FEW_TURNS)
        warn(warnings, "the setting %g has only %d of the turns, so its peaks may be missing",
             replay->choices.values[rarest], replay->settings[rarest].count);
    for (int i = 0; i < turns.count; i++)
        if (turns.items[i].throttled)
            warn(warnings, "clocks or limits were holding the recorded job, so without them it "
                           "will draw more than the policy expects");
}

static json_t *json_of_training(const struct choices *choices, int turns,
                                struct training_stats stats)
{
    json_t *values = json_array();

    for (int i = 0; i < choices->count; i++)
        values = json_append(values, json_real(choices->values[i]));
    return json_result("predicted", "so si sI sf sf", "settings", values, "turns", turns, "steps",
                       (json_int_t)stats.steps, "first_reward", stats.first_reward, "last_reward",
                       stats.last_reward);
}

static bool report(const struct settings *settings, const struct choices *choices, int turns,
                   struct training_stats stats, const struct warnings *warnings,
                   struct error *error)
{
    DOCUMENT(document, NULL, warnings);

    document_answer(&document, "Trained for %ld steps on a model of %d turns at %d settings.",
                    stats.steps, turns, choices->count);
    document_paragraph(&document,
                       "A turn's predicted reward went from %.3f to %.3f, where 1 is the fastest "
                       "setting with no violation.",
                       stats.first_reward, stats.last_reward);
    document_paragraph(&document, "The policy is in %s", settings->output);
    return EMIT_RESULT(&document, settings->json, json_of_training(choices, turns, stats), error);
}

static bool execute(const struct settings *settings, char **operands, struct error *error)
{
    SCRATCH(arena);
    struct replay *replay = NEW(&arena, struct replay, 1);
    struct policy *policy = NEW(&arena, struct policy, 1);
    uint64_t seed = (uint64_t)settings->seed;
    struct warnings warnings = {0};
    struct training_stats stats;
    struct turn_list turns;
    enum lever_kind lever;

    if (arena.failed)
        return fail_memory(error);
    if (!check_terms(settings->terms, error) ||
        !parse_lever("lever", settings->lever, &lever, error) ||
        !check_output(settings->output, error) ||
        !turns_read(*operands, lever, &arena, &turns, &warnings, error))
        return false;
    if (!replay_fit(replay, turns.items, turns.count, settings->terms, seed, &arena, error))
        return fail_at(error, "%s", *operands);
    warn_of_turns(replay, turns, &warnings);
    return replay_train(replay, settings->steps, seed, policy, &stats, error) &&
           policy_write(settings->output, policy, error) &&
           report(settings, &policy->choices, turns.count, stats, &warnings, error);
}

const struct command control_train_command = {
    .name = "control train",
    .operands = "RUN",
    .summary = "Train a PPO policy on a recorded sweep or run",
    .details = "RUN is the folder of a sweep or of run --steer, or a file of turns. The same seed "
               "gives the same policy.",
    .example = "wattshed control train sweep --budget 613W --steps 5000 -o policy.json",
    .options = options,
    .operand_count = 1,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

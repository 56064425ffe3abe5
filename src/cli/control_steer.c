#include <stdlib.h>

#include "base/text.h"
#include "cli/commands.h"
#include "policy/budget/steerer.h"
#include "policy/files/turn_file.h"

struct settings {
    const char *values, *policy;
    struct terms terms;
};

static const struct option options[] = {
    {OPTION("settings", "N,...", TEXT, values, "what the lever can be set to")},
    OPTION_BUDGET("for all the job's GPUs together, until a report changes it"),
    OPTION_VIOLATIONS("1%"),
    OPTION_WINDOW("0"),
    OPTION_POLICY,
    {0},
};

static bool open_steerer(const struct settings *settings, struct arena *arena,
                         struct steerer *steerer, struct error *error)
{
    const struct policy *policy;
    double values[SETTINGS_MAX];
    struct choices choices;
    int count;

    if (!check_terms(settings->terms, error) ||
        !load_policy(settings->policy, arena, &policy, error))
        return false;
    if (!settings->values && !policy)
        return refuse(error, "--settings is missing (write --settings 8,16,32)");
    if (!settings->values)
        choices = policy->choices;
    else if (!parse_list("settings", settings->values, NUMBER, values, SETTINGS_MAX, &count,
                         error) ||
             !choices_make(values, count, &choices, error))
        return false;
    return steerer_open(steerer, &choices, settings->terms, policy, error);
}

/* A whole setting is written as one, for languages that tell 8 from 8.0. */
static bool reply(const struct steerer *steerer, const char *trouble)
{
    double setting = steerer_setting(steerer);
    enum steering_state state = steerer->diagnosis.state;
    json_t *number =
        setting == floor(setting) ? json_integer(llround(setting)) : json_real(setting);
    json_auto_t *line = json_pack("{so ss* ss* ss*}", "setting", number,                          //
                                  "state", state == STEERING ? NULL : steering_state_name(state), //
                                  "notice", state == STEERING ? NULL : steerer->diagnosis.notice, //
                                  "error", trouble);

    return json_dumpf(line, stdout, JSON_REAL_PRECISION(15)) == 0 && putchar('\n') != EOF &&
           fflush(stdout) == 0;
}

static bool take_report(struct steerer *steerer, const char *text, size_t size, struct error *error)
{
    SCRATCH(arena);
    size_t skipped = text_bom_length(text);
    enum steering_state before = steerer->diagnosis.state;
    struct turn_line line;

    if (!turn_parse(text + skipped, size - skipped, &arena, &line, error))
        return false;
    if (isnan(line.turn.setting))
        line.turn.setting = steerer_setting(steerer);
    if (!steerer_report(steerer, &line.turn, line.budget_w, error))
        return false;
    if (steerer->diagnosis.state != before && steerer->diagnosis.state != STEERING)
        say("warning: %s (to fall back to clocks, run the job under wattshed run --budget)",
            steerer->diagnosis.notice);
    return true;
}

static int run(const void *settings, char **operands __attribute__((unused)))
{
    SCRATCH(arena);
    struct steerer *steerer = NEW(&arena, struct steerer, 1);
    struct error error = {.text = "out of memory"};
    char *text = NULL;
    size_t room = 0;

    if (!steerer || !open_steerer(settings, &arena, steerer, &error))
        return complain(&error);

    bool written = reply(steerer, NULL);
    for (ssize_t size; written && (size = getline(&text, &room, stdin)) >= 0;)
        written = reply(steerer, take_report(steerer, text, size, &error) ? NULL : error.text);
    free(text);
    return written && !ferror(stdin) ? EXIT_DONE : EXIT_FAILED;
}

const struct command control_steer_command = {
    .name = "control steer",
    .operands = "",
    .summary = "Choose a trainer's settings under a budget, over JSON lines",
    .details =
        "It prints a setting, reads a report of the turn that was run at it, and answers with the "
        "next. A report has seconds, tokens and power_w, a list of readings. It touches no GPU.",
    .example = "wattshed control steer --settings 8,16,32 --budget 690W",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "base/places.h"
#include "cli/commands.h"
#include "cli/doctor_exercise.h"
#include "cli/install.h"
#include "doctor/report.h"

static const struct option options[] = {
    {OPTION("exercise", NULL, FLAG, exercise, "load the GPUs, try each control, and restore them")},
    {OPTION("yes", NULL, FLAG, yes, "with --exercise, do not ask first")},
    {OPTION("gpus", "N,...", TEXT, gpus, "with --exercise, these in place of the visible GPUs")},
    {OPTION("sudo", NULL, FLAG, sudo, "with --exercise and no daemon, start one through sudo")},
    {OPTION("output", "FILE", TEXT, output,
            "with --exercise, the report (default: a new one here)"),
     .letter = 'o'},
    {OPTION("html", "FILE", TEXT, html, "write a page to pass on to an administrator")},
    OPTION_JSON,
    {0},
};

static void check_installation(struct checkup *checkup)
{
    static const char *const parts[] = {"wattshedd", LIBRARY_FILE, PYTHON_PACKAGE "/_boot"};
    struct error fault;
    struct path path;

    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!installed_path(parts[i], &path, &fault))
            checkup_add(checkup, GRADE_NO_SAVING, "Wattshed", "install it again", "%s", fault.text);
}

static bool report(const struct settings *settings, const struct checkup *checkup,
                   struct error *error)
{
    if (settings->html && !html_write_checkup(settings->html, checkup, error))
        return false;
    if (settings->json)
        return print_json(json_of_checkup(checkup), &(struct warnings){0}, error);
    text_print_checkup(stdout, checkup);
    return true;
}

static int run_checkup(const struct settings *settings)
{
    SCRATCH(arena);
    struct checkup *checkup = NEW(&arena, struct checkup, 1);
    struct error error = {.text = "out of memory"};

    if (!checkup || !checkup_gpus(checkup, &error))
        return complain(&error);
    checkup->simulated = environment(ENV_SIMULATION);
    if (checkup->gpus)
        checkup_privilege(checkup);
    check_installation(checkup);
    if (!report(settings, checkup, &error))
        return complain(&error);
    return checkup_can_measure(checkup) ? EXIT_DONE : EXIT_FAILED;
}

static int run(const void *untyped, char **operands)
{
    const struct settings *settings = untyped;

    (void)operands;
    if (settings->exercise)
        return run_exercise(settings);
    if (!settings->yes && !settings->gpus && !settings->sudo && !settings->output)
        return run_checkup(settings);
    say("--yes, --gpus, --sudo and --output go with --exercise");
    return EXIT_BAD_INPUT;
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Say what this machine allows, and how to fix what it does not",
    .details =
        "It changes nothing unless it is given --exercise. That asks first, runs a short load "
        "on each GPU, times its controls and sensors, puts it back as it was, and writes a "
        "report that can be attached to a bug.",
    .example = "wattshed doctor --html doctor.html",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

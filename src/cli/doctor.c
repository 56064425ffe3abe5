#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "doctor/exercise.h"
#include "doctor/machine_check.h"
#include "session/child.h"
#include "session/install.h"
#include "session/private_daemon.h"

struct settings {
    const char *html, *gpus, *output;
    bool json, exercise, yes, sudo;
};

static const struct option options[] = {
    {OPTION("exercise", NULL, FLAG, exercise, "load the GPUs, try each control, and restore them")},
    {OPTION("yes", NULL, FLAG, yes, "with --exercise, do not ask first")},
    {OPTION("gpus", "N,...", TEXT, gpus, "with --exercise, these in place of the visible GPUs")},
    {OPTION("sudo", NULL, FLAG, sudo, "with --exercise and no daemon, start one through sudo")},
    {OPTION("output", "FILE", TEXT, output,
            "with --exercise, the report (default: a new one here)"),
     .letter = 'o', .writes = &exercise_form},
    {OPTION("html", "FILE", TEXT, html, "write a page to pass on to an administrator"),
     .writes = &page_form},
    OPTION_JSON,
    {0},
};

static void check_installation(struct machine_check *check)
{
    static const char *const parts[] = {"wattshedd", LIBRARY_FILE, PYTHON_PACKAGE "/_boot"};
    struct error fault;
    struct path path;

    for (int i = 0; i < COUNT_OF(parts); i++)
        if (!installed_path(parts[i], &path, &fault))
            machine_check_add(check, GRADE_NO_SAVING, "Wattshed", "install it again", "%s",
                              fault.text);
}

static int run_check(const struct settings *settings)
{
    SCRATCH(arena);
    DOCUMENT(document, settings->html, &(struct warnings){0});
    struct machine_check *check = NEW(&arena, struct machine_check, 1);
    struct error error = {.text = "out of memory"};

    if (!check || !machine_check_run(check, &error))
        return complain(&error);
    check_installation(check);
    describe_machine_check(&document, check);
    if (!EMIT_RESULT(&document, settings->json, json_of_machine_check(check), &error))
        return complain(&error);
    return check->readable_gpus > 0 ? EXIT_DONE : EXIT_FAILED;
}

/* What --exercise holds while it runs. */
struct exercise_run {
    struct exercise exercise;
    struct visible_gpus named;
    struct path output;
    bool was_root;
    struct private_daemon daemon;
    struct warnings warnings;
};

static void name_report(struct path *path, const char *given)
{
    time_t now = time(NULL);
    struct tm local;

    if (given)
        TEXT_COPY(path->text, given);
    else
        strftime(path->text, sizeof path->text, "wattshed-exercise-%Y%m%d-%H%M%S.json",
                 localtime_r(&now, &local));
}

/* Whatever can be refused is refused here, before a GPU is touched. */
static bool prepare_exercise(const struct settings *settings, struct exercise_run *state,
                             struct error *error)
{
    if (!settings->yes && !isatty(STDIN_FILENO))
        return refuse(error, "--exercise changes GPUs, and there is no terminal to ask at "
                             "(add --yes)");
    name_report(&state->output, settings->output);
    return parse_gpus(settings->gpus, &state->named, error) &&
           become_sudo_user(&state->was_root, error) &&
           file_check_writable(state->output.text, error) &&
           (!settings->html || file_check_writable(settings->html, error)) &&
           exercise_choose(&state->exercise, &state->named, error);
}

static void announce(const struct exercise *exercise, int chosen)
{
    fprintf(stderr,
            "This will run each GPU below at full load, lower its clocks and its power limit, and\n"
            "put them back. It takes them one at a time, for about %d s in all.\n\n",
            chosen * GPU_TEST_S);
    for (int i = 0; i < exercise->count; i++) {
        const struct gpu_test *gpu = &exercise->tests[i];

        fprintf(stderr, "  %s%s%s\n", phrase_of_gpu(&gpu->capabilities).text,
                *gpu->skip_reason.text ? " will be left alone: " : "", gpu->skip_reason.text);
    }
    fputc('\n', stderr);
}

static bool confirm(struct error *error)
{
    char line[64] = "";

    fputs("Go on? [y/N] ", stderr);
    if (fgets(line, sizeof line, stdin))
        line[strcspn(line, "\n")] = '\0';
    const char *answer = text_trim(line);
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ||
           fail(error, "nothing was changed");
}

/* If a private daemon has died, its GPUs are restored at once, so that the test can check them. */
static bool is_interrupted(void *self)
{
    struct exercise_run *state = self;
    struct error error;

    if (!private_daemon_check(&state->daemon, &error))
        warn(&state->warnings, "%s", error.text);
    return is_signal_pending();
}

static bool test_gpus(const struct settings *settings, struct exercise_run *state,
                      struct error *error)
{
    struct exercise *exercise = &state->exercise;
    struct path socket;
    struct host host = {socket.text, state, is_interrupted};

    if (!find_daemon(&state->daemon, state->was_root, settings->sudo, &socket, error))
        return false;
    block_signals();
    for (int i = 0; i < exercise->count; i++) {
        struct gpu_test *gpu = &exercise->tests[i];

        if (!*gpu->skip_reason.text && is_signal_pending())
            error_set(&gpu->skip_reason, false, "the exercise was interrupted");
        if (*gpu->skip_reason.text)
            continue;
        say("exercising %s", phrase_of_gpu(&gpu->capabilities).text);
        gpu_test_run(gpu, &host);
    }
    if (!private_daemon_stop(&state->daemon, error))
        warn(&state->warnings, "%s", error->text);
    return true;
}

/* The terminal comes first, so that a file that cannot be written loses nothing. */
static bool report_exercise(const struct settings *settings, struct exercise_run *state,
                            struct error *error)
{
    const struct exercise *exercise = &state->exercise;
    struct warnings *warnings = &state->warnings;
    DOCUMENT(document, settings->html, warnings);

    exercise_warn(exercise, warnings);
    describe_exercise(&document, exercise);
    print_warnings(warnings);
    if (!print_result(&document, settings->json, settings->json ? json_of_exercise(exercise) : NULL,
                      error))
        return false;
    fflush(stdout);
    if (!json_write(state->output.text, json_with_warnings(json_of_exercise(exercise), warnings),
                    error))
        return false;
    say("the report is in %s, which can be attached to a bug", state->output.text);
    return document_write_page(&document, error);
}

static int run_exercise(const struct settings *settings)
{
    SCRATCH(arena);
    struct exercise_run *state = NEW(&arena, struct exercise_run, 1);
    struct error error = {.text = "out of memory"};

    if (!state || !prepare_exercise(settings, state, &error))
        return complain(&error);
    int chosen = exercise_sum_up(&state->exercise).chosen;
    if (chosen) {
        announce(&state->exercise, chosen);
        if ((!settings->yes && !confirm(&error)) || !test_gpus(settings, state, &error))
            return complain(&error);
    }
    if (!report_exercise(settings, state, &error))
        return complain(&error);

    struct exercise_summary summary = exercise_sum_up(&state->exercise);
    return chosen && summary.finished == chosen && !summary.unrestored ? EXIT_DONE : EXIT_FAILED;
}

static int run(const void *untyped, char **operands __attribute__((unused)))
{
    const struct settings *settings = untyped;

    if (settings->exercise)
        return run_exercise(settings);
    if (!settings->yes && !settings->gpus && !settings->sudo && !settings->output)
        return run_check(settings);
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

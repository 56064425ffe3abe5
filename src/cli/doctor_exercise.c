#include "cli/doctor_exercise.h"

#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "base/places.h"
#include "cli/child.h"
#include "cli/commands.h"
#include "cli/overseeing.h"
#include "doctor/exercise_report.h"

struct outing {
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

/* All that can be refused is, before a GPU is touched. */
static bool prepare(const struct settings *settings, struct outing *outing, struct error *error)
{
    if (!settings->yes && !isatty(STDIN_FILENO))
        return refuse(error, "--exercise changes GPUs, and there is no terminal to ask at "
                             "(add --yes)");
    name_report(&outing->output, settings->output);
    if (settings->html && strcmp(settings->html, outing->output.text) == 0)
        return refuse(error, "the report and the page need a file each");
    outing->exercise.simulated = environment(ENV_SIMULATION);
    return (!settings->gpus || parse_gpus(settings->gpus, &outing->named, error)) &&
           become_sudo_user(&outing->was_root, error) &&
           file_check_writable(outing->output.text, error) &&
           (!settings->html || file_check_writable(settings->html, error)) &&
           exercise_choose(&outing->exercise, &outing->named, error);
}

static void announce(const struct exercise *exercise, int chosen)
{
    fprintf(stderr,
            "This will run each GPU below at full load, lower its clocks and its power limit, and\n"
            "put them back. It takes them one at a time, for about %d s in all.\n\n",
            chosen * GPU_TEST_S);
    for (int i = 0; i < exercise->count; i++) {
        const struct gpu_test *gpu_test = &exercise->gpu_tests[i];

        fprintf(stderr, "  %s%s%s\n", phrase_of_gpu(&gpu_test->capabilities).text,
                *gpu_test->excuse.text ? " will be left alone: " : "", gpu_test->excuse.text);
    }
    fputs("\nA clock that was locked by hand (nvidia-smi -lgc or -lmc) cannot be read back, and\n"
          "will be left unlocked.\n\n",
          stderr);
}

static bool ask(struct error *error)
{
    char line[64] = "";

    fputs("Go on? [y/N] ", stderr);
    if (fgets(line, sizeof line, stdin))
        line[strcspn(line, "\n")] = '\0';
    const char *answer = text_trim(line);
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0 ||
           fail(error, "nothing was changed");
}

/* A private daemon that has died is cleared up after at once, so that this can be checked too. */
static bool is_interrupted(void *self)
{
    struct outing *outing = self;
    struct error error;

    if (!private_daemon_check(&outing->daemon, &error))
        warn(&outing->warnings, "%s", error.text);
    return is_signal_pending();
}

static bool work_out(const struct settings *settings, struct outing *outing, struct error *error)
{
    struct exercise *exercise = &outing->exercise;
    struct path socket;
    struct host host = {socket.text, outing, is_interrupted};

    if (!find_daemon(&outing->daemon, outing->was_root, settings->sudo, &socket, error))
        return false;
    block_signals();
    for (int i = 0; i < exercise->count; i++) {
        struct gpu_test *gpu_test = &exercise->gpu_tests[i];

        if (!*gpu_test->excuse.text && is_signal_pending())
            error_set(&gpu_test->excuse, false, "the exercise was interrupted");
        if (*gpu_test->excuse.text)
            continue;
        say("exercising %s", phrase_of_gpu(&gpu_test->capabilities).text);
        gpu_test_run(gpu_test, &host);
    }
    if (!private_daemon_stop(&outing->daemon, error))
        warn(&outing->warnings, "%s", error->text);
    return true;
}

/* The terminal comes first, so that a file that cannot be written loses nothing. */
static bool report(const struct settings *settings, struct outing *outing, struct error *error)
{
    const struct exercise *exercise = &outing->exercise;
    struct warnings *warnings = &outing->warnings;

    exercise_warn(exercise, warnings);
    print_warnings(warnings);
    if (!settings->json)
        text_print_exercise(stdout, exercise);
    else if (!print_json(json_of_exercise(exercise), warnings, error))
        return false;
    fflush(stdout);
    if (!json_write(outing->output.text, json_with_warnings(json_of_exercise(exercise), warnings),
                    error))
        return false;
    say("the report is in %s, which can be attached to a bug", outing->output.text);
    return !settings->html || html_write_exercise(settings->html, exercise, warnings, error);
}

int run_exercise(const struct settings *settings)
{
    SCRATCH(arena);
    struct outing *outing = NEW(&arena, struct outing, 1);
    struct error error = {.text = "out of memory"};

    if (!outing || !prepare(settings, outing, &error))
        return complain(&error);
    int chosen = exercise_sum_up(&outing->exercise).chosen;
    if (chosen) {
        announce(&outing->exercise, chosen);
        if ((!settings->yes && !ask(&error)) || !work_out(settings, outing, &error))
            return complain(&error);
    }
    if (!report(settings, outing, &error))
        return complain(&error);

    struct upshot upshot = exercise_sum_up(&outing->exercise);
    return chosen && upshot.finished == chosen && !upshot.unrestored ? EXIT_DONE : EXIT_FAILED;
}

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/child.h"
#include "cli/private_daemon.h"
#include "cli/surveying.h"
#include "cli/wrapper.h"
#include "formats/event_file.h"
#include "formats/log_file.h"
#include "recorder/sampler.h"
#include "report/json.h"
#include "wire/places.h"

#define CENSUS_PATIENCE_S 20
#define MOST_INTERVAL_S 60

struct settings {
    double interval_s, budget_w;
    const char *windows;
    struct tariff tariff;
    struct text_list labels;
    const char *output, *html;
    bool json;
};

static const struct option options[] = {
    {OPTION("interval", "S", QUANTITY, interval_s, "between readings"), .dimension = SECONDS,
     .fallback = "100ms"},
    {OPTION("label", "KEY=VALUE", TEXTS, labels,
            "for compare: name, architecture, precision, batch, loss or score")},
    OPTIONS_SURVEY,
    OPTIONS_WRAPPER,
    {0},
};

struct watch {
    const struct settings *settings;
    char **command;
    struct survey_options wanted;
    struct label labels[REPEATS_MAX];
    struct path page; /* empty for none */
    struct run_folder folder;
    struct switchboard board;
    struct recorder recorder;
    struct sampler sampler;
    bool recording, started;
};

static bool parse_label(const char *text, struct label *label, struct error *error)
{
    int length = (int)strcspn(text, "=");
    struct error fault;
    double batch;

    if (length == 0 || !text[length] || !text[length + 1])
        return refuse(error, "--label \"%.60s\" is not KEY=VALUE (write precision=bf16)", text);
    if (!text_format(label->key, sizeof label->key, "%.*s", length, text) ||
        !TEXT_COPY(label->value, text + length + 1))
        return refuse(error,
                      "--label \"%.60s\" is too long (a key may have %d bytes, and a value %d)",
                      text, LABEL_KEY_SIZE - 1, MESSAGE_SIZE - 1);
    if (strcmp(label->key, "batch") == 0 && !quantity_parse(label->value, WHOLE, &batch, &fault))
        return refuse(error, "--label batch %s", fault.text);
    if ((strcmp(label->key, "loss") == 0 || strcmp(label->key, "score") == 0) &&
        isnan(label_number(label->value)))
        return refuse(error, "--label %s \"%.60s\" is not a number (write 2.31)", label->key,
                      label->value);
    return true;
}

/* This process's number if a launcher has started several, each under its own `measure`; or -1. */
static long find_task(void)
{
    static const char *const pairs[][2] = {{"RANK", "WORLD_SIZE"},
                                           {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

    for (int i = 0; i < COUNT_OF(pairs); i++) {
        const char *task = environment(pairs[i][0]), *tasks = environment(pairs[i][1]);
        if (task && tasks && strtol(tasks, NULL, 10) > 1)
            return strtol(task, NULL, 10);
    }
    return -1;
}

/* Tasks that were all given one folder get one each within it. The first writes the page. */
static bool choose_outputs(struct watch *watch, struct error *error)
{
    const char *output = watch->settings->output, *html = watch->settings->html;
    long task = find_task();
    struct path own;

    if (output && task >= 0) {
        text_format(own.text, sizeof own.text, "%s/task-%ld", output, task);
        output = own.text;
    }
    if (html && task > 0)
        html = NULL;
    TEXT_COPY(watch->page.text, html ? html : "");
    return reserve_outputs(&watch->folder, output, html, watch->command, error);
}

/* Only a mistake on the command line stops the job from being run. */
static bool prepare(struct watch *watch, struct error *error)
{
    const struct settings *settings = watch->settings;
    bool was_root;

    if (settings->interval_s < LEAST_INTERVAL_S || settings->interval_s > MOST_INTERVAL_S)
        return refuse(error, "--interval must be from %g ms to %d s", 1e3 * LEAST_INTERVAL_S,
                      MOST_INTERVAL_S);
    for (int i = 0; i < settings->labels.count; i++)
        if (!parse_label(settings->labels.items[i], &watch->labels[i], error))
            return false;
    if (!read_survey_options(settings->budget_w, settings->windows, settings->tariff,
                             &watch->wanted, error) ||
        !become_sudo_user(&was_root, error))
        return false;
    if (was_root && setresuid(getuid(), getuid(), getuid()) < 0)
        return fail(error, "cannot give up root (measure needs no sudo)");
    if (was_root)
        say("the job runs as %s, with the environment that sudo left (measure needs no sudo)",
            getenv("USER"));
    return choose_outputs(watch, error);
}

static void say_warning(const char *text)
{
    say("warning: %s", text);
}

static double find_epoch_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec - clock_now_s();
}

static bool start_recording(struct watch *watch, struct error *error)
{
    struct run_folder *folder = &watch->folder;
    struct recorder_options wanted = {
        .interval_s = watch->settings->interval_s, .epoch_s = find_epoch_s(), .say = say_warning};
    struct census census;

    if (!census_take(CENSUS_PATIENCE_S, &census, error) ||
        !run_folder_open(folder, watch->command, error))
        return false;
    wanted.power = run_folder_add_file(folder, POWER_FILE, POWER_HEADING, error);
    if (!wanted.power)
        return false;
    wanted.events = run_folder_add_file(folder, EVENTS_FILE, "", error);
    if (!wanted.events) {
        fclose(wanted.power);
        return false;
    }
    recorder_open(&watch->recorder, &wanted, &census, clock_now_s());
    for (int i = 0; i < watch->settings->labels.count; i++)
        recorder_label(&watch->recorder, watch->labels[i].key, watch->labels[i].value);
    sampler_start(&watch->sampler, &watch->recorder);
    return true;
}

/* With no socket for a daemon, not even an older library in the job can reach one. */
static void begin(struct watch *watch)
{
    struct error error;

    watch->board.listener = -1;
    setenv(ENV_LEADER, "", 1);
    unsetenv(ENV_SOCKET);
    watch->recording = start_recording(watch, &error);
    if (!watch->recording)
        say("measuring nothing: %s", error.text);
    else if (hook_job(&watch->board, &error))
        setenv(ENV_RECORDER, watch->board.socket.text, 1);
    else
        say("warning: steps, phases and tokens will not be seen: %s", error.text);
}

static bool hear(void *recorder, struct link *link)
{
    return recorder_hear(recorder, link, clock_now_s());
}

static int attend_job(struct watch *watch)
{
    struct recorder *recorder = &watch->recorder;
    double due_s = watch->recording ? 0 : INFINITY;
    struct error error;
    struct child job;
    bool running = child_start(&job, watch->command, &error);

    if (!running)
        say("%s", error.text);
    watch->started = running;
    while (running) {
        switchboard_wait(&watch->board, job.signals, due_s - clock_now_s());
        running = child_check(&job);
        switchboard_hear(&watch->board, (struct audience){recorder, hear});
        if (clock_now_s() >= due_s) {
            sampler_extend(&watch->sampler, recorder);
            recorder_tend(recorder, clock_now_s());
            due_s = clock_now_s() + RECORDER_PERIOD_S;
        }
    }
    return job.status;
}

/* The summary is made from the folder alone, as `analyze` would make it. */
static bool report(struct watch *watch, struct recording *recording, struct error *error)
{
    SCRATCH(arena);
    const char *folder = watch->folder.path.text, *page = watch->page.text;
    struct warnings warnings = watch->recorder.warnings;
    struct measurement found;
    struct path summary;

    if (!log_read_folder(folder, recording, &warnings, error) ||
        !measurement_make(recording, folder, &watch->wanted, &arena, &found, &warnings, error))
        return false;
    for (int i = watch->recorder.warnings.count; i < warnings.count; i++)
        say_warning(warnings.text[i]);
    if (!watch->settings->json)
        text_print_measurement(stderr, &found);
    if (!path_join(&summary, folder, "summary.json", error) ||
        !json_write(summary.text, json_with_warnings(json_of_measurement(&found), &warnings),
                    error))
        return false;
    say("the run's files are in %s", folder);
    if (*page && !html_write_measurement(page, &found, watch->command, &warnings, error))
        return false;
    if (*page)
        say("the report is in %s", page);
    return true;
}

/* So that the same folder will do once the command has been put right. */
static void discard_record(const char *folder)
{
    static const char *const names[] = {"run.json", POWER_FILE, EVENTS_FILE};
    struct error unused;
    struct path path;

    for (int i = 0; i < COUNT_OF(names); i++)
        if (path_join(&path, folder, names[i], &unused))
            unlink(path.text);
}

static void conclude(struct watch *watch)
{
    struct recording recording = {0};
    struct error error;
    bool stopped = sampler_stop(&watch->sampler, &watch->recorder);

    recorder_finish(&watch->recorder, clock_now_s());
    if (watch->started && !report(watch, &recording, &error))
        say("there is no summary: %s", error.text);
    recording_free(&recording);
    if (stopped)
        recorder_free(&watch->recorder);
    if (!watch->started)
        discard_record(watch->folder.path.text);
}

static int run(const void *settings, char **operands)
{
    static struct watch watch; /* a thread that is stuck in the driver may outlive this call */
    struct error error;

    watch.settings = settings;
    watch.command = operands;
    if (!prepare(&watch, &error)) {
        run_folder_close(&watch.folder);
        return complain(&error);
    }
    begin(&watch);

    int status = attend_job(&watch);
    switchboard_close(&watch.board);
    if (watch.recording)
        conclude(&watch);
    run_folder_close(&watch.folder);
    return status;
}

const struct command measure_command = {
    .name = "measure",
    .operands = "-- COMMAND...",
    .summary = "Record a command's power and energy, and change nothing",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "cli/watch.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/child.h"
#include "cli/sidecar.h"
#include "cli/surveying.h"
#include "session/launcher.h"

#define VISIBLE_GPUS_PATIENCE_S 20

struct watch *watch_get(void)
{
    static struct watch watch;

    return &watch;
}

/* Tasks that were all given one folder get one each within it. The first writes the page. */
bool watch_reserve(struct watch *watch, const char *output, const char *html, struct error *error)
{
    struct task task = launcher_task();
    struct path own;

    if (output && task.count > 1) {
        text_format(own.text, sizeof own.text, "%s/task-%ld", output, task.number);
        output = own.text;
    }
    if (html && task.number > 0)
        html = NULL;
    TEXT_COPY(watch->page.text, html ? html : "");
    if (reserve_outputs(&watch->folder, output, html, watch->command, error))
        return true;
    run_folder_close(&watch->folder);
    return false;
}

static void say_warning(const char *text)
{
    say("warning: %s", text);
}

static bool start_recording(struct watch *watch, struct error *error)
{
    struct run_folder *folder = &watch->folder;
    struct recorder_options wanted = {.interval_s = watch->interval_s,
                                      .epoch_s = clock_epoch_s() - clock_now_s(),
                                      .say = say_warning,
                                      .changes_job = watch->overseer.self};
    struct visible_gpus visible_gpus;

    if (!visible_gpus_take(VISIBLE_GPUS_PATIENCE_S, &visible_gpus, error) ||
        !run_folder_open(folder, watch->command, error))
        return false;
    if (watch->overseer.self)
        launcher_keep_own_gpus(&visible_gpus);
    if (visible_gpus.count + watch->more_gpus.count > VISIBLE_GPUS_MAX)
        return fail(error, "with those in --gpus there are over %d GPUs", VISIBLE_GPUS_MAX);
    for (int i = 0; i < watch->more_gpus.count; i++)
        memcpy(visible_gpus.names[visible_gpus.count++], watch->more_gpus.names[i], GPU_TEXT_SIZE);
    wanted.power = run_folder_add_file(folder, POWER_FILE, POWER_HEADING, error);
    if (!wanted.power)
        return false;
    wanted.events = run_folder_add_file(folder, EVENTS_FILE, "", error);
    if (!wanted.events) {
        fclose(wanted.power);
        return false;
    }
    recorder_open(&watch->recorder, &wanted, &visible_gpus, clock_now_s());
    for (int i = 0; i < watch->label_count; i++)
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
    if (watch->steers)
        setenv(ENV_STEER, "1", 1);
    else
        unsetenv(ENV_STEER);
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
    struct overseer overseer = watch->overseer;
    double due_s = watch->recording ? 0 : INFINITY, tick_s = overseer.self ? due_s : INFINITY;
    struct child job = {.signals = STDIN_FILENO};
    struct error error;
    bool running =
        watch->sidecar ? sidecar_start(&error) : child_start(&job, watch->command, &error);

    if (!running)
        say("%s", error.text);
    watch->started = running;
    while (running) {
        rank_server_wait(&watch->board, job.signals, lesser(due_s, tick_s) - clock_now_s());
        running = watch->sidecar ? sidecar_check() : child_check(&job);
        rank_server_hear(&watch->board, (struct audience){recorder, hear});

        double now_s = clock_now_s();
        if (overseer.self && now_s >= tick_s) {
            overseer.tick(overseer.self, now_s);
            tick_s = (floor(now_s / overseer.period_s) + 1) * overseer.period_s;
        }
        if (now_s >= due_s) {
            sampler_extend(&watch->sampler, recorder);
            recorder_tend(recorder, now_s);
            due_s = now_s + RECORDER_PERIOD_S;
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

    if (!run_read_power(folder, recording, &warnings, error) ||
        !measurement_make(recording, folder, &watch->wanted, &arena, &found, &warnings, error))
        return false;
    for (int i = watch->recorder.warnings.count; i < warnings.count; i++)
        say_warning(warnings.text[i]);
    if (watch->overseer.self)
        watch->overseer.describe(watch->overseer.self, &found);

    DOCUMENT(document, *page ? page : NULL, &warnings);
    json_t *result = json_with_warnings(json_of_measurement(&found), &warnings);

    found.held_to_budget = found.budget_result;
    document_code(&document, watch->command);
    describe_budget(&document, result);
    describe_sweep(&document, result);
    describe_measurement(&document, &found);
    if ((!watch->json && !document_print(stderr, &document, error)) ||
        !path_join(&summary, folder, SUMMARY_FILE, error)) {
        json_decref(result);
        return false;
    }
    if (!json_write(summary.text, result, error))
        return false;
    say("the run's files are in %s", folder);
    if (!document_write_page(&document, error))
        return false;
    if (*page)
        say("the report is in %s", page);
    return true;
}

/* So that the same folder will do once the command has been put right. */
static void discard_record(const char *folder)
{
    static const char *const names[] = {RUN_FILE, POWER_FILE, EVENTS_FILE, TURNS_FILE};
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

int watch_job(struct watch *watch)
{
    struct overseer overseer = watch->overseer;

    begin(watch);
    if (overseer.self && watch->recording)
        overseer.start(overseer.self);

    int status = attend_job(watch);
    rank_server_close(&watch->board);
    if (overseer.self)
        overseer.stop(overseer.self);
    if (watch->recording)
        conclude(watch);
    run_folder_close(&watch->folder);
    return status;
}

#include <math.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/child.h"
#include "cli/install.h"
#include "cli/overseeing.h"
#include "cli/private_daemon.h"
#include "cli/run_budget.h"
#include "cli/sidecar.h"
#include "cli/wrapper.h"
#include "daemon/client/query.h"
#include "report/outcome_report.h"
#include "report/plan_report.h"
#include "session/launcher.h"
#include "session/site_link.h"

/* How long a job may run without a step before that is mentioned. */
#define NOTICE_S 30

static const struct option options[] = {
    {OPTION("slowdown", "P%", QUANTITY, slowdown,
            "allowed against the job's own baseline (default 0.5%)"),
     .dimension = SHARE},
    {OPTION("switch-time", "S", QUANTITY, switch_s,
            "how long a clock change takes to act (default: as measured)"),
     .dimension = SECONDS},
    {OPTION("kernels", NULL, FLAG, kernels,
            "experimental: also change clocks for regions of kernels")},
    {OPTION("memory-clock", NULL, FLAG, memory_clock, "with --kernels, the memory clock too")},
    {OPTION("pausable", NULL, FLAG, pausable,
            "let the site pause the job between steps when power is short; not with a budget")},
    OPTION_BUDGET("hold all the job's GPUs together to this power"),
    {OPTION("budget-file", "FILE", TEXT, budget_file,
            "the same, from a file that may change as it runs")},
    {OPTION("window", "S", QUANTITY, terms.window_s,
            "over which the budget is judged (default 1s)"),
     .dimension = SECONDS},
    {OPTION("violations", "P%", QUANTITY, terms.violations,
            "the share of windows that may exceed it (default 1%)"),
     .dimension = SHARE},
    {OPTION("steer", "LEVER", TEXT, steer,
            "concurrency: also generate batches in waves, which needs no privilege"),
     .choices = "concurrency"},
    OPTION_POLICY,
    OPTION_GPUS,
    OPTION_SUDO,
    OPTIONS_WRAPPER,
    {OPTION("sidecar", NULL, FLAG, sidecar, NULL)},
    {0},
};

struct run {
    const struct settings *settings;
    char **command;
    struct energy_control energy_control;
    struct run_folder folder;
    struct rank_server board;
    struct private_daemon daemon;
    struct path cache;
    struct error no_control_reason;
    struct saving_notice notice;
    bool reports; /* for the whole job, of which other runs may have other ranks */
};

/* Until a run is known to speak for the job, it mentions only what befalls its own node. */
static void say_warnings(const char *text)
{
    if (text_starts_with(text, "warning: "))
        say_line(text);
}

static const char *find_cache(struct path *path)
{
    const char *own = environment(ENV_CACHE_DIR), *shared = environment("XDG_CACHE_HOME");
    const char *home = environment("HOME");
    struct error unused;

    if (own)
        return own;
    if (shared ? path_join(path, shared, "wattshed", &unused)
               : home && path_join(path, home, ".cache/wattshed", &unused))
        return path->text;
    return NULL;
}

static bool show_daemon(struct run *run, bool was_root, struct error *error)
{
    struct path socket;

    return find_daemon(&run->daemon, was_root, run->settings->sudo, &socket, error) &&
           (setenv(ENV_SOCKET, socket.text, 1) == 0 || fail_memory(error));
}

/* The driver injects one library only, and a profiler's comes first. */
static bool inject_tracer(struct error *error)
{
    struct path tracer;

    if (environment(ENV_INJECTION))
        return fail(error, "another profiler has set " ENV_INJECTION);
    if (!installed_path(TRACER_FILE, &tracer, error) || access(tracer.text, R_OK) != 0)
        return fail(error, "this Wattshed has no kernel tracer (build it with CUPTI's headers)");
    return setenv(ENV_INJECTION, tracer.text, 1) == 0 || fail_memory(error);
}

/* Only a mistake on the command line stops the job from being run. */
static bool prepare(struct run *run, struct error *error)
{
    const struct settings *settings = run->settings;
    struct energy_control *energy_control = &run->energy_control;
    bool was_root;

    if (!become_sudo_user(&was_root, error) ||
        !reserve_outputs(&run->folder, settings->output, settings->html, run->command, error))
        return false;
    if (was_root)
        say_who_runs_job(SUDO_OPTION_ADVICE);

    energy_control->options = (struct energy_control_options){
        .slowdown = isnan(settings->slowdown) ? DEFAULT_SLOWDOWN : settings->slowdown,
        .switch_s = settings->switch_s,
        .by_region = settings->kernels,
        .memory_clock = settings->memory_clock,
        .pausable = settings->pausable,
        .cache_folder = find_cache(&run->cache),
        .folder = &run->folder,
        .say = say_line,
    };
    name_run(energy_control->options.run);
    if (!hook_job(&run->board, error)) {
        energy_control_stop(energy_control, error->text);
    } else if (!show_daemon(run, was_root, &run->no_control_reason)) {
        energy_control->options.no_control_reason = run->no_control_reason.text;
        setenv(ENV_NO_CONTROL_REASON, run->no_control_reason.text, 1);
    } else if (settings->kernels && !inject_tracer(error)) {
        energy_control_stop_regions(energy_control, error->text);
    }
    return true;
}

/* The run above rank 0 speaks for the job. While no run is known to have it, the first one does. */
static bool may_speak(const struct run *run)
{
    return run->board.leads || (!run->board.moved && launcher_is_first());
}

static void speak_up(struct energy_control *energy_control)
{
    if (energy_control->options.say != say_line && *energy_control->stop_reason)
        say_line(energy_control->stop_reason);
    energy_control->options.say = say_line;
}

static void take_lead(struct run *run)
{
    struct error error;

    run->reports = true;
    speak_up(&run->energy_control);
    if (!run_folder_open(&run->folder, run->command, &error) ||
        !run_folder_start_steps(&run->folder, &error))
        warn(&run->energy_control.warnings, "there is no run folder: %s", error.text);
}

static void give_notice(struct run *run)
{
    struct energy_control *energy_control = &run->energy_control;

    if (!may_speak(run))
        return;
    speak_up(energy_control);
    if (energy_control->steps == 0 && !*energy_control->stop_reason)
        say("no training steps seen in the first %d seconds, which is normal while a job loads or "
            "compiles (if it is training already, it must use " STEP_SOURCES ")",
            NOTICE_S);
}

/* The daemon shows the whole job's saving with the GPU of its first rank. */
static void tell_saving(struct run *run, bool is_last)
{
    const struct energy_control *energy_control = &run->energy_control;

    if (run->reports && energy_control->rank_table.size &&
        !energy_control->options.no_control_reason)
        saving_notice_send(&run->notice, energy_control->rank_table.members[0].hello.gpu.uuid,
                           ledger_saved_j(&energy_control->history.ledger), is_last);
}

static bool hear(void *energy_control, struct link *link)
{
    return energy_control_receive(energy_control, link);
}

static int attend_job(struct run *run)
{
    struct energy_control *energy_control = &run->energy_control;
    double notice_s = clock_now_s() + NOTICE_S, site_link_s = INFINITY;
    bool sidecar = run->settings->sidecar;
    struct child job = {.signals = STDIN_FILENO};
    struct error error;
    bool running = sidecar ? sidecar_start(&error) : child_start(&job, run->command, &error);

    if (!running)
        energy_control_stop(energy_control, error.text);
    if (!*energy_control->stop_reason)
        energy_control->options.say = say_warnings;
    while (running) {
        rank_server_wait(&run->board, job.signals, lesser(notice_s, site_link_s) - clock_now_s());
        running = sidecar ? sidecar_check() : child_check(&job);
        if (!private_daemon_check(&run->daemon, &error))
            warn(&energy_control->warnings, "%s", error.text);
        rank_server_hear(&run->board, (struct audience){energy_control, hear});
        energy_control->relay_delay_s = run->board.relays ? DETOUR_S : 0;
        if (run->board.leads && !run->reports)
            take_lead(run);
        energy_control_update(energy_control);
        /* A job that is told to stop, or to save its work, has to be running for that. */
        if (energy_control->options.pausable && (job.signalled || is_signal_pending()))
            energy_control->options.pausable = false;
        site_link_s = site_link_poll(energy_control, clock_now_s());
        tell_saving(run, false);
        if (clock_now_s() >= notice_s) {
            give_notice(run);
            notice_s = INFINITY;
        }
    }
    return job.status;
}

static void report(struct run *run)
{
    const struct settings *settings = run->settings;
    const struct warnings *warnings = &run->energy_control.warnings;
    struct outcome outcome = energy_control_finish(&run->energy_control);
    const char *folder = run->folder.path.text;
    struct error error;
    struct path path;

    outcome.simulated = environment(ENV_SIMULATION);

    DOCUMENT(document, settings->html, warnings);
    json_t *result = json_with_warnings(json_of_outcome(&outcome), warnings);

    document.title = "Wattshed run";
    document_code(&document, run->command);
    describe_saving(&document, result);
    if (!settings->json && !document_print(stderr, &document, &error))
        complain(&error);
    if (run->folder.steps) {
        if (!path_join(&path, folder, SUMMARY_FILE, &error) ||
            !json_write(path.text, json_incref(result), &error))
            complain(&error);
        else if (outcome.steps)
            say("the run's files are in %s", folder);
    }
    json_decref(result);
    if ((outcome.plan && !describe_plan_charts(&document, outcome.pipeline, outcome.plan,
                                               (struct curve){0}, &error)) ||
        !document_write_page(&document, &error))
        complain(&error);
    else if (settings->html)
        say("the report is in %s", settings->html);
}

static void conclude(struct run *run)
{
    if (!run->reports && !run->board.greeted && may_speak(run))
        take_lead(run);
    energy_control_update(&run->energy_control);
    if (run->reports) {
        report(run);
    } else if (may_speak(run)) {
        speak_up(&run->energy_control);
        energy_control_finish(&run->energy_control);
    }
}

static int run_for_energy(const struct settings *settings, char **operands)
{
    SCRATCH(arena);
    struct run *run = NEW(&arena, struct run, 1);
    struct error error = {.text = "out of memory"};

    if (!run)
        return complain(&error);
    run->settings = settings;
    run->command = operands;
    if (!prepare(run, &error)) {
        run_folder_close(&run->folder);
        return complain(&error);
    }

    int status = attend_job(run);
    if (!private_daemon_stop(&run->daemon, &error))
        warn(&run->energy_control.warnings, "%s", error.text);
    conclude(run);
    tell_saving(run, true);

    rank_server_close(&run->board);
    energy_control_free(&run->energy_control);
    run_folder_close(&run->folder);
    return status;
}

static int run(const void *given, char **operands)
{
    const struct settings *settings = given;
    bool budgeted = !isnan(settings->terms.budget_w) || settings->budget_file;
    struct error error;

    if (budgeted && (!isnan(settings->slowdown) || !isnan(settings->switch_s)))
        error_set(&error, true,
                  "--slowdown and --switch-time do not go with a budget, which decides the speed");
    else if (budgeted && (settings->kernels || settings->pausable))
        error_set(&error, true, "%s does not go with a budget",
                  settings->kernels ? "--kernels" : "--pausable");
    else if (settings->memory_clock && !settings->kernels)
        error_set(&error, true, "--memory-clock needs --kernels");
    else if (!budgeted && (settings->steer || settings->policy || settings->gpus ||
                           !isnan(settings->terms.window_s) || !isnan(settings->terms.violations)))
        error_set(&error, true,
                  "--steer, --policy, --gpus, --window and --violations need --budget");
    else if (!budgeted)
        return run_for_energy(settings, operands);
    else
        return run_on_budget(settings, operands);
    return complain(&error);
}

const struct command run_command = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "Train on less energy at the same speed, or within a budget",
    .details = "It learns the job over its first steps, gives each pass its own clock, guards the "
               "slowdown, and reports what was saved. With --budget it holds the job's GPUs to "
               "that power instead. Changing a GPU needs a running wattshedd, root or --sudo; "
               "without those it only measures, or steers. Whatever goes wrong, the job runs on.",
    .example = "wattshed run --sudo -- torchrun --nproc-per-node 4 train.py",
    .options = options,
    .operand_count = WRAPS_COMMAND,
    .settings_size = sizeof(struct settings),
    .run = run,
};

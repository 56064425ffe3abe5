#include "session/launch.h"

#include <math.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"
#include "daemon/client/query.h"
#include "daemon/client/stale_leases.h"
#include "session/child.h"
#include "session/host_sensor.h"
#include "session/install.h"
#include "session/launcher.h"
#include "session/lease_holder.h"
#include "session/private_daemon.h"
#include "session/progress_server.h"
#include "session/rank_server.h"

#define GPU_LIST_PATIENCE_S 20
#define FIRST_READING_PATIENCE_S 5
#define FIRST_READING_POLL_S 0.002
#define LAST_READING_PATIENCE_S 1
#define COUNTER_LAG_S 0.1
#define SETTINGS_ACT_S 0.25

enum { SETTING_ROUNDS = 3 }; /* for the leases, the limits, and clocks where those are refused */

struct live_session {
    const struct launch_options *options;
    struct session session;
    bool has_session; /* without one, the job only runs */
    pthread_t sensor_threads[VISIBLE_GPUS_MAX];
    bool sensor_started[VISIBLE_GPUS_MAX];
    int sensors_tried;
    struct host_sensor host;
    struct rank_server server;
    struct progress_server progress_server;
    long shown_updates; /* of the progress */

    struct private_daemon daemon;
    struct path daemon_socket; /* empty for none */
    struct path usual_socket;  /* where a daemon would be, if the session needs none; or empty */
    struct error no_control;   /* why GPUs cannot be changed; or empty */
    struct error refusal;      /* why the job is not started; or empty */
    struct saving_notice notice;
    struct lease_holder holder; /* in use only while the session holds the leases */
};

static void say_about(const struct live_session *launch, const char *subject, const char *text)
{
    char line[2 * MESSAGE_SIZE];

    text_format(line, sizeof line, "%s%s", subject, text);
    launch->session.options.say(line);
}

/* Tasks that each keep a folder, and were all given the same one, get one each within it. */
static bool reserve_outputs(struct live_session *launch, const char **html, struct error *error)
{
    const char *output = launch->options->output;
    struct task task = launcher_task();
    struct run_folder *folder = &launch->session.folder;
    bool is_task = !session_only_saves(&launch->session.options) && task.count > 1;

    *html = is_task && task.number != 0 ? NULL : launch->options->html;
    if (launch->options->owns_output) {
        run_folder_adopt(folder, output);
        return true;
    }
    /* The page may be meant for the run folder, so that comes first. */
    if ((is_task && output ? run_folder_reserve_for_task(folder, output, task, error)
                           : run_folder_reserve(folder, output, error)) &&
        (!*html || file_check_writable(*html, error)))
        return true;
    run_folder_discard(folder);
    return false;
}

static bool needs_daemon(const struct session_options *options)
{
    const struct sweep_request *sweep = options->levers ? options->levers->sweep : NULL;

    if (options->dry_run)
        return false;
    return sweep ? levers_need_lease(sweep->wanted) : session_controls(options);
}

/* Whether it holds a budget or a ramp. */
static bool has_bound(const struct session_options *options)
{
    return options->levers && !options->levers->sweep && !options->dry_run;
}

static const char *name_bound(const struct session_options *options)
{
    return !levers_hold_ramp(options->levers)     ? "budget"
           : !levers_hold_budget(options->levers) ? "ramp"
                                                  : "budget with its ramp";
}

static bool list_gpus(const struct live_session *launch, struct visible_gpus *gpus,
                      struct error *error)
{
    const struct session_options *options = &launch->session.options;
    const struct visible_gpus *more = &launch->options->more_gpus;

    if (!visible_gpus_take(GPU_LIST_PATIENCE_S, gpus, error)) {
        gpus->count = 0;
        return session_only_saves(options); /* whose ranks will name theirs, or say why not */
    }
    if (session_controls(options))
        launcher_keep_own_gpus(gpus);
    if (gpus->count + more->count > VISIBLE_GPUS_MAX)
        return fail(error, "with those in --gpus there are over %d GPUs", VISIBLE_GPUS_MAX);
    for (int i = 0; i < more->count; i++)
        TEXT_COPY(gpus->names[gpus->count + i], more->names[i]);
    gpus->count += more->count;
    return true;
}

/* All sensors poll at the same times, to read the GPUs together. Returns whether to go on. */
static bool await_next_poll(struct sensor_group *group)
{
    double polls = floor((clock_now_s() - group->opened_s) / group->poll_s) + 1;
    double due_s = group->opened_s + polls * group->poll_s;

    pthread_mutex_lock(&group->mutex);
    while (!group->stopping && clock_now_s() < due_s)
        thread_wait(&group->stopped, &group->mutex, due_s);
    bool stopping = group->stopping;
    pthread_mutex_unlock(&group->mutex);
    return !stopping;
}

static void *read_gpu_until_stopped(void *argument)
{
    struct sensor *sensor = argument;

    if (!sensor_start(sensor))
        return NULL;
    do
        sensor_poll(sensor, clock_now_s());
    while (await_next_poll(sensor->group));
    sensor_poll(sensor, clock_now_s());
    sensor_finish(sensor);
    return NULL;
}

/* Each sensor has a thread, so that a GPU that hangs holds up no other. */
static void start_new_sensors(struct live_session *launch)
{
    const struct recorder *recorder = &launch->session.recorder;

    for (int gpu = launch->sensors_tried; gpu < recorder->gpu_count; gpu++)
        launch->sensor_started[gpu] =
            thread_start(&launch->sensor_threads[gpu], read_gpu_until_stopped,
                         recorder->gpus[gpu].sensor, "wattshed-gpu");
    launch->sensors_tried = recorder->gpu_count;
}

static void await_first_readings(const struct recorder *recorder)
{
    for (int gpu = 0; gpu < recorder->gpu_count; gpu++)
        while (sensor_status(recorder->gpus[gpu].sensor).state == SENSOR_STARTING &&
               clock_now_s() < recorder->sensors.opened_s + FIRST_READING_PATIENCE_S)
            clock_sleep(FIRST_READING_POLL_S);
}

/* A thread may stay stuck in the driver, so nothing that it uses may be freed or closed. */
static void stop_sensors(struct live_session *launch)
{
    struct recorder *recorder = &launch->session.recorder;

    clock_sleep(COUNTER_LAG_S);
    pthread_mutex_lock(&recorder->sensors.mutex);
    recorder->sensors.stopping = true;
    pthread_cond_broadcast(&recorder->sensors.stopped);
    pthread_mutex_unlock(&recorder->sensors.mutex);

    double until_s = clock_now_s() + LAST_READING_PATIENCE_S;
    for (int gpu = 0; gpu < launch->sensors_tried; gpu++)
        if (!launch->sensor_started[gpu] || !thread_join(launch->sensor_threads[gpu], until_s))
            recorder_note_stuck(recorder, gpu, clock_now_s());
}

/* The GPUs of --gpus come last. If the job sees all of them anyway, they are spares. */
static bool can_read_more_gpus(const struct live_session *launch)
{
    const struct recorder *recorder = &launch->session.recorder;
    int named = launch->options->more_gpus.count;

    for (int gpu = max_int(recorder->gpu_count - named, 0); gpu < recorder->gpu_count; gpu++)
        if (sensor_status(recorder->gpus[gpu].sensor).state == SENSOR_FAILED)
            return false;
    return named > 0;
}

/* Waves hold a budget without any GPU setting, and a sidecar's job has started already. */
static bool needs_control(const struct live_session *launch)
{
    const struct session_options *options = &launch->session.options;

    return has_bound(options) && !launch->options->sidecar &&
           (!session_steers(options) || levers_hold_ramp(options->levers));
}

/* A budget or a ramp is in force before the job starts. */
static void hold_leases(struct live_session *launch)
{
    struct session *session = &launch->session;

    if ((session->options.dry_run || *launch->daemon_socket.text) &&
        !lease_holder_request(&launch->holder, &launch->session.recorder,
                              launch->daemon_socket.text, &launch->no_control))
        lease_group_release(&session->leases);
    if (!session->options.levers)
        return;
    session->levers.job.knows_server = can_read_more_gpus(launch);
    if (*launch->no_control.text && !has_bound(&session->options))
        recorder_warn(&session->recorder, LEFT_ALONE, launch->no_control.text);
    for (int round = 0; round < SETTING_ROUNDS; round++) {
        lease_holder_await(&launch->holder, INFINITY);
        lever_control_poll(&session->levers, clock_now_s()); /* takes what the GPUs allow */
        lever_control_poll(&session->levers, clock_now_s()); /* sends the settings that follow */
    }
    if (has_bound(&session->options) && !*launch->no_control.text &&
        (needs_control(launch) || !leases_control_gpus(&session->levers.job.leases)))
        lever_control_check(&session->levers, &launch->no_control);
    session->leases.patient = has_bound(&session->options);
    if (session->leases.patient && session->leases.count)
        clock_sleep(SETTINGS_ACT_S);
}

/* A private daemon's GPUs are restored when it dies, so a budget or a ramp needs another. */
static void replace_daemon(struct live_session *launch)
{
    struct recorder *recorder = &launch->session.recorder;
    const char *bound = name_bound(&launch->session.options);
    bool replaced = false;
    struct error error;

    lease_group_release(&launch->session.leases);
    if (private_daemon_restart(&launch->daemon, &error)) {
        launch->daemon_socket = launch->daemon.socket;
        replaced = lease_holder_request(&launch->holder, &launch->session.recorder,
                                        launch->daemon_socket.text, &error);
    }
    if (replaced)
        recorder_warn(recorder, "wattshedd has stopped",
                      phrase_format("another now holds the %s", bound).text);
    else
        recorder_warn(recorder, phrase_format("the %s is no longer held", bound).text, error.text);
}

static bool export(const char *variable, const char *value, struct error *error)
{
    return setenv(variable, value, 1) == 0 || fail_memory(error);
}

/* Python finds the hooks by the sitecustomize in the boot folder. */
static bool hook_job(struct live_session *launch, struct error *error)
{
    const struct session_options *options = &launch->session.options;
    const char *socket = launch->server.socket.text;
    struct path boot, library;
    struct driver driver;

    return driver_load(&driver, error) && installed_path(PYTHON_PACKAGE "/_boot", &boot, error) &&
           installed_path(LIBRARY_FILE, &library, error) &&
           rank_server_open(&launch->server, error) &&
           prepend_to_variable("PYTHONPATH", boot.text, error) &&
           export(ENV_LIBRARY, library.text, error) && export(ENV_SESSION, socket, error) &&
           (!session_steers(options) || export(ENV_STEER, "1", error));
}

/* The driver injects one library only, and a profiler's comes first. */
static bool inject_tracer(struct error *error)
{
    struct path tracer;

    if (environment(ENV_INJECTION))
        return fail(error, "another profiler has set " ENV_INJECTION);
    if (!installed_path(TRACER_FILE, &tracer, error) || access(tracer.text, R_OK) != 0)
        return fail(error, "this Wattshed has no kernel tracer (build it with CUPTI's headers)");
    return export(ENV_INJECTION, tracer.text, error);
}

/* Tells the ranks where to ask for clocks, or why they cannot. */
static void offer_clocks(struct live_session *launch)
{
    struct session *session = &launch->session;
    bool proxied = session_holds_leases(&session->options);
    struct error error;

    if (*launch->no_control.text ||
        (proxied && !lease_holder_serve(&launch->holder, &launch->no_control))) {
        session->energy.no_control_reason = launch->no_control.text;
        export(ENV_NO_CONTROL, launch->no_control.text, &error);
        return;
    }
    export(ENV_SOCKET, proxied ? launch->holder.proxy.socket.text : launch->daemon_socket.text,
           &error);
    if (session->options.energy->by_region && !inject_tracer(&error))
        energy_control_stop_regions(&session->energy, error.text);
}

/* A job that is killed gets no summary, so an attempt says at its start where it is. */
static void describe_folder(struct live_session *launch)
{
    struct session *session = &launch->session;
    json_t *uuids = json_array();

    for (int gpu = 0; gpu < session->recorder.gpu_count; gpu++)
        uuids =
            json_append(uuids, json_string(sensor_status(session->recorder.gpus[gpu].sensor).uuid));
    run_folder_list_gpus(&session->folder, uuids);
    if (session->folder.attempt && *session->folder.at.text && session->role.first)
        say_about(launch, "the run folder holds files already, so this run's files are in ",
                  session->folder.path.text);
}

/*
 * `error` says why the job is not `hooked`, if it is not. Pauses cannot hold a ramp, since they
 * swing power by as much as a checkpoint does, and do not reach work that is not marked.
 */
static void fall_back_on_pauses(struct live_session *launch, bool hooked, struct error error)
{
    struct session *session = &launch->session;

    if (levers_hold_ramp(session->options.levers) && needs_control(launch)) {
        launch->refusal = launch->no_control;
        return;
    }
    if (levers_hold_ramp(session->options.levers))
        recorder_warn(&session->recorder, "the ramp is not held", launch->no_control.text);
    if (!levers_hold_budget(session->options.levers))
        return;
    if (hooked && lever_control_use_pauses(&session->levers, launch->server.socket.text,
                                           launch->no_control.text, &error))
        return;
    if (needs_control(launch))
        launch->refusal = error;
    else
        recorder_warn(&session->recorder, LEFT_ALONE, launch->no_control.text);
}

/* `error` is as above. */
static void offer_filler(struct live_session *launch, bool hooked, struct error error)
{
    struct session *session = &launch->session;

    if (hooked &&
        ramp_control_offer_filler(&session->levers.ramp, launch->server.socket.text, &error) &&
        export(ENV_FILLER, "1", &error))
        return;
    if (needs_control(launch))
        launch->refusal = error;
    else
        recorder_warn(&session->recorder, "there is no filler", error.text);
}

/* Returns whether there is a session. */
static bool prepare(struct live_session *launch)
{
    struct session *session = &launch->session;
    const struct launch_options *options = launch->options;
    struct visible_gpus gpus;
    struct error error;

    if (needs_daemon(&session->options) &&
        !find_daemon(&launch->daemon, options->was_root, options->sudo, &launch->daemon_socket,
                     &launch->no_control))
        *launch->daemon_socket.text = '\0';
    if (!session->options.dry_run)
        daemon_socket_path(&launch->usual_socket, &error);
    setenv(ENV_SESSION, "", 1); /* even with no socket, wattshed.auto must start no second run */
    unsetenv(ENV_SOCKET);
    unsetenv(ENV_NO_CONTROL);
    unsetenv(ENV_STEER);
    unsetenv(ENV_FILLER);
    if (!list_gpus(launch, &gpus, &error) ||
        !session_open(session, &gpus, clock_epoch_s() - clock_now_s(), clock_now_s(), &error)) {
        if (needs_control(launch))
            launch->refusal = error;
        else
            say_about(launch, "measuring nothing: ", error.text);
        return false;
    }
    if (count_stale_leases(&error))
        recorder_warn(&session->recorder, NULL, error.text);
    host_sensor_open(&launch->host, clock_now_s());
    start_new_sensors(launch);
    await_first_readings(&session->recorder);
    describe_folder(launch);
    if (session_holds_leases(&session->options))
        hold_leases(launch);
    if (has_bound(&session->options) && !session->options.energy)
        lease_holder_serve(&launch->holder, &error);

    bool hooked = hook_job(launch, &error);
    if (has_bound(&session->options) && *launch->no_control.text)
        fall_back_on_pauses(launch, hooked, error);
    else if (has_bound(&session->options) && session->options.levers->budget.ramp.fills)
        offer_filler(launch, hooked, error);
    if (*launch->refusal.text)
        return true;
    if (hooked && session->options.energy)
        offer_clocks(launch);
    else if (session->options.energy)
        energy_control_stop(&session->energy, error.text);
    else if (!hooked)
        recorder_warn(&session->recorder, "steps, phases and tokens will not be seen", error.text);
    return true;
}

/* A sidecar prints the variables that its process must set, as one line of JSON. */
static bool start_sidecar(struct error *error)
{
    static const char *const names[] = {ENV_SESSION, ENV_NO_CONTROL, ENV_SOCKET,  ENV_LIBRARY,
                                        ENV_STEER,   ENV_FILLER,     "PYTHONPATH"};
    json_t *variables = json_object();

    /* A scheduler signals all of a job's processes, and this one must stay for the report. */
    block_signals();
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        json_object_set_new(variables, names[i], value ? json_string(value) : json_null());
    }
    json_t *line = json_pack("{si so}", "version", WIRE_VERSION, "environment", variables);
    bool written = json_dumpfd(line, STDOUT_FILENO, 0) == 0 && write(STDOUT_FILENO, "\n", 1) == 1;
    json_decref(line);
    return written || fail(error, "the job is not listening to its sidecar");
}

static bool receive_message(void *session, struct link *link, bool remote)
{
    return session_receive(session, link, remote, clock_now_s());
}

/* The daemon shows the whole job's saving with the GPU of its first rank. */
static void send_saving(struct live_session *launch, bool is_last)
{
    const struct session *session = &launch->session;
    const struct ledger *ledger = &session->energy.history.ledger;
    struct estimate saved_j = {ledger_saved_j(ledger), ledger_saved_margin_j(ledger)};

    if (recorder_doubts_counter(&session->recorder))
        saved_j.margin += fabs(saved_j.value); /* so that it may be nothing */
    if (session->role.main && session->rank_table.size && *launch->daemon_socket.text)
        saving_notice_send(&launch->notice, launch->daemon_socket.text,
                           session->rank_table.ranks[0].hello.gpu.uuid, saved_j, is_last);
}

static void show_progress(struct live_session *launch)
{
    const struct session *session = &launch->session;
    const char *folder = session->folder.at.text, *obstacle = session->energy.stop_reason;

    if (session->progress.updates == launch->shown_updates || !session->progress.json)
        return;
    if (launch->shown_updates == 0)
        progress_server_open(&launch->progress_server, session->options.name);
    launch->shown_updates = session->progress.updates;

    const char *name = job_label(&session->recorder.event_totals, "name");
    progress_server_update(&launch->progress_server, session->progress.json,
                           json_pack("{sO? so? so? so?}", "command",
                                     json_object_get(session->folder.description, "command"),
                                     "name", *name ? json_string(name) : NULL, "folder",
                                     *folder ? json_string(path_resolve(folder).text) : NULL,
                                     "obstacle", *obstacle ? json_string(obstacle) : NULL));
}

/* Returns when the session is next due. */
static double serve_session(struct live_session *launch, const struct child *job)
{
    struct session *session = &launch->session;
    bool had_daemon = launch->daemon.pid;
    struct error error;

    if (!private_daemon_check(&launch->daemon, &error))
        recorder_warn(&session->recorder, "wattshedd has died", error.text);
    if (had_daemon && !launch->daemon.pid && has_bound(&session->options))
        replace_daemon(launch);
    rank_server_receive(&launch->server, receive_message, session);
    start_new_sensors(launch);
    /* A job that is told to stop, or to save its work, has to be running for that. */
    if (session->energy.options.pausable && (job->signalled || is_signal_pending()))
        session->energy.options.pausable = false;

    double due_s = session_poll(session, clock_now_s());
    host_sensor_poll(&launch->host, &session->recorder,
                     *launch->daemon_socket.text ? launch->daemon_socket.text
                                                 : launch->usual_socket.text,
                     clock_now_s());
    send_saving(launch, false);
    show_progress(launch);
    return due_s;
}

/* Returns whether the job started. A sidecar's job has ended when its standard input closes. */
static bool supervise_job(struct live_session *launch, int *status)
{
    bool sidecar = launch->options->sidecar;
    struct child job = {.ended = STDIN_FILENO};
    double due_s = launch->has_session ? 0 : INFINITY;
    char **command =
        launch->options->command ? launch->options->command : launch->session.options.command;
    struct error error;
    bool started = sidecar ? start_sidecar(&error) : child_start(&job, command, &error);

    if (!started)
        say_about(launch, "", error.text);
    if (launch->has_session)
        session_start(&launch->session, clock_now_s());
    for (bool running = started; running;) {
        running = !rank_server_wait(&launch->server, job.ended, due_s - clock_now_s());
        if (launch->has_session)
            due_s = serve_session(launch, &job);
    }
    if (started && !sidecar)
        child_wait(&job);
    *status = job.status;
    return started;
}

/* Returns whether there is anything to report. */
static bool end_session(struct live_session *launch, bool started)
{
    struct session *session = &launch->session;
    struct error error;

    lease_holder_close(&launch->holder);
    send_saving(launch, true);
    if (!private_daemon_stop(&launch->daemon, &error))
        recorder_warn(&session->recorder, NULL, error.text);
    stop_sensors(launch);
    host_sensor_close(&launch->host, &session->recorder, clock_now_s());

    bool reports = started && session_finish(session, clock_now_s());
    rank_server_close(&launch->server);
    progress_server_close(&launch->progress_server);
    return reports;
}

static void end_without_session(struct live_session *launch, bool started)
{
    const struct lever_options *levers = launch->session.options.levers;
    struct error error;

    if (started && levers && !levers->sweep)
        say_about(launch, "warning: ",
                  phrase_format("the %s was not held, since nothing could be measured",
                                name_bound(&launch->session.options))
                      .text);
    if (!private_daemon_stop(&launch->daemon, &error))
        say_about(launch, "warning: ", error.text);
}

bool launch_job(const struct session_options *session, const struct launch_options *options,
                struct launch_result *result, struct error *error)
{
    static struct live_session launch;
    struct random random = random_stream((uint64_t)(1e9 * clock_epoch_s()), (uint64_t)getpid());

    block_write_signals();
    launch.options = options;
    launch.server.listener = -1;
    lease_holder_open(&launch.holder, &launch.session.leases);
    launch.session.options = *session;
    launch.session.role.first = launcher_is_first();
    text_format(launch.session.options.name, RUN_NAME_SIZE, "%08x", (unsigned)random_bits(&random));
    if (!reserve_outputs(&launch, &result->html, error))
        return false;
    launch.has_session = prepare(&launch);

    bool refused = *launch.refusal.text;
    bool started = !refused && supervise_job(&launch, &result->status);
    if (!launch.has_session)
        end_without_session(&launch, started);
    result->session = launch.has_session && end_session(&launch, started) ? &launch.session : NULL;
    if (!result->session) /* so that the same folder will do once the command has been put right */
        run_folder_discard(&launch.session.folder);
    return !refused || fail(error, "the job was not started, since its %s cannot be held: %s",
                            name_bound(session), launch.refusal.text);
}

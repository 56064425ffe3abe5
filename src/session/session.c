#include "session/session.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "report/budget_report.h"
#include "report/ramp_report.h"
#include "report/saving_report.h"
#include "report/sweep_report.h"

#define NOTICE_S 30       /* without a step, after which that is mentioned */
#define RELAY_DELAY_S 0.5 /* a period of the relay each way, and time for long messages */
#define ROUNDING 0.001    /* of a period, so that rounding cannot put a tick or a poll off */
#define MOST_POLL_S 1
#define READING_TAKES_S 0.004 /* so a ramp is looked at just after each poll of the sensors */

/* Results are stored each second, or each hundredth of the run so far if that is longer. */
#define RESULT_PERIOD_S 1
#define RESULT_PERIOD_SHARE 0.01

/*
 * However long the interval, readings come often enough for a budget, and for each row to hold a
 * true mean. A whole number of them fit between two rows.
 */
static double choose_poll_s(const struct session_options *options)
{
    double most_s = levers_hold_ramp(options->levers) ? RAMP_PERIOD_S
                    : options->levers                 ? LIVE_JOB_PERIOD_S
                                                      : MOST_POLL_S;

    return options->interval_s / ceil(options->interval_s / most_s - ROUNDING);
}

static void open_recorder(struct session *session, const struct visible_gpus *gpus, double epoch_s,
                          double now_s)
{
    const struct session_options *options = &session->options;
    struct recorder *recorder = &session->recorder;

    recorder->sensors = (struct sensor_group){
        .file = session->folder.files[POWER_LOG],
        .epoch_s = epoch_s,
        .poll_s = choose_poll_s(options),
        .interval_s = options->interval_s,
        .reads_ranges = options->dry_run,
    };
    recorder->folder = &session->folder;
    recorder->say = options->say;
    recorder->quiet = session_only_saves(options);
    recorder->on_event = options->levers ? lever_control_event : NULL;
    recorder->context = &session->levers;
    recorder_open(recorder, gpus, now_s);
}

bool session_open(struct session *session, const struct visible_gpus *gpus, double epoch_s,
                  double now_s, struct error *error)
{
    const struct session_options *options = &session->options;
    const struct lever_options *levers = options->levers;
    struct run_folder *folder = &session->folder;
    struct folder_contents contents = {
        .command = options->command,
        .stats = &options->stats,
        .shared = session_only_saves(options),
        .logs = {[POWER_LOG] = true,
                 [EVENT_LOG] = true,
                 [PROGRESS_LOG] = true,
                 [RESULT_LOG] = session_controls(options),
                 [STEP_LOG] = options->energy,
                 [TURN_LOG] = session_steers(options),
                 [REQUEST_LOG] = options->dry_run,
                 [RAMP_LOG] = levers_hold_ramp(levers) && !options->dry_run},
    };
    bool has_folder = run_folder_open(folder, &contents, error);

    if (!has_folder && !(session_controls(options) && run_folder_open_nowhere(folder, &contents)))
        return false;
    open_recorder(session, gpus, epoch_s, now_s);
    session->leases =
        (struct lease_group){PTHREAD_MUTEX_INITIALIZER, options->name,
                             .dry_run = folder->files[REQUEST_LOG], .epoch_s = epoch_s};
    session->levers = (struct lever_control){levers, &session->recorder, &session->leases,
                                             .turns = folder->files[TURN_LOG]};
    if (levers)
        lever_control_open(&session->levers);
    if (options->energy)
        session->energy = (struct energy_control){.options = *options->energy,
                                                  .table = &session->rank_table,
                                                  .folder = folder,
                                                  .name = options->name,
                                                  .say = options->say,
                                                  .under_budget = levers,
                                                  .dry_run = options->dry_run};
    for (int i = 0; i < options->label_count; i++)
        recorder_label(&session->recorder, NULL, options->labels[i].key, options->labels[i].value);
    if (!has_folder)
        recorder_warn(&session->recorder, "there is no run folder", error->text);
    return true;
}

static double next_tick_s(double now_s, double period_s)
{
    return (floor(now_s / period_s + ROUNDING) + 1 - ROUNDING) * period_s;
}

void session_start(struct session *session, double now_s)
{
    session->tick_s = session->options.levers ? next_tick_s(now_s, LIVE_JOB_PERIOD_S) : INFINITY;
    session->ramp_tick_s = levers_hold_ramp(session->options.levers) ? now_s : INFINITY;
    session->notice_s = session->options.energy ? now_s + NOTICE_S : INFINITY;
    session->energy.muted = !*session->energy.stop_reason;
}

static void become_main(struct session *session)
{
    struct error error;

    if (session->role.main || !session->options.energy)
        return;
    session->role.main = true;
    energy_control_unmute(&session->energy);
    if (!run_folder_claim(&session->folder, &error))
        recorder_warn(&session->recorder, "the run's files stay in a subfolder", error.text);
}

/* A rank says hello again if its lease allows fewer clocks than its GPU has. */
static void take_hello(struct session *session, struct link *link, const struct hello *hello,
                       bool remote)
{
    struct job_rank *rank = rank_table_find(&session->rank_table, link);
    struct error error;

    if (rank) {
        if (session->options.energy)
            energy_control_narrow_clocks(&session->energy, rank, &hello->gpu);
        return;
    }
    session->role.has_ranks = true;
    if (hello->rank == 0)
        become_main(session);
    if (!remote)
        recorder_rank(&session->recorder, link, hello);

    bool joined = rank_table_join(&session->rank_table, link, hello, &error);
    if (joined) {
        session->rank_table.ranks[hello->rank].remote = remote;
        session->observer.outdated = true;
    }
    if (session->options.energy)
        energy_control_add_rank(&session->energy, link, joined ? NULL : error.text);
}

static void take_step(struct session *session, struct link *link, struct step_report *report)
{
    struct job_rank *rank = rank_table_find(&session->rank_table, link);

    recorder_step(&session->recorder, link, report);
    if (rank && !rank->remote &&
        !session->levers.budget.pauses.on) /* then the site has paused it */
        recorder_wait(&session->recorder, WAIT_PAUSE, report->paused_s);
    if (rank)
        observer_add_report(&session->observer, &session->rank_table, link, report);
    if (rank && session->options.energy)
        job_rank_add_report(rank, report);
    else
        op_list_free(&report->ops);
}

static void take_batch(struct session *session, struct link *link, const struct batch_call *call)
{
    struct batch_answer answer = {call->number, call->own, 0};

    if (session->options.levers)
        answer = lever_control_batch(&session->levers, call);
    link_send(link, message_shape(&answer));
}

static void take_trouble(struct session *session, const json_t *message)
{
    const char *text = message_type(message) == MESSAGE_STEP
                           ? "a rank marks a pass, stage or microbatch that cannot exist"
                           : read_trouble(message);

    if (text_starts_with(text, FILLER_STOPPED))
        recorder_warn(&session->recorder, NULL, text);
    else if (session->options.energy)
        energy_control_stop(&session->energy, text);
    else if (!*session->rank_trouble.text)
        error_set(&session->rank_trouble, false, "%s", text);
}

static void take_message(struct session *session, struct link *link, const json_t *message,
                         bool remote)
{
    enum message_type type = message_type(message);
    struct step_report report;
    const char *key, *value;
    struct batch_call call;
    struct hello hello;
    struct note note;

    if (type == MESSAGE_STEP && read_step(message, &report))
        take_step(session, link, &report);
    else if (type == MESSAGE_NOTE && read_note(message, &note))
        recorder_note(&session->recorder, link, &note);
    else if (type == MESSAGE_LABEL && read_label(message, &key, &value))
        recorder_label(&session->recorder, link, key, value);
    else if (type == MESSAGE_BATCH && read_batch(message, &call))
        take_batch(session, link, &call);
    else if (type == MESSAGE_HELLO && read_hello(message, &hello))
        take_hello(session, link, &hello, remote);
    else if (type == MESSAGE_KERNELS && session->options.energy)
        energy_control_take_kernels(&session->energy, message);
    else if (type == MESSAGE_CAP_STATUS && session->options.energy)
        site_link_receive(&session->energy, rank_table_find(&session->rank_table, link), message);
    else if (type == MESSAGE_BE_MAIN)
        become_main(session);
    else if (type == MESSAGE_MOVED)
        session->role.moved = true;
    else
        take_trouble(session, message);
}

bool session_receive(struct session *session, struct link *link, bool remote, double now_s)
{
    enum arrival arrival;
    json_t *message;

    session->recorder.now_s = now_s;
    if (remote)
        session->energy.relay_delay_s = RELAY_DELAY_S;
    while ((arrival = link_receive(link, &message)) == ARRIVED) {
        take_message(session, link, message, remote);
        json_decref(message);
    }
    if (arrival != LINK_ENDED)
        return true;
    recorder_leave(&session->recorder, link);
    rank_table_leave(&session->rank_table, link);
    return false;
}

static bool wants_forecast(const struct session *session)
{
    const struct energy_control *energy = &session->energy;

    return !session_controls(&session->options) ||
           (session_only_saves(&session->options) && !energy->history.first_planned_step &&
            strstr(energy->stop_reason, ADMINISTRATOR));
}

/* `run` has said already what is in its way. */
static void forecast(struct session *session, bool job_ended)
{
    struct saving_forecast forecast = {.user = getuid()};
    struct error error;

    if (!wants_forecast(session) || !observer_forecast_is_due(&session->observer, job_ended))
        return;
    if (observer_forecast(&session->observer, &forecast, &error))
        recorder_forecast(&session->recorder, &forecast);
    else if (!session->options.energy && session->recorder.troubles.count == 0 &&
             !session->recorder.event_totals.has_forecast)
        recorder_warn(&session->recorder, "there is no estimate of what this job could save",
                      error.text);
}

static void report_waits(struct session *session)
{
    struct waited *waited = &session->observer.waited;

    recorder_wait(&session->recorder, WAIT_RANKS, waited->ranks_s);
    recorder_wait(&session->recorder, WAIT_PIPELINE, waited->pipeline_s);
    *waited = (struct waited){0};
}

static void take_whole_steps(struct session *session)
{
    struct energy_control *energy = &session->energy;

    if (session->options.energy)
        energy_control_update(energy);
    observer_update(&session->observer, wants_forecast(session));
    forecast(session, false);
    while (session->energy_warnings < energy->warnings.count)
        recorder_warn(&session->recorder, NULL, energy->warnings.text[session->energy_warnings++]);
}

static void mention_no_steps(struct session *session)
{
    char text[2 * MESSAGE_SIZE];

    session->notice_s = INFINITY;
    if (!session_reports_on_job(session))
        return;
    energy_control_unmute(&session->energy);
    text_format(text, sizeof text,
                "no training steps seen in the first %d seconds, which is normal while a job loads "
                "or compiles (if it is training already, it must use " STEP_SOURCES ")",
                NOTICE_S);
    if (session->energy.steps == 0 && !*session->energy.stop_reason)
        session->options.say(text);
}

/* The keys of the summary that the readings and the events cannot give. */
static json_t *json_of_result(const struct session *session, const struct outcome *outcome)
{
    const struct lever_control *levers = &session->levers;
    const struct lever_options *asked = session->options.levers;
    bool has_saving = session->options.energy && (session->role.main || !session->role.moved);
    json_t *result = has_saving
                         ? json_of_outcome(outcome)
                         : json_pack("{si ss}", "version", RESULT_VERSION, "basis", run_basis());

    if (session->options.dry_run) {
        if (has_saving)
            json_object_update_new(result, json_pack("{sn sn}", "saved_j", "saved_margin_j"));
        json_object_set_new(result, "dry_run",
                            json_pack("{sI}", "requests", (json_int_t)session->leases.requests));
    } else if (asked && asked->sweep) {
        struct swept_job swept = {&levers->sweep.sweep, live_job_unit(&levers->job),
                                  environment(ENV_SIMULATION)};
        json_object_set_new(result, "sweep", json_of_sweep(swept));
    } else if (levers_hold_budget(asked)) {
        struct budget_result budget = budget_policy_result(&levers->budget);
        json_object_set_new(result, "budget", json_of_budget_result(&budget));
    }
    if (levers_hold_ramp(asked) && !session->options.dry_run)
        json_object_set_new(result, "ramp",
                            json_of_ramp_result(ramp_policy_result(&levers->ramp.policy)));
    return result;
}

static void store_result(struct session *session, bool is_last)
{
    struct energy_control *energy = &session->energy;
    struct outcome outcome = {0};

    if (session->options.energy)
        outcome = is_last && session_reports_on_job(session) ? energy_control_finish(energy)
                                                             : energy_control_outcome(energy);
    json_decref(session->result);
    session->result = json_of_result(session, &outcome);
    if (is_last)
        session->result = run_folder_round(session->result);
    run_folder_add_line(&session->folder, RESULT_LOG, session->result);
}

double session_poll(struct session *session, double now_s)
{
    const struct session_options *options = &session->options;

    session->recorder.now_s = now_s;
    if (now_s >= session->ramp_tick_s) {
        double read_s = session->recorder.sensors.opened_s + READING_TAKES_S;

        lever_control_tick_ramp(&session->levers, now_s);
        session->ramp_tick_s = read_s + next_tick_s(now_s - read_s, RAMP_PERIOD_S);
    }
    if (now_s >= session->tick_s) {
        lever_control_tick(&session->levers, now_s);
        session->tick_s = next_tick_s(now_s, LIVE_JOB_PERIOD_S);
    }
    take_whole_steps(session);

    double site_s = options->energy ? site_link_poll(&session->energy, now_s) : INFINITY;
    if (now_s >= session->notice_s)
        mention_no_steps(session);
    if (now_s >= session->check_s) {
        report_waits(session);
        recorder_check(&session->recorder, now_s);
        progress_update(session, false);
        session->check_s = now_s + RECORDER_PERIOD_S;
    }
    if (now_s >= session->result_s && session_controls(options)) {
        double run_s = now_s - session->recorder.sensors.opened_s;

        store_result(session, false);
        session->result_s = now_s + greater(RESULT_PERIOD_S, RESULT_PERIOD_SHARE * run_s);
    }
    return lesser(lesser(session->tick_s, session->ramp_tick_s), lesser(session->check_s, site_s));
}

bool session_finish(struct session *session, double now_s)
{
    const struct session_options *options = &session->options;

    recorder_check(&session->recorder, now_s);
    if (!session->role.has_ranks && session_reports_on_job(session))
        become_main(session);
    if (options->energy && session_reports_on_job(session))
        energy_control_unmute(&session->energy);
    take_whole_steps(session);
    report_waits(session);
    forecast(session, true);
    if (options->levers)
        lever_control_finish(&session->levers);
    if (session_controls(options))
        store_result(session, true);
    /* A rank meets the same faults as a sensor, so its report counts only if no sensor had one. */
    if (*session->rank_trouble.text && session->recorder.troubles.count == 0)
        recorder_warn(&session->recorder, "steps may be missing", session->rank_trouble.text);
    progress_update(session, true);
    recorder_check(&session->recorder, now_s);
    return session->role.main || !session_only_saves(options);
}

void session_free(struct session *session)
{
    lease_group_release(&session->leases);
    energy_control_free(&session->energy);
    observer_free(&session->observer);
    rank_table_free(&session->rank_table);
    recorder_free(&session->recorder);
    for (int log = 0; log < RUN_LOGS; log++)
        if (session->folder.files[log])
            fclose(session->folder.files[log]);
    json_decref(session->folder.description);
    json_decref(session->result);
    json_decref(session->progress.json);
}

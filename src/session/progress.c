#include "session/progress.h"

#include "base/json.h"
#include "report/result_fields.h"
#include "session/session.h"

#define STORE_PERIOD_S 5
#define NAMING_S 60 /* after which a job that has named no GPU is taken to use all */
#define STALE_S (SENSOR_STALE_S + 1)

/* The time between two lines to the user. After profiling, it is three times the run so far. */
#define PROFILING_SILENCE_S 30
#define FIRST_SILENCE_S 120
#define MOST_SILENCE_S 3600

#define PROFILING "profiling"

enum { PROFILING_LINES_MAX = 10 };

/* What is being done to the job, as a word for programs and a few words for people. */
struct activity {
    const char *state, *words;
};

static struct activity find_tuning(const struct energy_control *energy)
{
    static const struct activity by_phase[] = {
        [MEASURING] = {PROFILING, "profiling at its own clocks"},
        [PROBING] = {PROFILING, "profiling at lower clocks"},
        [PLANNED] = {"saving", "following its plan"},
        [CHECKING] = {"saving", "checking its baseline"},
        [SAFE_CLOCK] = {"saving", "running at one safe clock"},
        [STOPPED] = {"measuring", "saving nothing"},
    };
    const struct job_model *model = &energy->arbiter.model;

    if (energy->site_link.pause_barrier.taken)
        return (struct activity){"paused", "paused by the site"};
    if (*energy->stop_reason)
        return by_phase[STOPPED];
    if (!energy->has_graph)
        return (struct activity){"starting", "waiting for its steps"};
    if (energy->dry_run)
        return (struct activity){"measuring", "making a dry run"};
    if (model->cap.lowered)
        return (struct activity){"limited", "under a site's power limit"};
    if (model->balance.varies && job_can_balance(&model->job) && model->tuning.phase == PLANNED)
        return (struct activity){"saving", "slowing its lighter ranks"};
    return by_phase[model->tuning.phase];
}

/* Its state is NULL while the budget holds nothing back. */
static struct activity find_holding(const struct session *session)
{
    const struct budget_policy *budget = &session->levers.budget;
    struct gpu_settings settings = session->levers.job.gpu_settings;

    if (budget->baseline.in_trial)
        return (struct activity){"measuring", "measuring the budget's cost"};
    if (session->levers.job.ramp_holds)
        return (struct activity){"limited", "keeping its ramp"};
    if (budget->site_limited)
        return (struct activity){"limited", "under a site's power limit"};
    if (budget->pauses.on)
        return (struct activity){"limited", "keeping its budget by pauses"};
    if (budget->waves.steering && budget->waves.given < budget->waves.own)
        return (struct activity){"limited", "keeping its budget by waves"};
    if (settings.core_mhz ||
        (settings.limit_w && settings.limit_w < budget->governor.range.found_limit_w))
        return (struct activity){"limited", "keeping its budget by limits"};
    return (struct activity){0};
}

static struct activity find_activity(const struct session *session, bool job_ended)
{
    const struct session_options *options = &session->options;

    if (job_ended)
        return (struct activity){"ended", "ended"};
    if (options->levers && options->levers->sweep)
        return (struct activity){"sweeping", "sweeping its levers"};

    struct activity holding =
        options->levers && !options->dry_run ? find_holding(session) : (struct activity){0};
    if (holding.state)
        return holding;
    if (options->energy && session->role.moved && !session->role.main)
        return (struct activity){"following", "following rank 0's run"};
    if (options->energy)
        return find_tuning(&session->energy);
    return (struct activity){"measuring", levers_hold_budget(options->levers)
                                              ? "watching its budget"
                                          : options->levers ? "watching its ramp"
                                                            : "measuring"};
}

static double find_budget_w(const struct session *session)
{
    const struct lever_options *levers = session->options.levers;

    return levers_hold_budget(levers) ? session->levers.budget.options.terms.budget_w
                                      : session->options.stats.budget_w;
}

static double find_store_period_s(const struct session *session)
{
    return greater(STORE_PERIOD_S, session->options.interval_s);
}

/* The job's GPUs that this session records. */
struct gpu_sums {
    json_t *list;
    double energy_j, power_w, carbon_g;
    bool partial; /* some of the energy was not read */
};

static json_t *json_of_gpu(const struct sensor_status *status, double power_w, bool is_read)
{
    return json_pack("{ss ss so so so so}",                                        //
                     "uuid", status->uuid, "model", status->model,                 //
                     "power_w", number_or_null(power_w),                           //
                     "limit_w", number_or_null(status->limit_w),                   //
                     "core_mhz", number_or_null(is_read ? status->core_mhz : NAN), //
                     "clock_reasons", number_or_null(is_read ? status->reasons : NAN));
}

/* All count until a process has named its GPU, and always where a budget or ramp is judged on all.
 */
static bool counts_gpu(const struct session *session, int gpu)
{
    return session->recorder.gpus[gpu].used || session->recorder.event_totals.used_gpus == 0 ||
           !isnan(find_budget_w(session)) || levers_hold_ramp(session->options.levers);
}

/* Each GPU has totals of its own, since which ones are the job's may be known only later. */
static struct gpu_sums add_mark(struct session *session)
{
    const struct recorder *recorder = &session->recorder;
    struct job_progress *progress = &session->progress;
    long updates = progress->updates++;
    const struct progress_mark *last =
        &progress->marks[(updates + PROGRESS_MARKS - 1) % PROGRESS_MARKS];
    const struct progress_mark *first =
        &progress->marks[updates < PROGRESS_MARKS ? 0 : updates % PROGRESS_MARKS];
    struct progress_mark now = {.at_s = recorder->now_s};
    struct tariff tariff =
        tariff_between(session->options.stats.tariff,
                       recorder->sensors.epoch_s + (updates ? last->at_s : now.at_s),
                       recorder->sensors.epoch_s + now.at_s);
    struct gpu_sums sums = {.list = json_array()};

    for (int gpu = 0; gpu < recorder->gpu_count; gpu++) {
        struct sensor_status status = sensor_status(recorder->gpus[gpu].sensor);
        bool is_read = status.state == SENSOR_RUNNING && now.at_s - status.fresh_s < STALE_S;
        bool has_mean = updates >= 2 && status.gaps == first->gaps[gpu];
        double power_w = !has_mean
                             ? status.power_w
                             : (status.used_j - first->used_j[gpu]) / (now.at_s - first->at_s);

        now.used_j[gpu] = status.used_j;
        now.gaps[gpu] = status.gaps;
        progress->carbon_g[gpu] += tariff_carbon_g(tariff, status.used_j - last->used_j[gpu]);
        if (status.state == SENSOR_SPARE || !counts_gpu(session, gpu))
            continue;
        text_make_printable(status.model);
        sums.list = json_append(sums.list, json_of_gpu(&status, is_read ? power_w : NAN, is_read));
        sums.energy_j += status.used_j;
        sums.carbon_g += progress->carbon_g[gpu];
        sums.power_w += is_read ? power_w : NAN;
        sums.partial |= !is_read || status.gaps > 1; /* the first reading has none before it */
    }
    progress->marks[updates % PROGRESS_MARKS] = now;
    if (json_array_size(sums.list) == 0)
        sums.energy_j = sums.power_w = sums.carbon_g = NAN;
    return sums;
}

/* A saving is shown only with its interval, which a counter that is in doubt takes away. */
static struct estimate if_sound(const struct session *session, struct estimate saving)
{
    bool sound = session->options.energy && !session->options.dry_run && !isnan(saving.margin) &&
                 session->energy.history.first_planned_step &&
                 !recorder_doubts_counter(&session->recorder);

    return sound ? saving : (struct estimate){NAN, NAN};
}

static json_t *json_of_progress(const struct session *session, struct activity activity,
                                struct gpu_sums sums)
{
    const struct recorder *recorder = &session->recorder;
    const struct live_figures *figures = &recorder->figures;
    const struct ledger *ledger = &session->energy.history.ledger;
    struct estimate saved_j =
        if_sound(session, (struct estimate){ledger_saved_j(ledger), ledger_saved_margin_j(ledger)});
    struct work_span step = recorder_recent_step(recorder);

    return json_result(
        run_basis(), "sI sf sf ss ss sI so so so so so sb so so so so so sb so",                  //
        "timestamp", (json_int_t)(recorder->now_s + recorder->sensors.epoch_s),                   //
        "duration_s", recorder->now_s - recorder->sensors.opened_s,                               //
        "interval_s", find_store_period_s(session),                                               //
        "state", activity.state, "activity", activity.words,                                      //
        "steps", (json_int_t)recorder->event_totals.step_count,                                   //
        "step_time_s", number_or_null(step.time_s),                                               //
        "step_energy_j", number_or_null(step.energy_j),                                           //
        "token_energy_j", number_or_null(figures->token_j),                                       //
        "power_w", number_or_null(sums.power_w),                                                  //
        "energy_j", number_or_null(sums.energy_j), "partial", sums.partial,                       //
        "carbon_g", number_or_null(sums.carbon_g),                                                //
        "saving", isnan(figures->saving.value) ? json_null() : json_of_estimate(figures->saving), //
        "saved_j", number_or_null(saved_j.value),                                                 //
        "saved_margin_j", number_or_null(saved_j.margin),                                         //
        "budget_w", number_or_null(find_budget_w(session)),                                       //
        "other_nodes", figures->other_nodes, "by_gpu", sums.list);
}

static struct sentence sentence_of_progress(const json_t *job)
{
    struct estimate saving = estimate_at(job, "saving");
    struct sentence line = {""};

    TEXT_APPEND(line.text, "after %s", phrase_of_time(number_at(job, "duration_s")).text);
    if (count_at(job, "steps") > 0)
        TEXT_APPEND(line.text, " and %.0f step%s", count_at(job, "steps"),
                    plural(count_at(job, "steps")));
    TEXT_APPEND(line.text, ": %s", text_at(job, "activity"));
    if (!isnan(saving.value))
        TEXT_APPEND(line.text, ", with a saving of %s%%", phrase_of_estimate(saving, 100, 1).text);
    if (!isnan(number_at(job, "power_w")))
        TEXT_APPEND(line.text, "; %s", phrase_of(number_at(job, "power_w"), "W").text);
    if (!isnan(number_at(job, "step_energy_j")))
        TEXT_APPEND(line.text, "; %s a step", phrase_of(number_at(job, "step_energy_j"), "J").text);
    if (!isnan(number_at(job, "token_energy_j")))
        TEXT_APPEND(line.text, "; %s a token",
                    phrase_of(number_at(job, "token_energy_j"), "J").text);
    if (count_at(job, "energy_j") > 0)
        TEXT_APPEND(line.text, "; %s%s so far", is_true_at(job, "partial") ? "at least " : "",
                    phrase_of(number_at(job, "energy_j") / 3600, "Wh").text);
    TEXT_APPEND(line.text, " (%s%s)", text_at(job, "basis"),
                is_true_at(job, "other_nodes") ? ", for this part of the job" : "");
    return line;
}

/* A job may be profiled many times, or for ever, so only its first few lines come quickly. */
static void tell_user(struct session *session, double run_s)
{
    struct job_progress *progress = &session->progress;
    bool closely = session->options.energy &&
                   strcmp(find_tuning(&session->energy).state, PROFILING) == 0 &&
                   progress->profiling_lines < PROFILING_LINES_MAX;
    double silence_s = !closely ? clamp(3 * progress->said_s, FIRST_SILENCE_S, MOST_SILENCE_S)
                       : progress->profiling_lines ? PROFILING_SILENCE_S
                                                   : 0;

    if (run_s < progress->said_s + silence_s || !session_reports_on_job(session))
        return;
    session->options.say(sentence_of_progress(progress->json).text);
    progress->said_s = run_s;
    progress->profiling_lines += closely;
}

/* Whether it is too early to tell if the ranks that are missing will start on this node. */
static bool awaits_ranks(const struct event_totals *totals)
{
    return job_is_partial(totals) && !totals->spread && totals->step_count < 2;
}

void progress_update(struct session *session, bool job_ended)
{
    struct recorder *recorder = &session->recorder;
    struct job_progress *progress = &session->progress;
    struct activity activity = find_activity(session, job_ended);
    struct account account = ledger_headline(&session->energy.history.ledger);
    struct gpu_sums sums = add_mark(session);
    double run_s = recorder->now_s - recorder->sensors.opened_s;

    /* A total must not fall, as it would once the job has named some of its GPUs. */
    bool may_fall =
        recorder->gpu_count > 1 && !recorder->event_totals.used_gpus && run_s < NAMING_S;

    recorder->figures = (struct live_figures){
        .power_w = sums.power_w,
        .energy_j = sums.partial || may_fall ? NAN : sums.energy_j,
        .carbon_g = sums.partial || may_fall ? NAN : sums.carbon_g,
        .token_j = recorder->figures.token_j,
        .saving = if_sound(session, account_saving(&account)),
        .other_nodes = job_is_partial(&recorder->event_totals),
        .simulated = environment(ENV_SIMULATION),
    };
    if (!awaits_ranks(&recorder->event_totals))
        recorder_share_figures(recorder);
    json_decref(progress->json);
    progress->json = json_of_progress(session, activity, sums);
    if (!progress->json)
        return;
    if (run_s >= progress->store_s || job_ended) {
        run_folder_add_line(&session->folder, PROGRESS_LOG, progress->json);
        progress->store_s =
            (floor(run_s / find_store_period_s(session)) + 1) * find_store_period_s(session);
    }
    if (!job_ended)
        tell_user(session, run_s);
}

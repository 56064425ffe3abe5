#include "support/virtual_job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "daemon/lease.h"
#include "plan/files/pipeline_files.h"
#include "site/live/site_messages.h"
#include "support/port.h"
#include "support/virtual_host.h"
#include "support/virtual_rest.h"

#define RUN_INTERVAL_S 1 /* which keeps long jobs' folders small */
#define UNTUNED_TICK_S 0.0005
#define AFTER_END_S 10 /* which is longer than any fall */

/* A link to the daemon. Its reply comes when the driver's call would have returned. */
struct daemon_link {
    struct lease lease;
    const struct sim_world *world;
    const struct sim_gpu *gpu;
    json_t *reply;
    double due_s;

    const struct power_cap *power_cap; /* NULL outside a site */
    struct job_claims claims;
    json_t *power_cap_reply; /* which comes at once */
};

static void admit_to_site(json_t **granted)
{
    struct lease_terms terms = read_lease_terms(*granted);
    struct setting_range setting_range = read_setting_range(*granted);

    terms.in_site = true;
    json_decref(*granted);
    *granted = message_leased(setting_range, terms);
}

static void daemon_link_send(void *self, const json_t *request)
{
    struct daemon_link *daemon_link = self;
    const struct sim_gpu *gpu = daemon_link->gpu;

    assert_null(daemon_link->reply);
    if (message_type(request) == MESSAGE_CLAIMS) {
        require(daemon_link->power_cap && !daemon_link->power_cap_reply);
        assert_non_null(read_claims_request(request, &daemon_link->claims));
        daemon_link->power_cap_reply = message_power_cap(*daemon_link->power_cap);
        return;
    }
    daemon_link->reply = lease_answer(&daemon_link->lease, request);
    if (daemon_link->power_cap && message_type(request) == MESSAGE_LEASE)
        admit_to_site(&daemon_link->reply);
    daemon_link->due_s = gpu->changes_waiting ? gpu->changes[gpu->changes_waiting - 1].acts_s -
                                                    daemon_link->world->settling_s
                                              : 0;
}

static enum arrival daemon_link_receive(void *self, json_t **reply)
{
    struct daemon_link *daemon_link = self;
    json_t **next =
        daemon_link->power_cap_reply ? &daemon_link->power_cap_reply : &daemon_link->reply;

    if (!*next || (next == &daemon_link->reply && daemon_link->world->now_s < daemon_link->due_s))
        return NOTHING_YET;
    *reply = *next;
    *next = NULL;
    return ARRIVED;
}

static void daemon_link_close(void *self)
{
    struct daemon_link *daemon_link = self;
    struct error unused;

    lease_end(&daemon_link->lease, &unused);
    json_decref(daemon_link->reply);
    json_decref(daemon_link->power_cap_reply);
}

static const struct link_methods daemon_link_methods = {daemon_link_send, daemon_link_receive,
                                                        daemon_link_close};

struct process {
    struct rank rank;
    struct port port, control_port;
    struct link control_link;
    struct port lease_port, proxy_port; /* for a rank whose session holds its lease */
    struct link proxy_link;
    struct daemon_link daemon_link;
    struct host host;

    /* As of the rank's last poll. */
    uint64_t stream_moves;
    double pause_s, rests_until_s;
};

struct job {
    const struct scenario *scenario;
    struct job_result *result;
    bool tuned;
    struct sim_world *world;
    struct daemon_context daemon_context;
    struct energy_options energy;
    struct lever_options levers;
    struct filler_table filler;
    struct power_cap power_cap;
    double capped_s; /* when that was last set */
    struct arrivals arrivals[JOB_NODES_MAX];
    double merged_s;
    struct virtual_session *virtual; /* NULL without Wattshed */
    struct process processes[];
};

/* The callback for messages has no argument to carry the result in. */
static struct job_result *current_result;

static void record_message(const char *text)
{
    size_t length = strlen(current_result->said);

    text_format(current_result->said + length, sizeof current_result->said - length, "%s\n", text);
    current_result->obstacles +=
        text_starts_with(text, "saving nothing") || text_starts_with(text, "stopped saving");
}

static bool is_proxied(const struct job *job)
{
    return session_holds_leases(&job->virtual->session.options);
}

/* Returns the rank's link for clocks. */
static struct link connect_daemon(struct job *job, int gpu)
{
    struct session *session = &job->virtual->session;
    struct process *process = &job->processes[gpu];
    struct link daemon = {session->options.energy || is_proxied(job) ? &process->daemon_link : NULL,
                          &daemon_link_methods};
    const char *uuid = job->world->gpus[gpu].uuid;

    ports_join(&process->lease_port, &process->proxy_port);
    process->proxy_link = port_link(&process->proxy_port);
    if (!is_proxied(job))
        return daemon;
    if (session->options.dry_run)
        lease_group_add_dry(&session->leases, uuid,
                            sensor_status(session->recorder.gpus[gpu].sensor).range);
    else
        lease_group_add(&session->leases, daemon, uuid, job->world->now_s);
    return session->options.energy ? port_link(&process->lease_port) : (struct link){0};
}

static void start_process(struct job *job, int gpu)
{
    struct process *process = &job->processes[gpu];

    ports_join(&process->port, &process->control_port);
    process->control_link = port_link(&process->control_port);
    process->daemon_link = (struct daemon_link){
        .lease.daemon_context = &job->daemon_context,
        .world = job->world,
        .gpu = &job->world->gpus[gpu],
        .power_cap = job->scenario->power_cap ? &job->power_cap : NULL,
    };
    rank_open(&process->rank,
              &(struct rank_options){
                  .rank = gpu,
                  .ranks = job->world->gpu_count,
                  .gpu_uuid = job->world->gpus[gpu].uuid + strlen("GPU-"),
                  .workload = job->scenario->workload,
                  .session = port_link(&process->port),
                  .daemon = connect_daemon(job, gpu),
                  .arrivals = &job->arrivals[gpu * job->scenario->nodes / job->world->gpu_count],
                  .filler = job->scenario->ramp.fills ? &job->filler : NULL,
              },
              0);
}

static void start_wattshed(struct job *job, bool saves)
{
    const struct scenario *scenario = job->scenario;
    bool is_bound = scenario->budget_w > 0 || scenario->ramp.rate_w_per_s > 0;
    struct path runtime = scratch_path("runtime");
    struct error error;

    folder_remove(runtime.text);
    assert_ok(driver_load(&job->daemon_context.driver, &error), &error);
    assert_ok(journal_open(runtime.text, &job->daemon_context.journal, &error), &error);
    job->energy = (struct energy_options){
        .slowdown = scenario->slowdown,
        .switch_s = scenario->ignores_switching ? 0 : NAN,
        .by_region = scenario->by_region,
        .memory_clock = scenario->memory_clock,
        .pausable = scenario->pausable,
        .cache_folder = scenario->cache_folder,
    };
    job->levers.budget =
        (struct budget_options){{scenario->budget_w > 0 ? scenario->budget_w : INFINITY, 0.01, 1},
                                .node_share = 1,
                                .ramp = scenario->ramp};
    job->virtual =
        virtual_open(job->world, (struct session_options){
                                     .interval_s = saves && !scenario->ends ? RUN_INTERVAL_S : 0.1,
                                     .energy = saves ? &job->energy : NULL,
                                     .levers = is_bound ? &job->levers : NULL,
                                     .dry_run = scenario->dry_run,
                                     .say = record_message,
                                 });
    if (scenario->ramp.fills) {
        assert_int_equal(cuInit(0), CUDA_SUCCESS);
        job->virtual->session.levers.ramp.policy.filler.table = &job->filler;
    }
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++)
        start_process(job, gpu);
    for (int i = 0; i < 2 && is_bound; i++) /* for the leases, and then the limits */
        lever_control_poll(&job->virtual->session.levers, job->world->now_s);
}

static uint64_t stream_moves(const struct process *process)
{
    return process->daemon_link.gpu->enqueued + process->daemon_link.gpu->retired +
           process->rank.balancer.arrivals->changes;
}

static bool is_resting(const struct process *process, double now_s)
{
    return now_s < process->rests_until_s && stream_moves(process) == process->stream_moves;
}

/* Region schedules, hosts that idle and the lease proxy keep times of their own. */
static bool may_rest(const struct job *job)
{
    return !job->scenario->restless && !job->scenario->ends && !job->scenario->by_region &&
           !(job->virtual && is_proxied(job));
}

/* A rank meets a fault at its first poll after that begins. */
static double next_fault_s(const struct sim_world *world)
{
    double next_s = INFINITY;

    for (int i = 0; i < world->fault_count; i++)
        if (world->faults[i].after_s > world->now_s)
            next_s = lesser(next_s, world->faults[i].after_s);
    return next_s;
}

static void poll_rank(const struct job *job, struct process *process)
{
    struct rank *rank = &process->rank;
    double now_s = job->world->now_s;
    bool resting = is_resting(process, now_s);
    int wanted_mhz = rank->lease_client.wanted_mhz, limit_w = rank->lease_client.power_cap.limit_w;

    if (job->scenario->ramp.fills) /* whose kernels go to the thread's own context */
        machine_use_gpu((int)(process - job->processes));
    process->stream_moves = stream_moves(process);
    process->pause_s = rank_poll(rank, now_s);
    if (resting) /* or else rank_rests_until_s() misses a reason to act */
        assert_int_equal(rank->lease_client.wanted_mhz, wanted_mhz);
    process->rests_until_s =
        may_rest(job) ? lesser(rank_rests_until_s(rank), next_fault_s(job->world)) : now_s;
    if (process->daemon_link.reply)
        process->rests_until_s = lesser(process->rests_until_s, process->daemon_link.due_s);
    if (process->daemon_link.power_cap_reply || rank->lease_client.power_cap.limit_w != limit_w)
        process->rests_until_s = now_s;
}

static bool is_stopped(const struct job *job, int who)
{
    return job->scenario->is_stopped && job->scenario->is_stopped(who, job->world->now_s);
}

static void run_control(struct job *job)
{
    virtual_poll(job->virtual);
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++)
        if (port_has_news(&job->processes[gpu].port))
            job->processes[gpu].rests_until_s = job->world->now_s;
}

/* As the relay would, but at fixed times. */
static void merge_arrivals(struct job *job)
{
    if (job->world->now_s < job->merged_s + job->scenario->merge_period_s)
        return;
    job->merged_s = job->world->now_s;
    for (int from = 0; from < job->scenario->nodes; from++) {
        char bytes[4096] = {0};

        arrivals_export(&job->arrivals[from], &(struct arrivals){0}, bytes, sizeof bytes);
        for (int to = 0; to < job->scenario->nodes; to++)
            arrivals_import(&job->arrivals[to], NULL, bytes, sizeof bytes);
    }
}

/* Gives each thread of each process a turn, and returns how long until the next is due. */
static double poll_wattshed(struct job *job, bool metering)
{
    double now_s = job->world->now_s, pause_s = METER_PERIOD_S;
    bool leading = metering && !is_stopped(job, ENERGY_CONTROL);

    if (metering)
        merge_arrivals(job);
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        struct process *process = &job->processes[gpu];
        if (metering)
            meter_poll(&process->rank.meter, now_s);
        if (is_stopped(job, gpu))
            process->rests_until_s = now_s;
        else if (metering || !is_resting(process, now_s))
            poll_rank(job, process);
        pause_s = lesser(pause_s, process->pause_s);
        if (is_proxied(job))
            lease_group_receive(&job->virtual->session.leases, &process->proxy_link, now_s);
        if (leading && gpu < job->world->gpu_count - job->scenario->unseen_ranks)
            virtual_receive(job->virtual, &process->control_link);
    }
    if (is_proxied(job))
        lease_group_poll(&job->virtual->session.leases, now_s);
    if (leading || (job->scenario->ramp.rate_w_per_s > 0 && !is_stopped(job, ENERGY_CONTROL)))
        run_control(job);
    return pause_s;
}

/* Until when no GPU, host or rank does anything, as long as the meters are not read. */
static double job_rests_until_s(const struct job *job)
{
    double now_s = job->world->now_s, until_s = may_rest(job) ? job->world->next_s : now_s;

    for (int gpu = 0; job->tuned && gpu < job->world->gpu_count && until_s > now_s; gpu++) {
        const struct process *process = &job->processes[gpu];
        until_s = is_resting(process, now_s) ? lesser(until_s, process->rests_until_s) : now_s;
    }
    return until_s;
}

static void read_alternatives(const json_t *summary, struct alternative *alternatives)
{
    const json_t *offers = json_object_get(json_object_get(summary, "predicted"), "offers"), *offer;
    size_t i;

    json_array_foreach(offers, i, offer)
        alternatives[i] =
            (struct alternative){number_at(offer, "allowed_slowdown"), number_at(offer, "saving"),
                                 number_at(offer, "slowdown")};
}

static void find_probes(const struct virtual_session *session, struct job_result *result)
{
    struct path path;
    struct error error;
    char line[MESSAGE_SIZE];

    assert_ok(path_join(&path, session->folder.text, "steps.csv", &error), &error);
    FILE *file = fopen(path.text, "r");
    if (!file)
        return;
    while (fgets(line, sizeof line, file))
        if (strstr(line, ",probe,"))
            result->probed[strtoul(line, NULL, 10) % JOB_STEPS_MAX] = true;
    fclose(file);
}

static void stop_wattshed(struct job *job)
{
    struct job_result *result = job->result;
    struct session *session = &job->virtual->session;

    if (!job->scenario->killed)
        virtual_end(job->virtual);

    struct outcome outcome =
        session->options.energy ? energy_control_outcome(&session->energy) : (struct outcome){0};

    result->history = outcome.history;
    result->steps = outcome.steps;
    result->claims = job->processes[0].daemon_link.claims;
    result->integrated = outcome.integrated;
    result->switch_s = outcome.pipeline ? outcome.pipeline->switch_s : NAN;
    virtual_summarise(job->virtual);
    find_probes(job->virtual, result);
    read_alternatives(job->virtual->summary.json, result->alternatives);
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++) {
        rank_close(&job->processes[gpu].rank);
        ports_free(&job->processes[gpu].port, &job->processes[gpu].control_port);
        ports_free(&job->processes[gpu].lease_port, &job->processes[gpu].proxy_port);
        result->locked_gpus += job->world->gpus[gpu].locked || job->world->gpus[gpu].memory_locked;
        result->setter_calls += job->world->gpus[gpu].setter_calls;
        result->synchronisations += job->world->gpus[gpu].synchronisations;
    }
}

static void record_step(struct job *job, int step)
{
    struct sim_world *world = job->world;

    machine_run_until(world, world->now_s);
    job->result->truth[step].time_s = world->now_s;
    for (int gpu = 0; gpu < world->gpu_count; gpu++)
        job->result->truth[step].energy_j += world->gpus[gpu].energy_j;
    if (job->scenario->on_step)
        job->scenario->on_step(step, world);
}

static void act_as_site(struct job *job)
{
    struct sim_world *world = job->world;
    double elapsed_s = world->now_s - job->capped_s;
    int paused = 0, working = 0;

    job->capped_s = world->now_s;
    job->power_cap = job->scenario->power_cap(world->gpus[0].steps, world->now_s);
    double limit_w = job->power_cap.limit_w ? job->power_cap.limit_w : world->most_limit_w;

    sim_lock(world);
    for (struct sim_gpu *gpu = world->gpus; gpu < world->gpus + world->gpu_count; gpu++) {
        paused += job->processes[gpu - world->gpus].daemon_link.claims.paused;
        working += gpu->working;
        if (gpu->limit_w != limit_w) {
            gpu->limit_w = limit_w;
            sim_refresh(world, gpu);
        }
    }
    sim_unlock(world);
    if (paused == world->gpu_count) {
        job->result->paused_s += elapsed_s;
        job->result->paused_work_s += working * elapsed_s;
    }
}

static void train(struct job *job)
{
    struct sim_world *world = job->world;
    double metered_s = -INFINITY, after_s = job->scenario->ends ? AFTER_END_S : 0;
    const struct cost *last = &job->result->truth[job->scenario->steps - 1];

    for (int step = 0; step < job->scenario->steps || world->now_s < last->time_s + after_s;) {
        while (job->scenario->is_suspended && job->scenario->is_suspended(world->now_s)) {
            machine_run_until(world, world->now_s + METER_PERIOD_S);
            metered_s = world->now_s;
        }
        for (int gpu = 0; gpu < world->gpu_count; gpu++)
            host_launch(&job->processes[gpu].host);

        bool metering = world->now_s - metered_s >= METER_PERIOD_S;
        metered_s = metering ? world->now_s : metered_s;
        if (metering && job->scenario->power_cap)
            act_as_site(job);
        double tick_s = job->tuned ? poll_wattshed(job, metering) : UNTUNED_TICK_S;
        double until_s = world->gpus[0].steps > step ? 0 : job_rests_until_s(job);

        /* One tick at a time, since a sum rounds otherwise than a product. */
        double now_s = world->now_s + tick_s;
        while (now_s < until_s && now_s - metered_s < METER_PERIOD_S)
            now_s += tick_s;
        world->now_s = now_s;
        sim_lock(world);
        sim_unlock(world);
        if (world->gpus[0].steps > step)
            record_step(job, step++);
        if (job->scenario->ends)
            swing_audit_follow(&job->result->swings, world);
    }
    job->result->ended = (struct cost){world->now_s, job->result->swings.used_j};
    for (int gpu = 0; gpu < world->gpu_count; gpu++)
        job->result->filler_j += world->gpus[gpu].side.energy_j;
}

enum wrapper { UNWRAPPED, UNDER_RUN, UNDER_MEASURE };

static struct virtual_session *run(const struct scenario *scenario, enum wrapper wrapper,
                                   struct job_result *result)
{
    bool tuned = wrapper != UNWRAPPED;
    int gpus = scenario->setup.gpus;
    struct job *job = calloc(1, sizeof *job + (size_t)gpus * sizeof *job->processes);

    assert_non_null(job);
    assert_in_range(scenario->steps, 1, JOB_STEPS_MAX);
    memset(result, 0, sizeof *result);
    result->swings.window_s = greater(scenario->ramp.window_s, 1);
    job->scenario = scenario;
    job->result = current_result = result;
    job->tuned = tuned;
    job->world = machine_start(scenario->setup);
    for (int i = 0; tuned && i < COUNT_OF(scenario->faults) && scenario->faults[i]; i++)
        machine_add_fault(job->world, scenario->faults[i]);
    for (int gpu = 0; gpu < gpus; gpu++)
        job->processes[gpu].host = (struct host){
            .scenario = scenario,
            .world = job->world,
            .gpu = gpu,
            .stages = scenario->stages ? scenario->stages : gpus,
            .rank = tuned ? &job->processes[gpu].rank : NULL,
        };

    for (int gpu = 0; !tuned && gpu < gpus; gpu++)
        job->world->gpus[gpu].clock = scenario->fixed_clock;
    if (tuned)
        start_wattshed(job, wrapper == UNDER_RUN);
    train(job);
    if (tuned)
        stop_wattshed(job);
    for (int gpu = 0; gpu < gpus; gpu++)
        host_close(&job->processes[gpu].host);

    struct virtual_session *session = job->virtual;
    free(job);
    return session;
}

struct scenario scenario_default(uint64_t seed)
{
    set_case("seed %d", (int)seed);
    return (struct scenario){
        .setup = machine_setup(4, seed),
        .microbatches = 8,
        .steps = 120,
        .forward_s = 0.048,
        .slowdown = 0.005,
    };
}

struct scenario scenario_gpt3(const struct profile *profile, uint64_t seed)
{
    struct scenario scenario = scenario_default(seed);

    scenario.setup.gpus = 8;
    scenario.setup.profile = profile;
    scenario.microbatches = 12;
    scenario.forward_s = 0;
    scenario.steps = 230;
    return scenario;
}

struct scenario scenario_gpt3_replicas(const struct profile *profile, uint64_t seed)
{
    struct scenario scenario = scenario_gpt3(profile, seed);

    scenario.stages = scenario.setup.gpus;
    scenario.setup.gpus *= 16;
    scenario.microbatches = 96;
    return scenario;
}

struct scenario scenario_loop(uint64_t seed)
{
    struct scenario scenario = scenario_default(seed);

    scenario.stages = 1;
    scenario.microbatches = 2;
    scenario.optimizer_s = 0.02;
    scenario.steps = 400;
    return scenario;
}

struct scenario scenario_measured_loop(struct profile *profile, uint64_t seed)
{
    struct scenario scenario = scenario_loop(seed);

    profile->stages = 1;
    scenario.setup.profile = profile;
    scenario.forward_s = 0;
    return scenario;
}

void read_gpt3_profile(struct arena *arena, struct profile *profile)
{
    struct error error;

    assert_ok(profile_read(shared_data("pipeline/gpt3-175b-a100.csv").text, arena, profile, &error),
              &error);
    profile->idle_w = 83.64;
}

void job_run_plain(const struct scenario *scenario, struct job_result *result)
{
    run(scenario, UNWRAPPED, result);
}

struct virtual_session *job_run(const struct scenario *scenario, struct job_result *result)
{
    return run(scenario, UNDER_RUN, result);
}

struct virtual_session *job_measure(const struct scenario *scenario, struct job_result *result)
{
    return run(scenario, UNDER_MEASURE, result);
}

void job_compare(const struct scenario *scenario, struct comparison *comparison)
{
    run(scenario, UNDER_RUN, &comparison->tuned);
    run(scenario, UNWRAPPED, &comparison->plain);
}

static struct cost cost_between(const struct job_result *result, long first, long end)
{
    assert_in_range(first, 1, end - 1);
    const struct cost *from = &result->truth[first - 1], *to = &result->truth[end - 1];

    return (struct cost){to->time_s - from->time_s, to->energy_j - from->energy_j};
}

double true_saving(const struct comparison *comparison, long first, long end)
{
    return 1 - cost_between(&comparison->tuned, first, end).energy_j /
                   cost_between(&comparison->plain, first, end).energy_j;
}

double true_slowdown(const struct comparison *comparison, long first, long end)
{
    return cost_between(&comparison->tuned, first, end).time_s /
               cost_between(&comparison->plain, first, end).time_s -
           1;
}

double best_fixed_saving(struct scenario scenario)
{
    static struct comparison runs;
    double best = 0, slowdown = 0;

    scenario.steps = 40;
    job_run_plain(&scenario, &runs.plain);
    /* Measured times are ragged, so the search goes on past the first clock that is too slow. */
    while (slowdown < scenario.slowdown + 0.02) {
        scenario.fixed_clock++;
        job_run_plain(&scenario, &runs.tuned);
        slowdown = true_slowdown(&runs, 1, scenario.steps);
        if (slowdown <= scenario.slowdown)
            best = greater(best, true_saving(&runs, 1, scenario.steps));
    }
    return best;
}

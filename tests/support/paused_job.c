#include "support/paused_job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/virtual_budget.h"
#include "support/virtual_host.h"

enum { RANKS_MAX = 8, LOADING_PERIODS = 5 };

/* As with real sleeps, no period is a multiple of another. */
#define SLICE_S 0.00057
#define SESSION_PERIOD_S 0.01

#define NODE_AIM                                                                     \
    0.99 /* of its share, which each of several nodes is given in place of a session \
          */

struct process {
    struct host host;
    struct rank rank;
    struct port port, session_port;
    struct link session_link;
    double spinning_s;
};

struct machine {
    const struct paused_job *job;
    struct sim_world *world;
    int ranks;
    struct process processes[RANKS_MAX];

    struct virtual_session *virtual; /* NULL without Wattshed */
    struct lever_options levers;
    struct pause_table tables[JOB_NODES_MAX];
    struct budget_audit audit;
    double metered_s, polled_s, idle_s, idle_since_s, longest_idle_s;
    long readings;
};

static struct pausing_truth truth;

static void record_message(const char *text)
{
    TEXT_APPEND(truth.said, "%s\n", text);
}

struct paused_job paused_job_default(uint64_t seed)
{
    struct paused_job job = {scenario_loop(seed), .seconds = 60, .budget_share = 0.7,
                             .window_s = 1};

    job.scenario.setup.gpus = 2;
    job.scenario.forward_s = 0.05 / 1.1; /* since a last stage is made heavier */
    job.scenario.optimizer_s = 0.01;
    job.scenario.exposed_s = 0.004;
    return job;
}

static void start_machine(struct machine *machine, const struct paused_job *job)
{
    const struct scenario *scenario = &job->scenario;
    struct sim_setup setup = scenario->setup;

    memset(machine, 0, sizeof *machine);
    machine->job = job;
    machine->ranks = setup.gpus;
    require(machine->ranks <= RANKS_MAX);
    setup.gpus += job->other_gpus;
    machine->world = machine_start(setup);
    for (int gpu = 0; gpu < machine->ranks; gpu++)
        machine->processes[gpu].host =
            (struct host){scenario, machine->world, gpu, .stages = scenario->stages};
}

static void start_wattshed(struct machine *machine, double budget_w)
{
    const struct scenario *scenario = &machine->job->scenario;
    struct terms terms = {budget_w, 0.01, machine->job->window_s};

    for (int i = 0; i < COUNT_OF(scenario->faults) && scenario->faults[i]; i++)
        machine_add_fault(machine->world, scenario->faults[i]);
    machine->audit.terms = terms;
    machine->levers.budget = (struct budget_options){terms, .node_share = 1};
    machine->virtual =
        virtual_open(machine->world, (struct session_options){.interval_s = LIVE_JOB_PERIOD_S,
                                                              .levers = &machine->levers,
                                                              .say = record_message});
    budget_policy_use_pauses(&machine->virtual->session.levers.budget, machine->tables);
    for (int node = 1; node < scenario->nodes; node++)
        machine->tables[node] = machine->tables[0];
    for (int i = 0; i <= LOADING_PERIODS; i++) {
        virtual_run_until(machine->virtual, i * LIVE_JOB_PERIOD_S, false);
        budget_audit_follow(&machine->audit, machine->world);
    }
    for (int gpu = 0; gpu < machine->ranks; gpu++) {
        struct process *process = &machine->processes[gpu];

        ports_join(&process->port, &process->session_port);
        process->session_link = port_link(&process->session_port);
        process->host.rank = &process->rank;
        rank_open(&process->rank,
                  &(struct rank_options){
                      gpu, machine->ranks, machine->world->gpus[gpu].uuid,
                      .session = port_link(&process->port),
                      .pauses = &machine->tables[gpu * scenario->nodes / machine->ranks]},
                  machine->world->now_s);
    }
}

static bool has_come(const struct machine *machine, double time_s)
{
    return time_s > 0 && machine->world->now_s >= time_s;
}

static void poll_session(struct machine *machine)
{
    const struct paused_job *job = machine->job;
    struct budget_audit *audit = &machine->audit;

    machine->polled_s = machine->world->now_s;
    if (has_come(machine, job->cut_s) && audit->changed_s == 0) {
        audit->earlier_w = audit->terms.budget_w;
        audit->changed_s = machine->world->now_s;
        audit->terms.budget_w *= job->cut_share / job->budget_share;
        budget_policy_set_budget(&machine->virtual->session.levers.budget, audit->terms.budget_w);
    }
    if (has_come(machine, job->session_hangs_s))
        return;
    for (int gpu = 0; gpu < machine->ranks; gpu++)
        if (has_come(machine, job->session_dies_s))
            link_close(&machine->processes[gpu].session_link);
        else
            virtual_receive(machine->virtual, &machine->processes[gpu].session_link);
    if (!has_come(machine, job->session_dies_s))
        virtual_poll(machine->virtual);
    for (int node = 0; node < job->scenario.nodes; node++)
        machine->tables[node].budget_w = NODE_AIM * audit->terms.budget_w / job->scenario.nodes;
}

static void poll_wattshed(struct machine *machine)
{
    const struct scenario *scenario = &machine->job->scenario;
    double now_s = machine->world->now_s;
    bool metering = now_s - machine->metered_s >= METER_PERIOD_S / CLOSE_READINGS;

    for (int gpu = 0; gpu < machine->ranks; gpu++) {
        struct rank *rank = &machine->processes[gpu].rank;

        if (metering)
            (machine->readings % CLOSE_READINGS ? meter_poll_energy : meter_poll)(&rank->meter,
                                                                                  now_s);
        if (!scenario->is_stopped || !scenario->is_stopped(gpu, now_s))
            rank_poll(rank, now_s);
    }
    machine->readings += metering;
    machine->metered_s = metering ? now_s : machine->metered_s;
    if (now_s - machine->polled_s >= SESSION_PERIOD_S)
        poll_session(machine);
    budget_audit_follow(&machine->audit, machine->world);
}

static void run_until(struct machine *machine, double until_s)
{
    struct sim_world *world = machine->world;

    while (world->now_s < until_s) {
        bool all_idle = true;

        for (int gpu = 0; gpu < machine->ranks; gpu++) {
            host_launch(&machine->processes[gpu].host);
            all_idle &= world->gpus[gpu].retired == world->gpus[gpu].enqueued;
            machine->processes[gpu].spinning_s += world->gpus[gpu].spinning * SLICE_S;
        }
        machine->idle_s += all_idle * SLICE_S;
        machine->idle_since_s = all_idle ? machine->idle_since_s : world->now_s;
        machine->longest_idle_s =
            greater(machine->longest_idle_s, world->now_s - machine->idle_since_s);
        world->now_s += SLICE_S;
        sim_lock(world);
        sim_unlock(world);
        if (machine->virtual)
            poll_wattshed(machine);
    }
}

struct totals {
    double time_s, energy_j, busy_s;
};

static struct totals read_totals(struct sim_world *world)
{
    struct totals totals = {.time_s = world->now_s};

    machine_run_until(world, world->now_s);
    for (int gpu = 0; gpu < world->gpu_count; gpu++) {
        totals.energy_j += world->gpus[gpu].energy_j;
        totals.busy_s += world->gpus[gpu].busy_s;
    }
    return totals;
}

/* Returns the most that any GPU has spun for each step. */
static double stop_hosts(struct machine *machine)
{
    double spinning_s = 0;

    for (int gpu = 0; gpu < machine->ranks; gpu++) {
        struct process *process = &machine->processes[gpu];

        spinning_s = greater(spinning_s, process->spinning_s / (double)process->host.steps);
        host_close(&process->host);
    }
    return spinning_s;
}

static void stop_wattshed(struct machine *machine)
{
    struct session *session = &machine->virtual->session;

    for (int gpu = 0; gpu < machine->ranks; gpu++)
        rank_close(&machine->processes[gpu].rank);
    virtual_end(machine->virtual);
    truth.reported = budget_policy_result(&session->levers.budget);
    truth.recorded_gpu_s = session->recorder.event_totals.waited_s[WAIT_PAUSE];
    assert_true(
        virtual_summarise(machine->virtual)); /* which finds that nothing was synchronised */
    for (int gpu = 0; gpu < machine->ranks; gpu++) {
        assert_int_equal(machine->world->gpus[gpu].setter_calls, 0);
        ports_free(&machine->processes[gpu].port, &machine->processes[gpu].session_port);
    }
}

/* Work is counted as the time for which GPUs are busy, so that steps need not be whole. */
struct pausing_truth paused_job_run(const struct paused_job *job)
{
    static struct machine machine;

    truth = (struct pausing_truth){0};
    start_machine(&machine, job);
    double idle_w = machine.world->gpu_count * machine.world->gpus[0].idle_w[0];
    run_until(&machine, job->seconds / 2);
    truth.plain_spin_s = stop_hosts(&machine);

    struct totals plain = read_totals(machine.world);
    double plain_w = plain.energy_j / plain.time_s, budget_w = job->budget_share * plain_w;
    double ideal =
        lesser((budget_w - idle_w) / (plain_w - idle_w), 1) * plain.busy_s / plain.time_s;

    start_machine(&machine, job);
    start_wattshed(&machine, budget_w);
    double start_s = machine.idle_since_s = machine.world->now_s;
    run_until(&machine, start_s + job->seconds / 2);
    struct totals half = read_totals(machine.world);
    run_until(&machine, start_s + job->seconds);
    struct totals end = read_totals(machine.world);

    truth.over = machine.audit.over / machine.audit.judged;
    truth.of_ideal = end.busy_s / job->seconds / ideal;
    truth.mean_share =
        (end.energy_j - half.energy_j) / (end.time_s - half.time_s) / machine.audit.terms.budget_w;
    truth.idle_share = machine.idle_s / job->seconds;
    truth.longest_idle_s = machine.longest_idle_s;
    truth.spinning_s = stop_hosts(&machine);
    stop_wattshed(&machine);
    return truth;
}

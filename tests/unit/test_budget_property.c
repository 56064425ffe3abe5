/*
 * Drawn jobs under drawn budgets. By the simulator's true power, none may be beyond its allowance
 * at any moment, since it could have ended there. Only budgets that the GPUs meet at their lowest
 * clock are drawn. DRAWS sets how many there are, and FIRST_SEED the first.
 */
#include "support/virtual_budget.h"

#include <math.h>

#include "base/environment.h"
#include "base/random.h"
#include "sim/models.h"
#include "support/draw.h"
#include "support/virtual_job.h"

enum { USUAL_DRAWS = 24, STEPS = 500, JOB_PHASES = 3, PLANNED_EVERY = 8 };

#define BEFORE_JOB_S 0.4  /* in which `run` lets its first settings act */
#define LEAST_RUN_S 240   /* so that short steps too save enough allowance to spend some */
#define FLOOR_MARGIN 1.04 /* for the drift of a GPU's power */

static struct random generator;

static bool draw_chance(double chance)
{
    return random_uniform(&generator) < chance;
}

static struct sim_setup draw_machine(int seed)
{
    generator = random_stream(seed, 0);
    set_case("seed %d", seed);

    struct sim_setup setup = machine_setup(1 + random_below(&generator, BUDGET_JOB_GPUS_MAX), seed);
    setup.model = gpu_models[random_below(&generator, GPU_MODELS)].key;
    setup.settling_s = draw_between(&generator, 0, 0.2);
    setup.limit_delay_s = draw_between(&generator, 0, 0.2);
    return setup;
}

/* From what so many busy GPUs draw at their lowest clock, to a little above their own limits. */
static double draw_budget_w(const struct sim_world *world, int busy)
{
    const struct sim_gpu *gpu = world->gpus;
    int lowest = world->clock_count - 1;
    double idle_w = gpu->idle_w[lowest] + gpu_models[world->model].memory_idle_w, work_w = 0;

    for (int kind = 0; kind < WS_SIM_WORK_KINDS; kind++)
        work_w = greater(work_w, gpu->responses[kind].power_w[lowest] - gpu->idle_w[lowest]);
    return draw_between(&generator, FLOOR_MARGIN * (world->gpu_count * idle_w + busy * work_w),
                        1.05 * (busy * world->most_limit_w + (world->gpu_count - busy) * idle_w));
}

struct job_phase {
    int steps;
    double step_s, load;
    bool takes_turns;
};

struct drawn_job {
    struct sim_setup setup;
    struct terms terms;
    double later_budget_w;
    int steps, change_step;
    struct job_phase phases[JOB_PHASES];
    int phase_count;
    double noise, loading_s, checkpoint_s;
};

static struct drawn_job draw_job(int seed)
{
    static const double windows_s[] = {0, 0.5, 1, 1, 1, 1, 5, 30};
    static const double allowed[] = {0, 0.002, 0.01, 0.01, 0.01, 0.01, 0.05, 0.1};
    struct drawn_job job = {.setup = draw_machine(seed)};
    double step_s = draw_log_between(&generator, 0.005, 10);
    int busy = 1;

    job.steps = max_int(STEPS, (int)(LEAST_RUN_S / greater(step_s, 0.02)));
    job.phase_count = 1 + random_below(&generator, JOB_PHASES);
    for (struct job_phase *phase = job.phases; phase < job.phases + job.phase_count; phase++) {
        phase->steps = (int)draw_log_between(&generator, 1, job.steps);
        phase->step_s = step_s * draw_log_between(&generator, 0.5, 2);
        phase->load = draw_chance(0.5) ? 1 : draw_between(&generator, 0.2, 1);
        phase->takes_turns = draw_chance(0.5);
        busy = phase->takes_turns ? busy : job.setup.gpus;
    }
    job.noise = draw_chance(0.5) ? 0 : draw_between(&generator, 0, 0.3);
    job.loading_s = draw_chance(0.5) ? 0 : draw_between(&generator, 0, 30);
    job.checkpoint_s = draw_chance(0.7) ? 0 : draw_between(&generator, 1, 20);

    const struct sim_world *world = machine_start(job.setup);
    job.terms.budget_w = draw_budget_w(world, busy);
    job.terms.violations = allowed[random_below(&generator, COUNT_OF(allowed))];
    job.terms.window_s = windows_s[random_below(&generator, COUNT_OF(windows_s))];
    job.later_budget_w = draw_budget_w(world, busy);
    job.change_step = draw_chance(0.25) ? random_below(&generator, job.steps) : -1;
    return job;
}

static void run_step(struct budget_job *job, const struct job_phase *phase, double step_s)
{
    int gpus = job->world->gpu_count;

    if (!phase->takes_turns)
        budget_job_work(job, ALL_GPUS, step_s, phase->load);
    for (int gpu = 0; phase->takes_turns && gpu < gpus; gpu++)
        budget_job_work(job, gpu, step_s / gpus, phase->load);
    budget_job_note(job, "", 1000);
}

struct job_outcome {
    struct cost truth; /* from the end of its first step */
    struct budget_audit audit;
    struct budget_result result;
};

static void run_job(const struct drawn_job *drawn, bool privileged, struct job_outcome *outcome)
{
    struct random noise = random_stream(drawn->setup.seed, 1);
    struct sim_world *world = machine_start(drawn->setup);
    struct budget_job *job = budget_job_start(
        world, privileged, (struct lever_options){.budget = {drawn->terms, .node_share = 1}});
    const struct job_phase *phase = drawn->phases;
    struct cost start = {0};

    budget_job_idle(job, BEFORE_JOB_S + drawn->loading_s);
    for (int step = 0, in_phase = 0; step < drawn->steps; step++) {
        if (step == drawn->change_step)
            budget_job_set_budget(job, drawn->later_budget_w);
        if (step % (drawn->steps / 5) == drawn->steps / 10)
            budget_job_idle(job, drawn->checkpoint_s);
        run_step(job, phase, phase->step_s * exp(drawn->noise * random_normal(&noise)));
        if (step == 0)
            start = (struct cost){world->now_s, budget_job_energy_j(job)};
        if (++in_phase == phase->steps) {
            phase = drawn->phases + (phase - drawn->phases + 1) % drawn->phase_count;
            in_phase = 0;
        }
    }
    outcome->truth =
        (struct cost){world->now_s - start.time_s, budget_job_energy_j(job) - start.energy_j};
    outcome->audit = job->audit;
    outcome->result = budget_policy_result(&job->control->budget);
    budget_job_finish(job, world->most_limit_w);
}

static struct {
    int intervals, misses;
    struct tally spent; /* of the allowance, by the end */
} totals;

static void count_interval(struct estimate estimate, double truth)
{
    totals.intervals += !isnan(estimate.margin);
    totals.misses += fabs(estimate.value - truth) > estimate.margin;
}

static void check_audit(const struct budget_audit *audit)
{
    assert_near(audit->worst_debt, 0, 0);
    tally_add(&totals.spent, audit->over / (audit->terms.violations * audit->judged));
}

static void check_budget_alone(int seed)
{
    static struct job_outcome held, uncontrolled;
    struct drawn_job drawn = draw_job(seed);

    run_job(&drawn, true, &held);
    check_audit(&held.audit);
    if (held.result.never_held || isnan(held.result.speed_change.margin))
        return;
    run_job(&drawn, false, &uncontrolled);
    count_interval(held.result.speed_change, uncontrolled.truth.time_s / held.truth.time_s - 1);
    count_interval(held.result.efficiency_change,
                   uncontrolled.truth.energy_j / held.truth.energy_j - 1);
}

static struct budget_audit planned_audit;
static double heavy_from, heavy_factor;

/* A scenario asks this at every moment, so it also keeps the audit. */
static bool audit_and_wait_for_start(double now_s)
{
    budget_audit_follow(&planned_audit, sim_attach());
    return now_s < BEFORE_JOB_S;
}

static void load_first_gpu(int step, struct work *work)
{
    work->load[0] = step < heavy_from ? heavy_factor : 1;
}

/* The job has ranks, and --slowdown. Its pipeline or its replicas start out of balance. */
static void check_budget_with_plan(int seed)
{
    static struct job_result result;
    struct scenario scenario = scenario_loop(seed);

    scenario.setup = draw_machine(seed);
    scenario.stages = draw_chance(0.5);
    scenario.microbatches = 2 + random_below(&generator, 5);
    scenario.forward_s = draw_log_between(&generator, 0.003, 0.04);
    scenario.slowdown = draw_log_between(&generator, 0.005, 0.1);
    scenario.steps = STEPS;
    scenario.budget_w = draw_budget_w(machine_start(scenario.setup), scenario.setup.gpus);
    scenario.is_suspended = audit_and_wait_for_start;
    scenario.shape_work = load_first_gpu;
    heavy_from = draw_between(&generator, 0, 2 * STEPS);
    heavy_factor = draw_between(&generator, 1, 2);
    planned_audit = (struct budget_audit){.terms = {scenario.budget_w, 0.01, 1}};
    job_run(&scenario, &result);
    check_audit(&planned_audit);
}

TEST(no_job_is_ever_beyond_its_allowance_and_intervals_cover_its_cost)
{
    int draws = environment("DRAWS") ? (int)environment_number("DRAWS") : USUAL_DRAWS;
    int first = environment("FIRST_SEED") ? (int)environment_number("FIRST_SEED") : 0;

    for (int seed = first; seed < first + draws; seed++)
        (seed % PLANNED_EVERY ? check_budget_alone : check_budget_with_plan)(seed);
    print_message("%d draws spent %.0f%% of their allowances, and %d of %d intervals missed\n",
                  draws, 100 * totals.spent.mean, totals.misses, totals.intervals);
    set_case("all draws");
    assert_between(totals.misses, 0, 2 + 0.05 * totals.intervals);
}

RUN_TESTS(T(no_job_is_ever_beyond_its_allowance_and_intervals_cover_its_cost))

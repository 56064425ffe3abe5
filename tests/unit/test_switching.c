/* Plans for clocks that are slow to change: on the timeline, and then on simulated GPUs. */
#include "support/toy_job.h"
#include "support/virtual_job.h"

#include <math.h>

#include "plan/budget.h"

static const double switch_times_s[] = {0.005, 0.02, 0.1};

static struct goal make_job(struct toy *job, int seed, struct arena *arena)
{
    struct random random = random_stream(10, (uint64_t)seed);
    struct schedule schedule = {(enum schedule_kind)(seed % 3), 4, 8, 2};
    struct error error;

    assert_ok(schedule_build(schedule, arena, &job->graph, &error), &error);
    toy_draw_profile(job, 20, 0.01, &random, arena);
    return (struct goal){.deadline_s = toy_baseline(job).time_s * (seed % 2 ? 1.005 : 1.05)};
}

/* No stretch of one clock that starts at `first` does better at the clock of `neighbour`. */
static void assert_change_pays(struct toy *job, const struct plan *plan, struct goal goal,
                               int first, int neighbour)
{
    SCRATCH(arena);
    int *without = CLONE(&arena, plan->core_mhz, job->graph.count), away = first - neighbour;

    for (int op = first; op >= 0 && op < job->graph.count; op += away) {
        if (job->graph.rank[op] != job->graph.rank[first] || without[op] != plan->core_mhz[first])
            break;
        without[op] = plan->core_mhz[neighbour];
    }
    struct cost cost = toy_run(job, without);
    if (cost.time_s <= goal.deadline_s)
        assert_between(cost.energy_j, plan->cost.energy_j - 1e-9, INFINITY);
}

TEST(no_change_costs_more_than_it_saves)
{
    for (int seed = 0; seed < 18; seed++) {
        SCRATCH(arena);
        struct toy job;
        struct goal goal = make_job(&job, seed, &arena);
        int changes = 0;

        set_case("seed %d", seed);
        job.pipeline.switch_s = switch_times_s[seed / 6];
        struct plan plan = toy_plan(&job, goal, &arena);
        for (int op = 0; op < job.graph.count; op++)
            if (graph_previous(&job.graph, op) >= 0 && plan.core_mhz[op] != plan.core_mhz[op - 1]) {
                assert_change_pays(&job, &plan, goal, op, op - 1);
                assert_change_pays(&job, &plan, goal, op - 1, op);
                changes++;
            }
        assert_in_range(changes, 1, job.graph.count);
    }
}

/* The best that an instant plan does on time, out of those made for many earlier deadlines. */
static double best_instant_plan_j(struct toy *job, struct goal goal, struct arena *arena)
{
    struct toy instant = *job;
    struct cost baseline = toy_baseline(job);
    double least_j = baseline.energy_j;

    instant.pipeline.switch_s = 0;
    for (int i = 0; i <= 10; i++) {
        struct goal sooner = {.deadline_s =
                                  goal.deadline_s - (goal.deadline_s - baseline.time_s) * i / 10};
        struct cost cost = toy_run(job, toy_plan(&instant, sooner, arena).core_mhz);

        least_j = cost.time_s <= goal.deadline_s ? lesser(least_j, cost.energy_j) : least_j;
    }
    return least_j;
}

TEST(plans_beat_the_instant_plans_that_are_on_time)
{
    static const double least_gains[] = {0.0001, 0.001, 0.01};

    for (int i = 0; i < COUNT_OF(switch_times_s); i++) {
        double gain = 0;

        for (int seed = 0; seed < 6; seed++) {
            SCRATCH(arena);
            struct toy job;
            struct goal goal = make_job(&job, seed, &arena);

            set_case("%g s, seed %d", switch_times_s[i], seed);
            job.pipeline.switch_s = switch_times_s[i];
            struct plan plan = toy_plan(&job, goal, &arena);
            double instant_j = best_instant_plan_j(&job, goal, &arena);

            assert_between(toy_run(&job, plan.core_mhz).time_s, 0, goal.deadline_s + 1e-9);
            assert_between(plan.cost.energy_j, plan.lower_bound_j, 1.0001 * instant_j);
            gain += (1 - plan.cost.energy_j / instant_j) / 6;
        }
        assert_between(gain, least_gains[i], 1);
    }
}

/* Passes need not be profiled at the same clocks, nor at more than one. */
static void make_ragged(struct profile *profile, struct random *random)
{
    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = FORWARD; pass <= BACKWARD; pass++) {
            struct curve *curve = &profile->curves[stage][pass];
            int kept = 0;

            for (int i = 0; i < curve->count; i++)
                if (random_uniform(random) < 0.5 || (!kept && i + 1 == curve->count))
                    curve->points[kept++] = curve->points[i];
            curve->count = kept;
        }
}

static void assert_clocks_in_range(const struct toy *job, const struct plan *plan)
{
    for (int op = 0; op < job->graph.count; op++) {
        const struct curve *curve = profile_curve(&job->profile, job->graph.ops[op]);
        assert_in_range(plan->core_mhz[op], curve->points[curve->count - 1].core_mhz,
                        curve->points[0].core_mhz);
    }
}

TEST(ragged_profiles_and_any_switch_time_give_plans_that_can_run)
{
    for (int seed = 0; seed < 120; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(11, (uint64_t)seed);
        struct error error;
        struct toy job;

        set_case("seed %d", seed);
        toy_make_1f1b(&job, 1 + seed % 3, 1 + seed % 5, 1 + seed % 17, 0.03, &random, &arena);
        make_ragged(&job.profile, &random);
        job.pipeline.cyclic = graph_is_loop(&job.graph);
        job.pipeline.switch_s = 1e-6 * pow(1e7, random_uniform(&random));
        struct cost baseline = toy_baseline(&job);
        struct goal goal = {
            baseline.time_s * (1 + 0.01 * (seed % 7) * (seed % 7)), seed % 2,
            .jitter = {.op = 0.005 * (seed % 4 > 1), .change = 0.45 * (seed % 4 > 1)}};
        struct plan plan = toy_plan(&job, goal, &arena);

        assert_clocks_in_range(&job, &plan);
        assert_between(plan.cost.energy_j, 0, plan.held_baseline_j);
        if (goal.jitter.op == 0)
            assert_between(toy_run(&job, plan.core_mhz).time_s, 0, goal.deadline_s + 1e-9);

        struct budget budget = {.power_w = 0.9 * baseline.energy_j / baseline.time_s};
        if (plan_budget(&job.pipeline, budget, &arena, &plan, &error)) {
            assert_clocks_in_range(&job, &plan);
            assert_between(plan.cost.energy_j / plan.cost.time_s, 0, budget.power_w);
        } else {
            assert_contains(error.text, "no clocks keep within");
        }
    }
}

/* Means over a few seeds, by the simulator's own totals. */
struct result {
    double saving, slowdown;
};

static struct result simulate(double switch_s, bool ignored)
{
    enum { SEEDS = 4 };
    static struct comparison runs;
    struct result result = {0};

    for (int seed = 1; seed <= SEEDS; seed++) {
        struct scenario scenario = scenario_default((uint64_t)seed);

        scenario.setup.switch_s = switch_s;
        scenario.ignores_switching = ignored;
        job_compare(&scenario, &runs);
        long first = runs.tuned.history.first_planned_step;
        result.saving += true_saving(&runs, first, scenario.steps) / SEEDS;
        result.slowdown += true_slowdown(&runs, first, scenario.steps) / SEEDS;
    }
    print_message("simulated, %.0f ms changes %s: saves %.2f%%, %.2f%% slower\n", 1e3 * switch_s,
                  ignored ? "ignored" : "planned for", 100 * result.saving, 100 * result.slowdown);
    return result;
}

TEST(planning_for_5_ms_changes_saves_as_much_in_less_time)
{
    struct result planned = simulate(0.005, false), ignored = simulate(0.005, true);

    assert_between(planned.saving, ignored.saving - 0.0005, 1);
    assert_between(planned.slowdown, 0, ignored.slowdown - 0.0005);
}

TEST(planning_for_20_ms_changes_saves_more)
{
    struct result planned = simulate(0.02, false), ignored = simulate(0.02, true);

    assert_between(planned.saving, ignored.saving + 0.005, 1);
    assert_between(planned.slowdown, 0, 0.005);
}

TEST(planning_for_100_ms_changes_saves_more_and_alone_keeps_the_pace)
{
    struct result planned = simulate(0.1, false), ignored = simulate(0.1, true);

    assert_between(planned.saving, ignored.saving + 0.01, 1);
    assert_between(planned.slowdown, -0.001, 0.005);
    assert_between(ignored.slowdown, 0.01, 1);
}

RUN_TESTS(T(no_change_costs_more_than_it_saves), T(plans_beat_the_instant_plans_that_are_on_time),
          T(ragged_profiles_and_any_switch_time_give_plans_that_can_run),
          T(planning_for_5_ms_changes_saves_as_much_in_less_time),
          T(planning_for_20_ms_changes_saves_more),
          T(planning_for_100_ms_changes_saves_more_and_alone_keeps_the_pace))

/* Plans for clocks that are slow to change: on the timeline, and then on simulated GPUs. */
#include "support/toy_job.h"
#include "support/virtual_job.h"

#include <math.h>
#include <string.h>

static const double switch_times_s[] = {0.005, 0.02, 0.1};

static struct goal make_job(struct toy *job, int seed, struct arena *arena)
{
    struct random random = random_stream(10, (uint64_t)seed);
    struct schedule schedule = {(enum schedule_kind)(seed % 3), 4, 8, 2};
    struct error error;

    assert_ok(schedule_build(schedule, arena, &job->graph, &error), &error);
    toy_furnish(job, 20, 0.01, &random, arena);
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

TEST(no_instant_plan_that_is_on_time_does_better)
{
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
            assert_between(plan.cost.energy_j, plan.lower_bound_j, instant_j);
            gain += (1 - plan.cost.energy_j / instant_j) / 6;
        }
        print_message("gain %g\n", gain);
    }
}

RUN_TESTS(T(no_change_costs_more_than_it_saves), T(no_instant_plan_that_is_on_time_does_better))

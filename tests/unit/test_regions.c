/* The planner of kernel regions, against brute force and on the simulated transformer. */
#include "support/support.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "plan/files/schedule_file.h"
#include "plan/kernels/nested_plan.h"
#include "plan/kernels/solvers.h"
#include "support/tabled_transformer.h"

enum { SHORT_MAX = 7, SETTINGS_MOST = 4 };

/* Costs follow no law, and some are missing. Times come in few sizes, so that plans tie. */
static struct sequence draw_sequence(struct random *random, int launches, struct arena *arena)
{
    static const struct clock_pair clocks[SETTINGS_MOST] = {{4, 1}, {3, 1}, {2, 1}, {1, 1}};
    static const double switch_times_s[] = {0, 0.01, 0.2, 1, 5};
    struct kernel_table *table = NEW(arena, struct kernel_table, 1);
    int *kernels = NEW(arena, int, launches), settings = 1 + random_below(random, SETTINGS_MOST);
    struct error error;

    require(
        table && kernels &&
        kernel_table_create(1 + random_below(random, 5), clocks, settings, arena, table, &error));
    for (int i = 0; i < table->kernels * settings; i++)
        if (i % settings == TOP_SETTING || random_below(random, 6))
            table->costs[i] = (struct cost){1 + 0.25 * random_below(random, 2 + 2 * (i % settings)),
                                            50 + 200 * random_uniform(random)};
    for (int i = 0; i < launches; i++)
        kernels[i] = random_below(random, table->kernels);
    return (struct sequence){table,
                             settings,
                             kernels,
                             launches,
                             switch_times_s[random_below(random, COUNT_OF(switch_times_s))],
                             40 * random_uniform(random)};
}

static double try_every_plan(const struct sequence *sequence, double deadline_s)
{
    int settings[SHORT_MAX] = {0};
    double least_j = INFINITY;

    for (int digit = 0; digit < sequence->count;) {
        struct cost cost = sequence_cost(sequence, settings);
        if (cost.time_s <= deadline_s * (1 + 1e-12))
            least_j = lesser(least_j, cost.energy_j);
        for (digit = 0; digit < sequence->count && ++settings[digit] == sequence->settings; digit++)
            settings[digit] = 0;
    }
    return least_j;
}

static struct region_plan solve(const struct sequence *sequence, double deadline_s,
                                struct arena *arena)
{
    struct region_plan plan;
    struct error error;

    require(plan_regions(sequence, deadline_s, NULL, arena, &plan, &error));
    struct cost cost = sequence_cost(sequence, plan.settings);
    assert_between(cost.time_s, 0, deadline_s * (1 + 1e-9));
    assert_near(plan.cost.energy_j / cost.energy_j, 1, 1e-9);
    assert_between(plan.lower_bound_j, 0, plan.cost.energy_j);
    return plan;
}

TEST(short_sequences_get_the_best_plan_and_the_relaxation_is_a_bound)
{
    for (int seed = 0; seed < 3000; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(seed, 0);
        struct sequence sequence = draw_sequence(&random, 1 + seed % SHORT_MAX, &arena);
        double deadline_s =
            sequence_cost_at(&sequence, TOP_SETTING).time_s * (1 + 0.1 * random_below(&random, 8));
        double best_j = try_every_plan(&sequence, deadline_s);
        struct pricing pricing;
        struct error error;

        set_case("seed %d", seed);
        assert_near(solve(&sequence, deadline_s, &arena).cost.energy_j / best_j, 1, 1e-9);
        require(pricing_find(&sequence, deadline_s, &arena, &pricing, &error));
        assert_between(pricing.bound_j, 0, best_j * (1 + 1e-9));
    }
}

TEST(long_sequences_come_close_to_the_bound)
{
    for (int seed = 0; seed < 12; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(seed, 1);
        struct sequence sequence = draw_sequence(&random, 40000, &arena);
        struct region_plan plan =
            solve(&sequence, 1.05 * sequence_cost_at(&sequence, TOP_SETTING).time_s, &arena);

        set_case("seed %d", seed);
        assert_between(plan.cost.energy_j / plan.lower_bound_j, 1, 1.001);
    }
}

/* Here the relaxation's two plans are far apart, and the search runs on blocks. */
TEST(a_long_sequence_with_few_regions_does_as_well_as_one_short_enough_to_search_whole)
{
    SCRATCH(arena);
    static const double switch_times_s[] = {1e-3, 5e-3, 20e-3};
    struct transformer step;
    struct error error;

    require(transformer_build(1, &arena, &step, &error));

    /* The same step, with each kernel launched as PARTS equal pieces. */
    enum { PARTS = 8 };
    struct kernel_table table = step.table;
    struct sequence pieces = step.sequence;
    int *kernels = NEW(&arena, int, PARTS *pieces.count);
    table.costs = CLONE(&arena, table.costs, table.kernels * table.settings);
    require(kernels && table.costs);
    for (int i = 0; i < table.kernels * table.settings; i++)
        table.costs[i] =
            (struct cost){table.costs[i].time_s / PARTS, table.costs[i].energy_j / PARTS};
    pieces =
        (struct sequence){&table, table.settings, kernels, PARTS * pieces.count, 0, pieces.idle_w};
    for (int i = 0; i < pieces.count; i++)
        kernels[i] = step.sequence.kernels[i / PARTS];

    double deadline_s = 1.02 * sequence_cost_at(&pieces, TOP_SETTING).time_s;
    for (int i = 0; i < COUNT_OF(switch_times_s); i++) {
        pieces.switch_s = step.sequence.switch_s = switch_times_s[i];
        set_case("%g s", switch_times_s[i]);
        assert_between(solve(&pieces, deadline_s, &arena).cost.energy_j /
                           solve(&step.sequence, deadline_s, &arena).cost.energy_j,
                       0.99, 1.0005);
    }
}

TEST(finer_plans_save_more_and_slower_changes_less)
{
    SCRATCH(arena);
    struct transformer step;
    struct kernel_plans found;
    struct error error;

    require(transformer_build(1, &arena, &step, &error));
    step.sequence.switch_s = 1e-4;
    require(plan_granularities(&step.sequence, step.passes, 0.006, &arena, &found, &error) &&
            plan_switch_times(&found, &error));
    assert_int_equal(count_changes(&step.sequence, found.plans[ONE_CLOCK].settings), 0);
    assert_between(count_changes(&step.sequence, found.plans[BY_PASS].settings), 2, 3);
    for (enum granularity granularity = BY_PASS; granularity < GRANULARITIES; granularity++)
        assert_between(found.plans[granularity].cost.energy_j, 0,
                       0.999 * found.plans[granularity - 1].cost.energy_j);
    for (int i = 1; i < SWITCH_TIMES; i++)
        assert_between(found.energy_j[i], found.energy_j[i - 1], found.baseline.energy_j);
    assert_near(found.energy_j[3] / found.plans[BY_REGION].cost.energy_j, 1, 5e-4);
}

TEST(a_product_follows_the_core_and_a_copy_the_memory)
{
    SCRATCH(arena);
    struct transformer step;
    struct error error;
    int seen = 0;

    require(transformer_build(1, &arena, &step, &error));
    for (int kernel = 0; kernel < step.table.kernels; kernel++) {
        struct sensitivity found = kernel_sensitivity(&step.table, kernel);
        bool is_product = strcmp(step.names[kernel], "expand") == 0;
        if (!is_product && strcmp(step.names[kernel], "gelu") != 0)
            continue;
        assert_near(found.core, is_product, 0.2);
        assert_near(found.memory, !is_product, 0.2);
        seen++;
    }
    assert_int_equal(seen, 2);
}

/* Runs the operations' plans, with each pass going from the top clocks and back. */
static struct cost replay(const struct sequence *sequence, const struct nested_plan *nested_plan,
                          struct arena *arena)
{
    const struct graph *graph = nested_plan->graph;
    double *op_s = NEW(arena, double, graph->count), *finish_s = NEW(arena, double, graph->count);
    double above_idle_j = 0;

    require(op_s && finish_s);
    for (int op = 0; op < graph->count; op++) {
        struct op_plan op_plan = nested_plan->op_plans[op];
        struct cost cost =
            switch_cost(sequence, op_plan.settings[op_plan.count - 1] != TOP_SETTING);
        for (int i = 0; i < op_plan.count; i++) {
            int before = i ? op_plan.settings[i - 1] : TOP_SETTING;
            cost = cost_add(cost, switch_cost(sequence, op_plan.settings[i] != before));
            cost = cost_add(cost, launch_costs(sequence, op_plan.first + i)[op_plan.settings[i]]);
        }
        op_s[op] = cost.time_s;
        above_idle_j += cost.energy_j - sequence->idle_w * cost.time_s;
    }

    double time_s = graph_run(graph, op_s, 0, finish_s);
    return (struct cost){time_s, above_idle_j + graph->ranks * sequence->idle_w * time_s};
}

TEST(a_nested_plan_is_what_it_predicts_and_gives_way_to_a_better_coarse_one)
{
    SCRATCH(arena);
    struct transformer step;
    struct graph graph;
    struct nested_plan nested_plan;
    struct error error;

    require(transformer_build(4, &arena, &step, &error) &&
            schedule_load((struct schedule_choice){0}, 4, 6, &arena, &graph, &error));
    step.sequence.switch_s = 1e-4;
    assert_ok(plan_nested(&step.sequence, step.passes, &graph, 0.006, &arena, &nested_plan, &error),
              &error);
    assert_true(nested_plan.uses_regions);

    struct cost replayed = replay(&step.sequence, &nested_plan, &arena);
    assert_near(replayed.energy_j / nested_plan_cost(&nested_plan).energy_j, 1, 1e-9);
    assert_between(replayed.time_s / nested_plan.baseline.time_s, 1, 1.006 + 1e-9);
    assert_between(replayed.energy_j / nested_plan.by_pass.energy_j, 0.8, 0.99);

    step.sequence.switch_s = 0.03;
    assert_ok(plan_nested(&step.sequence, step.passes, &graph, 0.006, &arena, &nested_plan, &error),
              &error);
    assert_false(nested_plan.uses_regions);
    assert_between(nested_plan_cost(&nested_plan).energy_j, 0, nested_plan.by_region.energy_j);
}

RUN_TESTS(T(short_sequences_get_the_best_plan_and_the_relaxation_is_a_bound),
          T(long_sequences_come_close_to_the_bound),
          T(a_long_sequence_with_few_regions_does_as_well_as_one_short_enough_to_search_whole),
          T(finer_plans_save_more_and_slower_changes_less),
          T(a_product_follows_the_core_and_a_copy_the_memory),
          T(a_nested_plan_is_what_it_predicts_and_gives_way_to_a_better_coarse_one))

/*
 * The relaxation gives two plans, one too slow and one too fast. Splicing them comes within a few
 * changes and one kernel of its bound, which is all that a long sequence of many regions needs.
 *
 * Where changes are costly or launches few, that gap matters, and whole regions have to move. A
 * short sequence is then searched launch by launch, and a long one in blocks that keep the regions
 * found so far. If a short one's search thins no front, its plan is optimal and is its own bound.
 */
#include "plan/kernels/regions.h"

#include <math.h>

#include "plan/kernels/solvers.h"

#define CLOSE_ENOUGH 1e-4 /* to the bound, for a sequence that is too long to search whole */

enum { SEARCHED_CELLS_MAX = 60000, LEAST_BLOCKS = 32 };

struct solver {
    const struct sequence *sequence;
    double deadline_s;
    struct incumbent best;
    struct pricing pricing;
    int *single, *spare; /* plans */
};

static void fill(int *settings, int from, int to, int setting)
{
    for (int i = from; i < to; i++)
        settings[i] = setting;
}

static bool try_singles(struct solver *solver, struct error *error)
{
    SCRATCH(arena);
    const struct sequence *sequence = solver->sequence;
    struct sequence whole;
    int best = TOP_SETTING;

    if (!sequence_coarsen(sequence, &sequence->count, 1, &arena, &whole, error))
        return false;

    const struct cost *costs = launch_costs(&whole, 0);
    for (int s = 0; s < sequence->settings; s++)
        if (costs[s].time_s <= solver->deadline_s && costs[s].energy_j < costs[best].energy_j)
            best = s;
    fill(solver->single, 0, sequence->count, best);
    fill(solver->best.settings, 0, sequence->count, best);
    solver->best.cost = costs[best];
    return true;
}

/* Tries each launch at which to switch from one plan to the other. */
static void try_splices(struct solver *solver, const int *head, const int *tail)
{
    const struct sequence *sequence = solver->sequence;
    int count = sequence->count, best_cut = 0, *spliced = solver->spare;
    struct cost cost = sequence_cost(sequence, tail);
    double least_j = INFINITY;

    for (int i = 0; i < count; i++)
        spliced[i] = tail[i];
    for (int i = 0; i < count; i++) {
        int before = spliced[(i + count - 1) % count], after = spliced[(i + 1) % count];
        int changes =
            (head[i] != before) + (head[i] != after) - (tail[i] != before) - (tail[i] != after);
        struct cost now = launch_costs(sequence, i)[head[i]],
                    was = launch_costs(sequence, i)[tail[i]];

        spliced[i] = head[i];
        cost = cost_add(cost, (struct cost){now.time_s - was.time_s, now.energy_j - was.energy_j});
        cost = cost_add(cost, switch_cost(sequence, count > 1 ? changes : 0));
        if (cost.time_s <= solver->deadline_s && cost.energy_j < least_j) {
            least_j = cost.energy_j;
            best_cut = i + 1;
        }
    }
    for (int i = best_cut; i < count; i++)
        spliced[i] = tail[i];
    incumbent_offer(&solver->best, sequence, solver->deadline_s, spliced);
}

/*
 * Cuts wherever the best plan or one of the relaxation's changes its setting, and so that no block
 * is long. Returns 0 if that makes over `most` blocks.
 */
static int cut_blocks(const struct solver *solver, int most, int *ends)
{
    const struct sequence *sequence = solver->sequence;
    const int *plans[] = {solver->best.settings, solver->pricing.fast, solver->pricing.slow};
    int used = 0, cuts = 0, blocks = 0;

    for (; used < COUNT_OF(plans) && cuts + count_changes(sequence, plans[used]) < most; used++)
        cuts += count_changes(sequence, plans[used]);
    if (used == 0)
        return 0;

    double most_s = sequence_cost_at(sequence, TOP_SETTING).time_s / (most - cuts), block_s = 0;
    for (int i = 0; i < sequence->count - 1 && blocks < most - 1; i++) {
        block_s += launch_costs(sequence, i)[TOP_SETTING].time_s;
        bool ends_here = block_s > most_s;
        for (int p = 0; p < used; p++)
            ends_here |= plans[p][i] != plans[p][i + 1];
        if (ends_here) {
            ends[blocks++] = i + 1;
            block_s = 0;
        }
    }
    ends[blocks++] = sequence->count;
    return blocks;
}

static bool search_blocks(struct solver *solver, struct error *error)
{
    SCRATCH(arena);
    const struct sequence *sequence = solver->sequence;
    int most = max_int(SEARCHED_CELLS_MAX / sequence->settings, LEAST_BLOCKS);
    int *ends = NEW(&arena, int, most);
    struct incumbent best = {NEW(&arena, int, most), solver->best.cost};
    struct sequence coarse;
    bool is_exact;

    if (arena.failed)
        return fail_memory(error);

    int blocks = cut_blocks(solver, most, ends);
    if (blocks == 0)
        return true;
    if (!sequence_coarsen(sequence, ends, blocks, &arena, &coarse, error) ||
        !fronts_search(&coarse, solver->deadline_s, solver->pricing.price_w, &best, &is_exact,
                       error))
        return false;
    spread_blocks(ends, blocks, best.settings, solver->spare);
    incumbent_offer(&solver->best, sequence, solver->deadline_s, solver->spare);
    return true;
}

static bool close_gap(struct solver *solver, double *bound_j, struct error *error)
{
    const struct sequence *sequence = solver->sequence;
    struct incumbent *best = &solver->best;
    bool is_exact = false, ok = true;

    if ((double)sequence->count * sequence->settings <= SEARCHED_CELLS_MAX)
        ok = fronts_search(sequence, solver->deadline_s, solver->pricing.price_w, best, &is_exact,
                           error);
    else if (best->cost.energy_j > (1 + CLOSE_ENOUGH) * solver->pricing.bound_j)
        ok = search_blocks(solver, error);
    *bound_j =
        is_exact ? best->cost.energy_j : lesser(solver->pricing.bound_j, best->cost.energy_j);
    return ok;
}

static bool solve(const struct sequence *sequence, double deadline_s, const int *hint,
                  bool searches, struct arena *arena, struct region_plan *plan, struct error *error)
{
    SCRATCH(scratch);
    struct solver solver = {
        .sequence = sequence,
        .deadline_s = deadline_s * (1 + 1e-12), /* sums are taken in several orders */
        .best.settings = NEW(arena, int, sequence->count),
        .single = NEW(&scratch, int, sequence->count),
        .spare = NEW(&scratch, int, sequence->count),
    };

    if (arena->failed || scratch.failed)
        return fail_memory(error);
    if (!try_singles(&solver, error) ||
        !pricing_find(sequence, solver.deadline_s, &scratch, &solver.pricing, error))
        return false;
    if (hint)
        incumbent_offer(&solver.best, sequence, solver.deadline_s, hint);

    const int *parts[] = {solver.pricing.slow, solver.pricing.fast, solver.single};
    for (int head = 0; head < COUNT_OF(parts); head++)
        for (int tail = 0; tail < COUNT_OF(parts); tail++)
            if (head != tail)
                try_splices(&solver, parts[head], parts[tail]);
    plan->lower_bound_j = solver.pricing.bound_j;
    if (searches && !close_gap(&solver, &plan->lower_bound_j, error))
        return false;
    plan->settings = solver.best.settings;
    plan->cost = solver.best.cost;
    return true;
}

bool plan_regions(const struct sequence *sequence, double deadline_s, const int *hint,
                  struct arena *arena, struct region_plan *plan, struct error *error)
{
    return solve(sequence, deadline_s, hint, true, arena, plan, error);
}

bool plan_regions_quickly(const struct sequence *sequence, double deadline_s, struct arena *arena,
                          struct region_plan *plan, struct error *error)
{
    return solve(sequence, deadline_s, NULL, false, arena, plan, error);
}

/* A plan with one setting for each block. Its bound holds only for such plans. */
static bool plan_blocks(const struct sequence *sequence, const int *ends, int blocks,
                        double deadline_s, struct arena *arena, struct region_plan *plan,
                        struct error *error)
{
    SCRATCH(scratch);
    int *settings = NEW(arena, int, sequence->count);
    struct sequence coarse;

    if (!settings)
        return fail_memory(error);
    if (!sequence_coarsen(sequence, ends, blocks, &scratch, &coarse, error) ||
        !plan_regions(&coarse, deadline_s, NULL, &scratch, plan, error))
        return false;
    spread_blocks(ends, blocks, plan->settings, settings);
    plan->settings = settings;
    return true;
}

static double find_deadline_s(const struct kernel_plans *kernel_plans)
{
    return kernel_plans->baseline.time_s * (1 + kernel_plans->slowdown);
}

bool plan_granularities(const struct sequence *sequence, struct pass_marks passes, double slowdown,
                        struct arena *arena, struct kernel_plans *kernel_plans, struct error *error)
{
    struct region_plan *plans = kernel_plans->plans;
    struct sequence instant = *sequence;

    *kernel_plans = (struct kernel_plans){.sequence = *sequence,
                                          .passes = passes,
                                          .slowdown = slowdown,
                                          .baseline = sequence_cost_at(sequence, TOP_SETTING)};
    instant.switch_s = 0;

    double deadline_s = find_deadline_s(kernel_plans);
    if (!plan_blocks(sequence, &sequence->count, 1, deadline_s, arena, &plans[ONE_CLOCK], error) ||
        !plan_blocks(sequence, passes.ends, passes.count, deadline_s, arena, &plans[BY_PASS],
                     error) ||
        !plan_regions(sequence, deadline_s, plans[BY_PASS].settings, arena, &plans[BY_REGION],
                      error))
        return false;
    plans[FREE_SWITCHING] = plans[BY_REGION];
    if (sequence->switch_s > 0 && !plan_regions(&instant, deadline_s, plans[BY_REGION].settings,
                                                arena, &plans[FREE_SWITCHING], error))
        return false;
    plans[BY_REGION].lower_bound_j =
        greater(plans[BY_REGION].lower_bound_j, plans[FREE_SWITCHING].lower_bound_j);
    return true;
}

/* Starts at the longest switch time. Each plan is a hint for the next, so energy never rises. */
bool plan_switch_times(struct kernel_plans *kernel_plans, struct error *error)
{
    SCRATCH(arena);
    static const double times_s[SWITCH_TIMES] = {1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4,
                                                 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2};
    struct sequence sequence = kernel_plans->sequence;
    struct region_plan plan = kernel_plans->plans[BY_PASS];

    for (int i = SWITCH_TIMES - 1; i >= 0; i--) {
        sequence.switch_s = kernel_plans->switch_s[i] = times_s[i];
        if (!plan_regions(&sequence, find_deadline_s(kernel_plans), plan.settings, &arena, &plan,
                          error))
            return false;
        kernel_plans->energy_j[i] = plan.cost.energy_j;
    }
    kernel_plans->charted = SWITCH_TIMES;
    return true;
}

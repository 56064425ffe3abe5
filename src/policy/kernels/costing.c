/*
 * Times are measured. Between core clocks they are linear in 1/clock, and a lower memory clock adds
 * the same at any of them, which errs on the slow side.
 *
 * No counter resolves a kernel's energy, so it comes from whole steps. Above idle power, the
 * energy of a pass is shared among its kernels by the work that they do, which is the
 * same at any clock. What a lower memory clock saved over whole steps is taken to be steady power.
 */
#include "policy/kernels/costing.h"

#include <math.h>
#include <stdlib.h>

#define LIKE_TIME 1.1

struct sorted_launch {
    uint32_t identity;
    double time_s;
    int launch;
};

static int by_identity_and_time(const void *a, const void *b)
{
    const struct sorted_launch *x = a, *y = b;

    return x->identity == y->identity ? COMPARE(x->time_s, y->time_s)
                                      : COMPARE(x->identity, y->identity);
}

static bool sort_into_kinds(const struct part *part, struct costing *costing, struct error *error)
{
    SCRATCH(scratch);
    struct sorted_launch *sorted = NEW(&scratch, struct sorted_launch, part->count), *first = NULL;

    if (!sorted)
        return fail_memory(error);
    for (int i = 0; i < part->count; i++)
        sorted[i] =
            (struct sorted_launch){part->launches[i].identity, part_time_s(part, TOP_LEG, i), i};
    qsort(sorted, part->count, sizeof *sorted, by_identity_and_time);
    for (struct sorted_launch *at = sorted; at < sorted + part->count; at++) {
        if (!first || at->identity != first->identity || at->time_s > LIKE_TIME * first->time_s) {
            first = at;
            costing->kind_count++;
        }
        costing->launches[at->launch] = costing->kind_count - 1;
    }
    return true;
}

/* Being timed slows a pass a little, so `tempo` takes its launches back to the profile's time. */
static bool average_kinds(const struct part *part, double tempo, struct costing *costing,
                          struct error *error)
{
    SCRATCH(scratch);
    int *launches = NEW(&scratch, int, costing->kind_count);

    if (!launches)
        return fail_memory(error);
    for (int i = 0; i < part->count; i++) {
        struct kernel_kind *kind = &costing->kinds[costing->launches[i]];
        int seen = ++launches[costing->launches[i]];

        kind->name = part->launches[i].name;
        for (int leg = 0; leg < TIMED_LEGS; leg++)
            if (part->takes[leg])
                kind->leg_s[leg] += (tempo * part_time_s(part, leg, i) - kind->leg_s[leg]) / seen;
    }
    return true;
}

/* A lower clock that seems quicker is noise, which a planner would seize on. */
static void sense_kind(const struct costing *costing, struct kernel_kind *kind)
{
    double *leg_s = kind->leg_s;
    double most = (double)costing->core_mhz[TOP_LEG] / costing->core_mhz[CORE_LEGS - 1] - 1;

    for (int leg = TOP_LEG + 1; leg < TIMED_LEGS; leg++)
        leg_s[leg] = greater(leg_s[leg], leg_s[leg == MEMORY_LEG ? TOP_LEG : leg - 1]);
    kind->sensitivity = lesser((leg_s[CORE_LEGS - 1] / leg_s[TOP_LEG] - 1) / most, 1);
}

static void find_relief(const struct kernel_profiler *kernel_profiler, const struct part *part,
                        struct costing *costing)
{
    int rank = kernel_profiler->graph->rank[part->op];

    for (int leg = MEMORY_LEG; leg < REST_LEG && part->takes[leg]; leg++) {
        struct cost excess = kernel_profiler_excess(kernel_profiler, rank, leg, TOP_LEG, REST_LEG);
        double relief_w = (costing->idle_w * excess.time_s - excess.energy_j) /
                          kernel_profiler->legs[leg].step_stats.ranks[rank].time_s.mean;

        if (!(relief_w < costing->idle_w))
            return;
        costing->memory_mhz[costing->memories] = kernel_profiler->legs[leg].memory_mhz;
        costing->relief_w[costing->memories++] = relief_w;
    }
}

static bool is_timed(const struct kernel_profiler *kernel_profiler, const struct part *part)
{
    for (int leg = TOP_LEG; leg < CORE_LEGS; leg++)
        if (!part->takes[leg] || (leg && part_core_mhz(kernel_profiler, part, leg) ==
                                             part_core_mhz(kernel_profiler, part, leg - 1)))
            return false;
    return kernel_profiler->legs[TOP_LEG].step_stats.op_s[part->op].mean > 0;
}

bool costing_infer(const struct kernel_profiler *kernel_profiler, const struct part *part,
                   bool with_memory, struct arena *arena, struct costing *costing,
                   struct error *error)
{
    *costing = (struct costing){0};
    if (!is_timed(kernel_profiler, part))
        return true;

    struct op op = kernel_profiler->graph->ops[part->op];
    const struct curve *curve = profile_curve(kernel_profiler->profile, op);
    double tempo =
        curve->points->time_s / kernel_profiler->legs[TOP_LEG].step_stats.op_s[part->op].mean;

    *costing = (struct costing){
        .op = op,
        .count = part->count,
        .launches = NEW(arena, int, part->count),
        .kinds = NEW(arena, struct kernel_kind, part->count),
        .memories = 1,
        .memory_mhz = {kernel_profiler->top_memory_mhz},
        .curve = {CLONE(arena, curve->points, curve->count),
                  min_int(curve->count, CLOCK_PAIRS_MAX / (1 + MEMORY_LEGS))},
        .idle_w = kernel_profiler->profile->idle_w,
    };
    if (arena->failed)
        return fail_memory(error);
    if (!sort_into_kinds(part, costing, error) || !average_kinds(part, tempo, costing, error))
        return false;
    for (int leg = TOP_LEG; leg < CORE_LEGS; leg++)
        costing->core_mhz[leg] = part_core_mhz(kernel_profiler, part, leg);
    for (int i = 0; i < costing->kind_count; i++)
        sense_kind(costing, &costing->kinds[i]);
    if (with_memory)
        find_relief(kernel_profiler, part, costing);
    return true;
}

static double work_s(const struct costing *costing, int kind)
{
    double least = costing->least_activity;

    return (least + (1 - least) * costing->kinds[kind].sensitivity) *
           costing->kinds[kind].leg_s[TOP_LEG];
}

void costing_weigh(struct costing *costing, double least_activity)
{
    costing->least_activity = least_activity;
    costing->active_s = 0;
    for (int i = 0; i < costing->count; i++)
        costing->active_s += work_s(costing, costing->launches[i]);
}

static double time_at(const struct costing *costing, const double *leg_s, int core_mhz)
{
    const int *mhz = costing->core_mhz;
    int leg = 1;

    while (leg + 1 < CORE_LEGS && mhz[leg] > core_mhz)
        leg++;
    double along = (1.0 / core_mhz - 1.0 / mhz[leg - 1]) / (1.0 / mhz[leg] - 1.0 / mhz[leg - 1]);
    return leg_s[leg - 1] + along * (leg_s[leg] - leg_s[leg - 1]);
}

struct cost costing_at(const struct costing *costing, int kind, int core_mhz, int memory)
{
    const double *leg_s = costing->kinds[kind].leg_s;
    struct point pass = curve_at_clock(&costing->curve, core_mhz);
    double working_j = greater(pass.energy_j - costing->idle_w * pass.time_s, 0);
    double share = work_s(costing, kind) / costing->active_s;
    double time_s = time_at(costing, leg_s, core_mhz) +
                    (memory ? leg_s[MEMORY_LEG + memory - 1] - leg_s[TOP_LEG] : 0);

    return (struct cost){time_s, share * working_j +
                                     (costing->idle_w - costing->relief_w[memory]) * time_s};
}

bool costing_tabulate(const struct costing *costing, struct arena *arena, struct sequence *sequence,
                      struct error *error)
{
    struct kernel_table *table = NEW(arena, struct kernel_table, 1);
    int cores = costing->curve.count, settings = cores * costing->memories;
    struct clock_pair clocks[CLOCK_PAIRS_MAX] = {0};

    if (!table)
        return fail_memory(error);
    for (int s = 0; s < settings; s++)
        clocks[s] = (struct clock_pair){costing->curve.points[s % cores].core_mhz,
                                        costing->memory_mhz[s / cores]};
    if (!kernel_table_create(costing->kind_count, clocks, settings, arena, table, error))
        return false;
    for (int kind = 0; kind < costing->kind_count; kind++)
        for (int s = 0; s < settings; s++)
            kernel_costs(table, kind)[s] = costing_at(costing, kind, clocks[s].core_mhz, s / cores);
    *sequence = (struct sequence){table, settings, costing->launches, costing->count,
                                  .idle_w = costing->idle_w};
    return true;
}

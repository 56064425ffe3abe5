#include "plan/power_curve.h"

#include <stdlib.h>

#include "plan/planner.h"

enum { FRONTIER_POINTS = 12, HELD_CLOCKS = 8 };

struct power_point power_curve_best(const struct power_curve *curve)
{
    struct power_point best = curve->points[0];

    for (int i = 1; i < curve->count; i++)
        if (curve->points[i].throughput > best.throughput)
            best = curve->points[i];
    return best;
}

double power_curve_at(const struct power_curve *curve, double power_w)
{
    const struct power_point *p = curve->points, *last = p + curve->count - 1;

    while (p < last && p[1].power_w <= power_w)
        p++;
    if (p == last || power_w <= p->power_w)
        return p->throughput;
    double share = (power_w - p->power_w) / (p[1].power_w - p->power_w);
    return p->throughput + share * (p[1].throughput - p->throughput);
}

double power_curve_useful_w(const struct power_curve *curve, double most_w)
{
    struct power_curve below = {curve->points, 1};

    while (below.count < curve->count && curve->points[below.count].power_w <= most_w)
        below.count++;
    struct power_point best = power_curve_best(&below);
    bool gains = power_curve_at(curve, most_w) > best.throughput * (1 + 1e-12);
    return gains ? most_w : best.power_w;
}

double power_curve_power_for(const struct power_curve *curve, double throughput)
{
    const struct power_point *p = curve->points, *last = p + curve->count - 1;

    if (throughput <= p->throughput)
        return p->power_w;
    while (p < last && p[1].throughput < throughput)
        p++;
    if (p == last)
        return power_curve_best(curve).power_w;
    double short_by = (p[1].throughput - throughput) / (p[1].throughput - p->throughput);
    return p[1].power_w - short_by * (p[1].power_w - p->power_w);
}

static int by_power_then_speed(const void *a, const void *b)
{
    const struct power_point *p = a, *q = b;

    return p->power_w != q->power_w ? COMPARE(p->power_w, q->power_w)
                                    : COMPARE(q->throughput, p->throughput);
}

void power_curve_keep_pareto(struct power_curve *curve)
{
    struct power_point *points = curve->points;
    int kept = 0;

    qsort(points, (size_t)curve->count, sizeof *points, by_power_then_speed);
    for (int i = 0; i < curve->count; i++)
        if (kept == 0 || points[i].throughput > points[kept - 1].throughput)
            points[kept++] = points[i];
    curve->count = kept;
}

static void add_step(struct power_curve *curve, double time_s, double energy_j)
{
    curve->points[curve->count++] = (struct power_point){energy_j / time_s, 1 / time_s};
}

/* The frontier ends at the least energy. Lower clocks waste energy, but still shed power. */
bool power_curve_of_pipeline(const struct pipeline *pipeline, struct arena *arena,
                             struct power_curve *curve, struct error *error)
{
    SCRATCH(scratch);
    const struct curve *clocks = profile_curve(pipeline->profile, pipeline->graph->ops[0]);
    int *core_mhz = NEW(&scratch, int, pipeline->graph->count);
    struct timeline timeline;
    struct curve frontier;

    *curve = (struct power_curve){NEW(arena, struct power_point, FRONTIER_POINTS + HELD_CLOCKS), 0};
    if (!core_mhz || !curve->points)
        return fail_memory(error);
    if (!timeline_create(pipeline->graph, &scratch, &timeline, error) ||
        !plan_frontier(pipeline, FRONTIER_POINTS, &scratch, &frontier, error))
        return false;

    for (int i = 0; i < frontier.count; i++)
        add_step(curve, frontier.points[i].time_s, frontier.points[i].energy_j);
    for (int i = 0; i < HELD_CLOCKS; i++) {
        int at = i * (clocks->count - 1) / (HELD_CLOCKS - 1);

        hold_one_clock(pipeline, clocks->points[at].core_mhz, core_mhz);
        struct cost cost = timeline_run(&timeline, pipeline, core_mhz, NULL);
        add_step(curve, cost.time_s, cost.energy_j);
    }
    power_curve_keep_pareto(curve);
    return true;
}

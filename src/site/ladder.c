#include "site/ladder.h"

#include <stdlib.h>

static struct climb climb_between(const struct rung *rungs, int job, int low, int high)
{
    double gain = rungs[high].value - rungs[low].value;

    return (struct climb){gain / (rungs[high].power_w - rungs[low].power_w), job, {low, high}};
}

void climbs_add_hull(struct climbs *climbs, const struct rung *rungs, int job, struct reach reach)
{
    struct climb *first = climbs->items + climbs->count, *end = first;

    for (int high = reach.low + 1; high <= reach.high; high++) {
        struct climb climb = climb_between(rungs, job, high - 1, high);

        while (end > first && end[-1].slope < climb.slope)
            climb = climb_between(rungs, job, (--end)->reach.low, high);
        *end++ = climb;
    }
    climbs->count += (int)(end - first);
}

static int steepest_first(const void *a, const void *b)
{
    const struct climb *p = a, *q = b;

    return p->slope != q->slope ? COMPARE(q->slope, p->slope) : COMPARE(p->reach.low, q->reach.low);
}

void climbs_sort(struct climbs *climbs)
{
    qsort(climbs->items, (size_t)climbs->count, sizeof *climbs->items, steepest_first);
}

/* Returns the number of rungs, which is under twice that of the curve's points. */
static int lay_rungs(const struct fleet_job *job, double worth, struct rung *rungs)
{
    const struct power_curve *curve = &job->curve;
    double best = power_curve_best(curve).throughput, least_w = fleet_job_least_w(job);
    struct power_point top = {least_w, power_curve_at(curve, least_w)};
    int count = 0;

    rungs[count++] = (struct rung){.power_w = least_w, .value = top.throughput / best * worth};
    for (struct power_point *p = curve->points + 1; p < curve->points + curve->count; p++) {
        if (p->power_w <= top.power_w || p->throughput <= top.throughput)
            continue;
        double recovery_w = power_curve_power_for(&(struct power_curve){p - 1, 2}, top.throughput);
        if (p[-1].power_w > top.power_w && recovery_w > top.power_w && recovery_w < p->power_w)
            rungs[count++] =
                (struct rung){.power_w = recovery_w, .value = top.throughput / best * worth};
        top = *p;
        rungs[count++] =
            (struct rung){.power_w = p->power_w, .value = p->throughput / best * worth};
    }
    return count;
}

/* Adds the job's steps, and cuts its ladder wherever one is steeper than the one before. */
static void add_steps(struct climbs *steps, struct rung *rungs, int job, struct reach whole)
{
    int low = whole.low;

    rungs[low].concave = whole;
    for (int at = whole.low; at < whole.high; at++) {
        struct climb step = climb_between(rungs, job, at, at + 1);

        steps->items[steps->count++] = step;
        if (at + 1 < whole.high && climb_between(rungs, job, at + 1, at + 2).slope <= step.slope)
            continue;
        for (int i = low; i <= at + 1; i++)
            rungs[i].concave = (struct reach){low, at + 1};
        low = at + 1;
    }
}

/* Sorts the site's climbs, and gives each other limit those of its own jobs. */
static bool deal_out(const struct fleet *fleet, struct climbs *lists, struct arena *arena)
{
    const struct climb *first = lists[SITE].items, *end = first + lists[SITE].count;

    climbs_sort(&lists[SITE]);
    for (const struct climb *climb = first; climb < end; climb++)
        for (int i = fleet->jobs[climb->job].limit; i != SITE; i = fleet->limits[i].parent)
            lists[i].count++;
    for (int i = SITE + 1; i < fleet->limit_count; i++)
        lists[i] = (struct climbs){NEW(arena, struct climb, lists[i].count), 0};
    if (arena->failed)
        return false;
    for (const struct climb *climb = first; climb < end; climb++)
        for (int i = fleet->jobs[climb->job].limit; i != SITE; i = fleet->limits[i].parent)
            lists[i].items[lists[i].count++] = *climb;
    return true;
}

bool ladders_build(const struct fleet *fleet, struct arena *arena, struct ladders *ladders)
{
    size_t most_rungs = 0;
    double worth = 0;

    for (int job = 0; job < fleet->job_count; job++) {
        most_rungs += 2 * (size_t)fleet->jobs[job].curve.count;
        worth += fleet_job_worth(&fleet->jobs[job]);
    }
    *ladders = (struct ladders){
        .rungs = NEW(arena, struct rung, most_rungs),
        .whole = NEW(arena, struct reach, fleet->job_count),
        .members = fleet_members(fleet, arena),
        .hulls = NEW(arena, struct climbs, fleet->limit_count),
        .steps = NEW(arena, struct climbs, fleet->limit_count),
    };
    struct climb *hulls = NEW(arena, struct climb, most_rungs);
    struct climb *steps = NEW(arena, struct climb, most_rungs);
    if (arena->failed)
        return false;

    ladders->hulls[SITE].items = hulls;
    ladders->steps[SITE].items = steps;
    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        int low = ladders->rung_count;

        ladders->rung_count += lay_rungs(job, fleet_job_worth(job) / worth, ladders->rungs + low);
        ladders->whole[i] = (struct reach){low, ladders->rung_count - 1};
        climbs_add_hull(&ladders->hulls[SITE], ladders->rungs, i, ladders->whole[i]);
        add_steps(&ladders->steps[SITE], ladders->rungs, i, ladders->whole[i]);
    }
    return deal_out(fleet, ladders->hulls, arena) && deal_out(fleet, ladders->steps, arena);
}

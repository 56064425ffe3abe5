#include "plan/curve.h"

#include <stdlib.h>

#include "base/util.h"

static int by_falling_clock(const void *a, const void *b)
{
    return COMPARE(((const struct point *)b)->core_mhz, ((const struct point *)a)->core_mhz);
}

void curve_sort_by_clock(struct curve *curve)
{
    qsort(curve->points, (size_t)curve->count, sizeof *curve->points, by_falling_clock);
}

bool curve_has_clock(const struct curve *curve, int core_mhz)
{
    return bsearch(&(struct point){.core_mhz = core_mhz}, curve->points, (size_t)curve->count,
                   sizeof *curve->points, by_falling_clock);
}

struct point curve_at_clock(const struct curve *curve, int core_mhz)
{
    const struct point *fast = curve->points, *slow = fast + curve->count - 1;

    if (core_mhz >= fast->core_mhz)
        return *fast;
    if (core_mhz <= slow->core_mhz) {
        double ratio = (double)slow->core_mhz / core_mhz;
        return (struct point){slow->time_s * ratio, slow->energy_j * ratio, core_mhz};
    }
    /* Clocks are usually evenly spaced, and usually one of the curve's own is asked for. */
    const struct point *guess =
        fast + (slow - fast) * (fast->core_mhz - core_mhz) / (fast->core_mhz - slow->core_mhz);
    if (guess->core_mhz == core_mhz)
        return *guess;

    while (slow - fast > 1) {
        const struct point *middle = fast + (slow - fast) / 2;
        if (middle->core_mhz >= core_mhz)
            fast = middle;
        else
            slow = middle;
    }
    double share =
        (1.0 / core_mhz - 1.0 / fast->core_mhz) / (1.0 / slow->core_mhz - 1.0 / fast->core_mhz);
    return (struct point){
        .time_s = fast->time_s + share * (slow->time_s - fast->time_s),
        .energy_j = fast->energy_j + share * (slow->energy_j - fast->energy_j),
        .core_mhz = core_mhz,
    };
}

static int by_time_then_energy(const void *a, const void *b)
{
    const struct point *p = a, *q = b;

    if (p->time_s != q->time_s)
        return COMPARE(p->time_s, q->time_s);
    return p->energy_j != q->energy_j ? COMPARE(p->energy_j, q->energy_j) : by_falling_clock(a, b);
}

void curve_keep_pareto(struct curve *curve)
{
    struct point *points = curve->points;
    int kept = 0;

    qsort(points, (size_t)curve->count, sizeof *points, by_time_then_energy);
    for (int i = 0; i < curve->count; i++)
        if (kept == 0 || points[i].energy_j < points[kept - 1].energy_j)
            points[kept++] = points[i];
    curve->count = kept;
}

static bool lies_below_chord(struct point middle, struct point from, struct point to)
{
    return (middle.energy_j - from.energy_j) * (to.time_s - from.time_s) <
           (to.energy_j - from.energy_j) * (middle.time_s - from.time_s);
}

void curve_keep_hull(struct curve *curve)
{
    struct point *points = curve->points;
    int kept = 0;

    for (int i = 0; i < curve->count; i++) {
        while (kept >= 2 && !lies_below_chord(points[kept - 1], points[kept - 2], points[i]))
            kept--;
        points[kept++] = points[i];
    }
    curve->count = kept;
}

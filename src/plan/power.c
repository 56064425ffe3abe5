#include "plan/power.h"

#include <math.h>
#include <stdlib.h>

struct knot {
    double time_s;
    double power_w;  /* from then on */
    double energy_j; /* until then */
};

/* Each operation draws its own mean power while it runs. */
struct power_trace {
    struct knot *knots; /* wherever the power changes */
    int count;
    struct cost step;
};

static bool power_trace_create(const struct graph *graph, struct arena *arena,
                               struct power_trace *trace, struct error *error)
{
    *trace = (struct power_trace){.count = 2 * graph->count + 1};
    trace->knots = NEW(arena, struct knot, trace->count);
    return trace->knots || fail_memory(error);
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const struct knot *)a)->time_s, ((const struct knot *)b)->time_s);
}

/* Traces the last run of `timeline`, which cost `step`. */
static void power_trace_fill(struct power_trace *trace, const struct pipeline *pipeline,
                             const struct timeline *timeline, struct cost step)
{
    const struct graph *graph = pipeline->graph;
    double idle_w = pipeline->profile->idle_w;
    struct knot *knots = trace->knots, *next = knots + 1;

    /* Each knot holds a change in power at first, and the sum of the changes once in order. */
    knots[0] = (struct knot){.power_w = pipeline_idle_w(pipeline)};
    for (int op = 0; op < graph->count; op++) {
        double start_s = timeline->start_s[op], finish_s = timeline->finish_s[op];
        double rise_w =
            finish_s > start_s ? timeline->energy_j[op] / (finish_s - start_s) - idle_w : 0;

        *next++ = (struct knot){.time_s = start_s, .power_w = rise_w};
        *next++ = (struct knot){.time_s = finish_s, .power_w = -rise_w};
    }
    qsort(knots + 1, (size_t)trace->count - 1, sizeof *knots, by_time);
    for (int i = 1; i < trace->count; i++) {
        const struct knot *last = &knots[i - 1];
        knots[i].energy_j = last->energy_j + last->power_w * (knots[i].time_s - last->time_s);
        knots[i].power_w += last->power_w;
    }
    trace->step = step;
}

static double energy_until_j(const struct power_trace *trace, double time_s)
{
    double steps = floor(time_s / trace->step.time_s);
    const struct knot *knot = trace->knots;

    time_s -= steps * trace->step.time_s;
    for (int left = trace->count; left > 1; left -= left / 2)
        knot += knot[left / 2].time_s <= time_s ? left / 2 : 0;
    return steps * trace->step.energy_j + knot->energy_j + knot->power_w * (time_s - knot->time_s);
}

/* A window's mean is linear between the places where one of its ends meets a knot. */
static double power_trace_peak_w(const struct power_trace *trace, double window_s)
{
    double most_j = 0;

    for (const struct knot *knot = trace->knots; knot < trace->knots + trace->count; knot++) {
        most_j = greater(most_j, energy_until_j(trace, knot->time_s + window_s) - knot->energy_j);
        most_j = greater(most_j, knot->energy_j - energy_until_j(trace, knot->time_s - window_s));
    }
    return most_j / window_s;
}

bool plan_power(const struct pipeline *pipeline, const int *core_mhz, double window_s,
                double *power_w, struct error *error)
{
    SCRATCH(scratch);
    struct timeline timeline;
    struct power_trace trace;

    if (!timeline_create(pipeline->graph, &scratch, &timeline, error))
        return false;
    struct cost step = timeline_run(&timeline, pipeline, core_mhz, NULL);
    if (!(window_s > 0)) {
        *power_w = step.energy_j / step.time_s;
        return true;
    }
    if (!power_trace_create(pipeline->graph, &scratch, &trace, error))
        return false;
    power_trace_fill(&trace, pipeline, &timeline, step);
    *power_w = power_trace_peak_w(&trace, window_s);
    return true;
}

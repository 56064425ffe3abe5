/* A site composed from traces of its jobs. Time is in ticks, a whole number to the second. */
#pragma once

#include "analysis/recording.h"
#include "base/arena.h"

/* It repeats for ever. */
struct job_trace {
    const char *name;
    int copies, gpus;
    double gpu_rating_w;
    const double *power_w; /* the mean of all its GPUs' total over each tick */
    long ticks;
    int rate; /* ticks a second */
};

struct mix {
    struct job_trace *traces;
    int trace_count, copies;
    int rate; /* that of every trace */
    bool simulated;
};

/* Windows must be whole numbers of ticks at this rate. */
enum { RATE_MAX = 100 };

/*
 * The lowest rate that loses nothing of a recording, or else little over any of the windows. If
 * there are many `job_seconds` to compose, only the first window counts.
 */
int mix_choose_rate(const struct recording *recording, const double *windows_s, int window_count,
                    double job_seconds);

/* Fills in a trace's GPUs and power, without gaps or the times when some GPU has no reading. */
bool job_trace_take(const struct recording *recording, struct arena *arena, struct job_trace *trace,
                    struct warnings *warnings, struct error *error);

/* Brings all the traces to the highest of their rates. */
bool mix_match_rates(struct mix *mix, struct arena *arena, struct error *error);

/* Writes a trace's mean power over each of `count` windows, of which the first starts at `from`. */
void job_trace_levels(const struct job_trace *trace, long window, long from, long count,
                      double *levels_w);

/* The whole seconds by which a trace can be shifted before it comes round again. */
static inline int job_trace_phases(const struct job_trace *trace)
{
    return (int)((trace->ticks + trace->rate - 1) / trace->rate);
}

/* Writes the site's power in each tick, given a delay for each copy. `spare` is as long. */
void mix_compose(const struct mix *mix, const int *delays_s, long ticks, double *power_w,
                 double *spare);

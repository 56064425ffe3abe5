/*
 * A site composed from traces of its jobs. Time is in ticks, a whole number to the second. Logs
 * with readings on whole seconds are composed exactly. Others are averaged over ticks of about a
 * twentieth of the shortest window or of their interval, down to 10 ms, and lose any part of a tick
 * at their ends.
 */
#pragma once

#include "analysis/recording.h"
#include "base/arena.h"

enum series_op { SERIES_ADD, SERIES_MULTIPLY, SERIES_MAX };

/* Combines each item of `into` with that of a cycle, which starts again after `period` items. */
void series_spread(double *into, long count, enum series_op op, const double *cycle, long period);

/* The inverse: each item of the cycle becomes the combination of all the items that map to it. */
void series_fold(double *cycle, long period, enum series_op op, const double *from, long count);

double series_dot(const double *a, const double *b, long count);
double series_max(const double *values, long count);
double series_mean(const double *values, long count);

/* The maximum of a[i] + b[i]. It may stop at the first sum that reaches `enough`. */
double series_max_sum(const double *a, const double *b, long count, double enough);

/* Writes the mean of each complete window, and returns how many there are. It may work in place. */
long series_roll(const double *values, long count, long window, double *means);

/* One job's power, which repeats for ever. */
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

enum { HOUR_S = 3600, DAY_S = 24 * HOUR_S, TRACE_MAX_S = 92 * DAY_S };

/*
 * The lowest rate that represents a recording exactly, or closely enough for every window. If there
 * are many `job_seconds` to add up, only the first window counts.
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

static inline double job_trace_length_s(const struct job_trace *trace)
{
    return (double)trace->ticks / trace->rate;
}

static inline double job_trace_rated_w(const struct job_trace *trace)
{
    return trace->gpus * trace->gpu_rating_w;
}

/* The number of distinct shifts of a trace by whole seconds. */
static inline int job_trace_phases(const struct job_trace *trace)
{
    return (int)((trace->ticks + trace->rate - 1) / trace->rate);
}

/* Writes the site's power in each tick, given a delay for each copy. `spare` is as long. */
void mix_compose(const struct mix *mix, const int *delays_s, long ticks, double *power_w,
                 double *spare);

struct trace_stats {
    double mean_w, peak_w;
    double least_risk; /* the share of windows that may exceed the peak, at 95% confidence */
};

/* `spare` has room for the trace. */
struct trace_stats job_trace_stats(const struct job_trace *trace, long window, double *spare);

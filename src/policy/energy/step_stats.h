/* The averages of several steps that ran under the same clocks. */
#pragma once

#include "base/stats.h"
#include "policy/energy/step.h"

struct rank_tally {
    struct tally time_s, energy_j, core_mhz, busy_s;
};

struct step_stats {
    const struct graph *graph;
    struct tally *op_s;
    struct rank_tally *ranks;
    struct tally span_s;
};

bool step_stats_create(const struct graph *graph, struct arena *arena,
                       struct step_stats *step_stats, struct error *error);
void step_stats_clear(struct step_stats *step_stats);
void step_stats_add(struct step_stats *step_stats, const struct step *step);

static inline long step_stats_steps(const struct step_stats *step_stats)
{
    return step_stats->span_s.count;
}

static inline double step_stats_step_s(const struct step_stats *step_stats)
{
    return step_stats->ranks[0].time_s.mean;
}

/* How long to measure: so many steps, and long enough for the energy counter to resolve. */
struct step_stats_length {
    int steps;
    double seconds;
};

/* How many steps like this bout's that takes. */
long step_stats_steps_in(const struct step_stats *step_stats, struct step_stats_length length);

/* The typical relative deviation of one operation's time. */
double step_stats_jitter(const struct step_stats *step_stats);

/* The relative deviation of working time from step to step, on the rank where it is greatest. */
double step_stats_variation(const struct step_stats *step_stats);

/* How far a rank's working time can stray by chance, relative to it; at least `least`. */
double step_stats_tolerance(const struct step_stats *step_stats, int rank, double least);

/* Whether some rank worked for less time in `step_stats` than in `other`, beyond `usual`'s
 * tolerance. */
bool step_stats_is_quicker(const struct step_stats *step_stats, const struct step_stats *other,
                           const struct step_stats *usual, double least);

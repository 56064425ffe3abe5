/* The averages of several steps that ran under the same clocks. */
#pragma once

#include "base/stats.h"
#include "control/step.h"

struct rank_tally {
    struct tally time_s, energy_j, core_mhz, busy_s;
};

struct bout {
    const struct graph *graph;
    struct tally *op_s;
    struct rank_tally *ranks;
    struct tally span_s;
};

bool bout_create(const struct graph *graph, struct arena *arena, struct bout *bout,
                 struct error *error);
void bout_clear(struct bout *bout);
void bout_add(struct bout *bout, const struct step *step);

static inline long bout_steps(const struct bout *bout)
{
    return bout->span_s.count;
}

static inline double bout_step_s(const struct bout *bout)
{
    return bout->ranks[0].time_s.mean;
}

/* How long to measure: so many steps, and long enough for the energy counter to resolve. */
struct bout_length {
    int steps;
    double seconds;
};

/* How many steps like this bout's that takes. */
long bout_steps_in(const struct bout *bout, struct bout_length length);

/* The typical relative deviation of one operation's time. */
double bout_jitter(const struct bout *bout);

/* The relative deviation of working time from step to step, on the rank where it is greatest. */
double bout_variation(const struct bout *bout);

/* How far a rank's working time can stray by chance, relative to it; at least `least`. */
double bout_tolerance(const struct bout *bout, int rank, double least);

/* Whether some rank worked for less time in `bout` than in `other`, beyond `usual`'s tolerance. */
bool bout_is_quicker(const struct bout *bout, const struct bout *other, const struct bout *usual,
                     double least);

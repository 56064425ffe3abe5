/* Learns a running job's profile from its baseline steps and a few probing plans. */
#pragma once

#include "plan/calibrate.h"
#include "policy/energy/clock_plan.h"
#include "policy/energy/step.h"

enum { PROBES = 5 };

struct learning {
    const struct graph *graph;
    struct clocks offered;
    struct step_stats baseline;
    struct step_stats probes[PROBES];
    int *probe_mhz[PROBES]; /* each probe's clock for each operation */
};

bool learning_create(const struct graph *graph, struct clocks offered, struct arena *arena,
                     struct learning *learning, struct error *error);

/* The offered clock that is nearest to `mhz`. */
int learning_nearest_mhz(const struct learning *learning, double mhz);

/* A GPU as found may be throttled well below its top clock. Without readings, it is not. */
int learning_baseline_mhz(const struct learning *learning, int rank);

/*
 * Fills `core_mhz` with the lowest clocks that could not slow even compute-bound work by more than
 * `slowdown`. Returns whether any is lower than the baseline's; those that are not are 0.
 */
bool learning_choose_safe(const struct learning *learning, double slowdown, int *core_mhz);

/* Whether any rank's baseline runs below the top clock, held back by power or heat. */
bool learning_is_throttled(const struct learning *learning);

/* The noise that a plan for this pipeline should expect. */
struct jitter learning_jitter(const struct learning *learning, const struct pipeline *pipeline);

/* Whether enough of the probes' steps ran undisturbed to calibrate from. */
bool learning_has_enough(const struct learning *learning);

bool learning_calibrate(const struct learning *learning, struct arena *arena,
                        struct profile *profile, struct warnings *warnings, struct error *error);

/* Whether a profile's top clocks and their times are those of the baseline steps. */
bool learning_confirms(const struct learning *learning, const struct profile *profile);

/* Scales each of a profile's curves so that its top clock takes what the baseline steps took. */
void learning_align(const struct learning *learning, struct profile *profile);

/* Learns a running job's profile from its baseline steps and a few probing plans. */
#pragma once

#include "plan/calibrate.h"
#include "policy/energy/clock_plan.h"
#include "policy/energy/step.h"

enum { PROBES = 4 };

/* Work that varies by more than this, over so many steps, cannot be planned for. */
#define MOST_VARIATION 0.04
enum { NOISY_BASELINE_STEPS = 24 };

#define UNEXPECTED_WORK 0.03 /* a rank's working time, off what was expected */

struct learning {
    const struct graph *graph;
    struct clocks offered;
    struct step_stats baseline;
    struct step_stats probes[PROBES];
    int *probe_mhz[PROBES];      /* each probe's clock for each operation */
    struct rank_step *unmetered; /* room for a step whose energy is left out */
    double variation;            /* that the latest probes showed, or 0 */
    long stalled_step;           /* the latest that was left out as a stall, or 0 */
};

bool learning_create(const struct graph *graph, struct clocks offered, struct arena *arena,
                     struct learning *learning, struct error *error);

/* The offered clock that is nearest to `mhz`. */
int learning_nearest_mhz(const struct learning *learning, double mhz);

/* A GPU as found may be throttled well below its top clock. Without readings, it is not. */
int learning_baseline_mhz(const struct learning *learning, int rank);

/* Whether any rank's baseline runs below the top clock, held back by power or heat. */
bool learning_is_throttled(const struct learning *learning);

/* Whether there are enough baseline steps to go on. Work that keeps changing needs more. */
bool learning_has_baseline(const struct learning *learning, int restarts);

/*
 * Whether there are enough of these baseline steps to judge a plan by. Noisy ones need a few more.
 */
bool learning_can_judge_by(const struct step_stats *stats, double slowdown);

/* Whether any rank worked for longer or shorter than expected, under the baseline or this plan. */
bool learning_is_unexpected(const struct learning *learning, const struct clock_plan *clock_plan,
                            const struct step *step, double least);

/* Whether a rank that the plan should have slowed ran at the clock of its baseline. */
bool learning_ran_as_found(const struct learning *learning, const struct clock_plan *clock_plan,
                           const struct step *step);

/* Whether the baseline's steps may vary by no more than MOST_VARIATION, given how few they are. */
bool learning_is_steady(const struct learning *learning);

/* Whether a step is so unlike the baseline's so far that they cannot be of the same work. */
bool learning_is_unsettled(const struct learning *learning, const struct step *step);

/* Whether some rank's work was quicker than in the baseline, by `least` and beyond its noise. */
bool learning_is_quicker(const struct learning *learning, const struct step *step, double least);

/*
 * Whether a baseline step was held up by the host, going by `recent` ones if there are any, and
 * should be left out. Stalls are rare, so steps that go on being slow are not taken for them.
 */
bool learning_excuses(struct learning *learning, const struct step_stats *recent,
                      const struct step *step);

/*
 * Adds a step to a probe's statistics. Either it or a single earlier one may prove to be a stall.
 */
void learning_add_probed(struct learning *learning, struct step_stats *probe,
                         const struct step *step);

/* Gives the baseline the noise that it and the probes show together. */
void learning_pool_noise(struct learning *learning);

/* Exchanges the baseline for `fresh` steps, which it empties. The noise is that of both. */
void learning_renew_baseline(struct learning *learning, struct step_stats *fresh);

/* How many steps it takes to measure this job's energy precisely. */
long learning_metered_steps(const struct learning *learning);

/* The noise that a plan for this pipeline should expect. */
struct jitter learning_jitter(const struct learning *learning, const struct pipeline *pipeline);

/*
 * Whether enough of the probes' steps ran undisturbed, and below the baseline, to calibrate from.
 */
bool learning_has_enough(const struct learning *learning);

bool learning_calibrate(const struct learning *learning, struct arena *arena,
                        struct profile *profile, struct warnings *warnings, struct error *error);

/*
 * A loop's passes of one kind may differ in length, as when its loss is computed in chunks. Then
 * this returns a copy of the profile in which each has the share that it had in the baseline, and
 * otherwise the profile itself. Returns NULL on failure.
 */
const struct profile *learning_size_passes(const struct learning *learning,
                                           const struct profile *profile, struct arena *arena,
                                           struct error *error);

/* Describes the job to the planner, all but its switch time. */
bool learning_describe(const struct learning *learning, const struct profile *profile,
                       struct arena *arena, struct pipeline *pipeline, struct error *error);

/* Whether a profile's top clocks and their times are those of the baseline steps. */
bool learning_confirms(const struct learning *learning, const struct profile *profile);

/* Scales each of a profile's curves so that its top clock takes what the baseline steps took. */
void learning_align(const struct learning *learning, struct profile *profile);

#include "analysis/usage.h"

#include <math.h>
#include <stdlib.h>

#include "base/counter_check.h"
#include "base/stats.h"

enum { STUCK_READINGS = 30 };

#define STUCK_S 60.0
#define STUCK_WHOLE_S 600   /* a reading in whole watts can stay the same for longer */
#define SENSOR_PERIOD_S 0.1 /* no sensor is slower, so a longer plateau is real */

/* A run of equal readings. */
struct plateau {
    double power_w, length_s;
    long readings;
};

struct checks {
    long gaps, counted_gaps, steps_back;
    double gap_s, counted_gap_s; /* the longest of each */
    int stuck_gpus, stuck_gpu;
    struct plateau stuck;
    double counter_ratio;
    int counter_gpu;
    struct window plateaus_s;
    struct window counts_s; /* between the steps of a counter */
    double uncounted_s;
};

/* An idle GPU can sit at its lowest whole watt for hours. */
static bool is_stuck(struct plateau plateau, double least_w, bool throughout)
{
    bool whole = plateau.power_w == floor(plateau.power_w);

    if (plateau.readings < (throughout ? STUCK_READINGS / 3 : STUCK_READINGS))
        return false;
    if (throughout)
        return plateau.length_s >= (whole ? STUCK_S : STUCK_S / 6);
    return whole && plateau.power_w > 0
               ? plateau.length_s >= STUCK_WHOLE_S && plateau.power_w > 1.5 * least_w
               : plateau.length_s >= STUCK_S;
}

static void add_usage(struct usage *usage, const struct walk *walk, double energy_j)
{
    usage->time_s += walk->holds_s;
    usage->energy_j += energy_j;
    usage->max_w = greater(usage->max_w, walk->reading.power_w);
    usage->limited += walk->reading.limit == POWER_LIMITED ? walk->holds_s : 0;
}

static double energy_of(const struct walk *walk, struct checks *checks)
{
    checks->uncounted_s += isnan(walk->reading.counted_j) ? 0 : walk->holds_s;
    if (walk->reading.counted_j > 0) {
        window_add(&checks->counts_s, checks->uncounted_s);
        checks->uncounted_s = 0;
    }
    return walk_energy_j(walk);
}

/* Takes a gap or a step back in time, and returns whether the counter gives its energy. */
static bool note_break(const struct walk *walk, struct checks *checks)
{
    if (walk->holds_s < 0) {
        checks->steps_back++;
        return false;
    }
    if (isnan(walk->reading.counted_j)) {
        checks->gaps++;
        checks->gap_s = greater(checks->gap_s, walk->holds_s);
        return false;
    }
    checks->counted_gaps++;
    checks->counted_gap_s = greater(checks->counted_gap_s, walk->holds_s);
    return true;
}

static void check_counter(const struct track *track, int gpu, struct checks *checks)
{
    struct counter_check check = {0};
    double rise_j = NAN;

    for (struct walk walk = {.track = track}; walk_next(&walk); rise_j = walk.reading.counted_j)
        counter_check_add(&check,
                          (struct counter_sample){walk.reading.time_s, walk.reading.power_w, rise_j,
                                                  is_intermittent(walk.reading.utilisation)});

    double ratio = counter_check_ratio(&check);
    if (counter_ratio_is_worse(ratio, checks->counter_ratio)) {
        checks->counter_ratio = ratio;
        checks->counter_gpu = gpu;
    }
}

/* The most that a counter's first step can hold from before the first reading. */
static double find_earlier_j(const struct track *track, const struct checks *checks)
{
    double step_s = window_median(&checks->counts_s, WINDOW_SIZE);

    if (!track->counted_j)
        return 0;
    return track->samples->power_w * (step_s > 1.5 * track_interval_s(track)
                                          ? greater(step_s, SENSOR_PERIOD_S)
                                          : SENSOR_PERIOD_S);
}

/* Where that earlier energy alone can have lifted a GPU's mean above its peak, it is left out. */
static void trim_first_step(struct usages *usages, struct usage *gpu, struct power_reading first,
                            double earlier_j)
{
    double excess_j = gpu->energy_j - gpu->max_w * gpu->time_s;

    if (excess_j <= 0 || excess_j > lesser(first.counted_j, earlier_j))
        return;
    gpu->energy_j -= excess_j;
    if (usages->phase_count)
        usages->phases[first.phase].energy_j -= excess_j;
}

/* Returns whether the readings say when the power limit was reached. */
static bool walk_track(const struct track *track, int gpu, struct usages *usages,
                       struct checks *checks)
{
    struct usage *usage = &usages->gpus[gpu];
    struct plateau plateau = {.power_w = NAN}, stuck = {0};
    struct power_reading first_step = {0};
    double gap_s = track_gap_s(track), least_w = INFINITY;
    bool limits_known = false;

    for (struct walk walk = {.track = track}; walk_next(&walk);) {
        double power_w = walk.reading.power_w;

        usage->max_w = greater(usage->max_w, power_w);
        least_w = lesser(least_w, power_w);
        limits_known |= walk.reading.limit != LIMIT_UNKNOWN;
        if (power_w != plateau.power_w) {
            if (plateau.length_s > 0 && plateau.length_s < 1.5 * SENSOR_PERIOD_S)
                window_add(&checks->plateaus_s, plateau.length_s);
            stuck = is_stuck(plateau, least_w, false) ? plateau : stuck;
            plateau = (struct plateau){.power_w = power_w};
        }

        double energy_j = walk.reading.counted_j;
        if (walk.holds_s >= 0 && walk.holds_s <= gap_s) {
            plateau.readings++;
            plateau.length_s += walk.holds_s;
            energy_j = energy_of(&walk, checks);
        } else if (!note_break(&walk, checks)) {
            continue;
        }
        usages->counted |= !isnan(walk.reading.counted_j);
        if (first_step.counted_j == 0 && walk.reading.counted_j > 0)
            first_step = walk.reading;
        add_usage(usage, &walk, energy_j);
        if (usages->phase_count)
            add_usage(&usages->phases[walk.reading.phase], &walk, energy_j);
    }
    trim_first_step(usages, usage, first_step, find_earlier_j(track, checks));
    stuck = is_stuck(plateau, least_w, least_w == usage->max_w) ? plateau : stuck;
    if (stuck.readings && checks->stuck_gpus++ == 0) {
        checks->stuck = stuck;
        checks->stuck_gpu = gpu;
    }
    return limits_known;
}

static void warn_of(const struct checks *checks, const struct usages *usages,
                    struct warnings *warnings)
{
    if (checks->gaps)
        warn(warnings, "%ld interval%s a gap (the longest is %.0f s), and left out of the energy",
             checks->gaps, checks->gaps == 1 ? " is" : "s are", checks->gap_s);
    if (checks->counted_gaps)
        warn(warnings,
             "%ld interval%s a gap in the power (the longest is %.0f s), but the counter gives "
             "the energy",
             checks->counted_gaps, checks->counted_gaps == 1 ? " is" : "s are",
             checks->counted_gap_s);
    if (checks->steps_back)
        warn(warnings, "%ld interval%s back in time, and %s left out; the rows after %s count",
             checks->steps_back, checks->steps_back == 1 ? " steps" : "s step",
             checks->steps_back == 1 ? "is" : "are", checks->steps_back == 1 ? "it" : "them");
    if (checks->stuck_gpus)
        warn(warnings, "%d sensor%s stuck: GPU \"%.60s\" reads exactly %g W for %.0f s",
             checks->stuck_gpus, checks->stuck_gpus == 1 ? " seems" : "s seem",
             usages->gpus[checks->stuck_gpu].name, checks->stuck.power_w, checks->stuck.length_s);
    if (checks->counter_ratio > 0)
        warn(warnings, "%s",
             counter_ratio_describe(usages->gpus[checks->counter_gpu].name, checks->counter_ratio)
                 .text);
}

static int by_energy(const void *a, const void *b)
{
    return COMPARE(((const struct usage *)b)->energy_j, ((const struct usage *)a)->energy_j);
}

static void finish_phases(struct usages *usages, bool limits_known)
{
    int kept = 0;

    for (int i = 0; i < usages->phase_count; i++) {
        struct usage phase = usages->phases[i];
        phase.limited = limits_known ? phase.limited / phase.time_s : NAN;
        if (phase.time_s > 0)
            usages->phases[kept++] = phase;
    }
    usages->phase_count = kept;
    qsort(usages->phases, (size_t)kept, sizeof *usages->phases, by_energy);
}

bool usages_find(const struct recording *recording, struct arena *arena, struct usages *usages,
                 struct warnings *warnings, struct error *error)
{
    struct checks checks = {0};
    bool limits_known = true;

    *usages = (struct usages){
        .gpu_count = recording->gpus.count,
        .phase_count = recording->phases.count,
        .gpus = NEW(arena, struct usage, recording->gpus.count),
        .phases = NEW(arena, struct usage, recording->phases.count),
        .interval_s = NAN,
    };
    if (arena->failed)
        return fail_memory(error);
    for (int i = 0; i < usages->phase_count; i++)
        usages->phases[i].name = recording->phases.items[i];
    for (int gpu = 0; gpu < usages->gpu_count; gpu++) {
        struct usage *usage = &usages->gpus[gpu];
        bool known = walk_track(&recording->tracks[gpu], gpu, usages, &checks);

        if (recording->tracks[gpu].counted_j && recording->counter_ratio == 0)
            check_counter(&recording->tracks[gpu], gpu, &checks);
        usage->name = recording->gpus.items[gpu];
        usage->limited = known ? usage->limited / usage->time_s : NAN;
        usages->interval_s = fmax(usages->interval_s, track_interval_s(&recording->tracks[gpu]));
        limits_known &= known;
    }
    usages->counter_ratio =
        recording->counter_ratio > 0 ? recording->counter_ratio : checks.counter_ratio;
    if (checks.plateaus_s.added >= WINDOW_SIZE)
        usages->refresh_s = lesser(window_median(&checks.plateaus_s, WINDOW_SIZE), SENSOR_PERIOD_S);
    usages->refresh_s = fmax(usages->refresh_s, window_median(&checks.counts_s, WINDOW_SIZE));
    finish_phases(usages, limits_known);
    warn_of(&checks, usages, warnings);
    return true;
}

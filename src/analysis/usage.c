#include "analysis/usage.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/total.h"
#include "base/stats.h"

enum { STUCK_READINGS = 30 };

#define STUCK_S 60.0
#define STUCK_WHOLE_S 600   /* a reading in whole watts can rest for longer */
#define SENSOR_PERIOD_S 0.1 /* no sensor is slower, so a longer rest is the power's own */
#define DISAGREEMENT 0.05
#define COMPARABLE_S 10

/* A run of equal readings. */
struct rest {
    double power_w, length_s;
    long readings;
};

struct findings {
    long gaps, steps_back;
    double gap_s;
    int stuck_gpus, stuck_gpu;
    struct rest stuck;
    double counted_j, integrated_j, counted_s; /* where both are known */
    struct window rests_s;
    struct window counts_s; /* between the steps of a counter */
    double uncounted_s;
};

/* An idle GPU can sit at its lowest whole watt for hours. */
static bool is_stuck(struct rest rest, double least_w, bool throughout)
{
    bool whole = rest.power_w == floor(rest.power_w);

    if (rest.readings < (throughout ? STUCK_READINGS / 3 : STUCK_READINGS))
        return false;
    if (throughout)
        return rest.length_s >= (whole ? STUCK_S : STUCK_S / 6);
    return whole && rest.power_w > 0
               ? rest.length_s >= STUCK_WHOLE_S && rest.power_w > 1.5 * least_w
               : rest.length_s >= STUCK_S;
}

static void charge(struct usage *usage, const struct walk *walk, double energy_j)
{
    usage->time_s += walk->holds_s;
    usage->energy_j += energy_j;
    usage->max_w = greater(usage->max_w, walk->reading.power_w);
    usage->limited += walk->reading.limit == POWER_LIMITED ? walk->holds_s : 0;
}

static double energy_of(const struct walk *walk, struct findings *findings)
{
    double integrated_j = walk->reading.power_w * walk->holds_s;

    if (isnan(walk->reading.counted_j))
        return integrated_j;
    findings->counted_j += walk->reading.counted_j;
    findings->integrated_j += integrated_j;
    findings->counted_s += walk->holds_s;
    findings->uncounted_s += walk->holds_s;
    if (walk->reading.counted_j > 0) {
        window_add(&findings->counts_s, findings->uncounted_s);
        findings->uncounted_s = 0;
    }
    return walk->reading.counted_j;
}

/*
 * A counter's first step holds energy from before the first reading. Where that would lift a GPU's
 * mean above its peak, so much of it is left out.
 */
static void trim_first_step(struct usages *usages, struct usage *gpu, struct power_reading first)
{
    double excess_j = gpu->energy_j - gpu->max_w * gpu->time_s;

    if (excess_j <= 0 || excess_j > first.counted_j)
        return;
    gpu->energy_j -= excess_j;
    if (usages->phase_count)
        usages->phases[first.phase].energy_j -= excess_j;
}

/* Returns whether the readings say when the power limit was reached. */
static bool walk_track(const struct track *track, int gpu, struct usages *usages,
                       struct findings *findings)
{
    struct usage *usage = &usages->gpus[gpu];
    struct rest rest = {.power_w = NAN}, stuck = {0};
    struct power_reading first_step = {0};
    double gap_s = track_gap_s(track), least_w = INFINITY;
    bool limits_known = false;

    for (struct walk walk = {.track = track}; walk_next(&walk);) {
        double power_w = walk.reading.power_w;

        usage->max_w = greater(usage->max_w, power_w);
        least_w = lesser(least_w, power_w);
        limits_known |= walk.reading.limit != LIMIT_UNKNOWN;
        if (power_w != rest.power_w) {
            if (rest.length_s > 0 && rest.length_s < 1.5 * SENSOR_PERIOD_S)
                window_add(&findings->rests_s, rest.length_s);
            stuck = is_stuck(rest, least_w, false) ? rest : stuck;
            rest = (struct rest){.power_w = power_w};
        }
        if (walk.holds_s < 0 || walk.holds_s > gap_s) {
            *(walk.holds_s < 0 ? &findings->steps_back : &findings->gaps) += 1;
            findings->gap_s = greater(findings->gap_s, walk.holds_s);
            continue;
        }
        rest.readings++;
        rest.length_s += walk.holds_s;

        if (first_step.counted_j == 0 && walk.reading.counted_j > 0)
            first_step = walk.reading;

        double energy_j = energy_of(&walk, findings);
        charge(usage, &walk, energy_j);
        if (usages->phase_count)
            charge(&usages->phases[walk.reading.phase], &walk, energy_j);
    }
    trim_first_step(usages, usage, first_step);
    stuck = is_stuck(rest, least_w, least_w == usage->max_w) ? rest : stuck;
    if (stuck.readings && findings->stuck_gpus++ == 0) {
        findings->stuck = stuck;
        findings->stuck_gpu = gpu;
    }
    return limits_known;
}

static void warn_of(const struct findings *findings, const struct usages *usages,
                    struct warnings *warnings)
{
    if (findings->gaps)
        warn(warnings, "%ld interval%s a gap (the longest is %.0f s), and left out of the energy",
             findings->gaps, findings->gaps == 1 ? " is" : "s are", findings->gap_s);
    if (findings->steps_back)
        warn(warnings, "%ld interval%s back in time, and %s left out; the rows after %s count",
             findings->steps_back, findings->steps_back == 1 ? " steps" : "s step",
             findings->steps_back == 1 ? "is" : "are", findings->steps_back == 1 ? "it" : "them");
    if (findings->stuck_gpus)
        warn(warnings, "%d sensor%s stuck: GPU \"%.60s\" reads exactly %g W for %.0f s",
             findings->stuck_gpus, findings->stuck_gpus == 1 ? " seems" : "s seem",
             usages->gpus[findings->stuck_gpu].name, findings->stuck.power_w,
             findings->stuck.length_s);
    if (findings->counted_s > COMPARABLE_S * usages->gpu_count &&
        fabs(findings->counted_j - findings->integrated_j) > DISAGREEMENT * findings->counted_j)
        warn(
            warnings,
            "the energy counters (%.0f J) and the power readings (%.0f J) disagree; energy is from "
            "the counters",
            findings->counted_j, findings->integrated_j);
}

static int by_energy(const void *a, const void *b)
{
    return COMPARE(((const struct usage *)b)->energy_j, ((const struct usage *)a)->energy_j);
}

static void settle_phases(struct usages *usages, bool limits_known)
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
    struct findings findings = {0};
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
        bool known = walk_track(&recording->tracks[gpu], gpu, usages, &findings);

        usage->name = recording->gpus.items[gpu];
        usage->limited = known ? usage->limited / usage->time_s : NAN;
        usages->interval_s = fmax(usages->interval_s, track_interval_s(&recording->tracks[gpu]));
        limits_known &= known;
    }
    usages->counted = findings.counted_s > 0;
    if (findings.rests_s.added >= WINDOW_SIZE)
        usages->refresh_s = lesser(window_median(&findings.rests_s, WINDOW_SIZE), SENSOR_PERIOD_S);
    usages->refresh_s = fmax(usages->refresh_s, window_median(&findings.counts_s, WINDOW_SIZE));
    settle_phases(usages, limits_known);
    warn_of(&findings, usages, warnings);
    return true;
}

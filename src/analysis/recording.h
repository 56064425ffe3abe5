/*
 * Each GPU's power readings, in the order of their log, at eight bytes a reading. A reading holds
 * until that GPU's next one.
 *
 * A log is kept in memory because gaps depend on the median interval, and because exports are
 * sorted by GPU or newest first as often as by time.
 */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/names.h"

enum { RECORDING_GPUS_MAX = 1 << 14, PHASES_MAX = 1000, READINGS_MAX = 1 << 30 };

/* From here up a value is no reading: DCGM writes a huge number for none. */
#define SENTINEL_W 1e9

/* The largest GPUs are rated at 1,400 W, and a short reading can be half as much again. */
#define GPU_MOST_W 2500

#define LEAST_GAP_S 5

/* The clock-event reasons of NVML that show a GPU held back by its power limit. */
enum { POWER_LIMIT_BITS = 0x4 | 0x80 };

struct power_reading {
    double time_s;
    double power_w;
    double counted_j; /* by the GPU's counter, since its reading before; NAN without one */
    int phase;        /* in the recording's list; 0 for none */
    enum { LIMIT_UNKNOWN, NOT_LIMITED, POWER_LIMITED } limit;
    bool has_utilisation;
    double utilisation; /* the share of the time before it in which a kernel ran */
};

/* Each interval absorbs the rounding of the one before, so their sum never drifts. */
struct sample {
    float holds_s;
    float power_w;
};

/* A zeroed one says nothing. */
struct tag {
    uint16_t phase;
    uint8_t limit;
    uint8_t utilisation; /* in percent, plus 1 */
};

struct track {
    long count;
    size_t capacity;
    long steps_back;
    long clashes; /* readings at the time of the one before, and unlike it */
    double first_s, last_s, earliest_s, latest_s;
    double unread_s; /* for which a run's log has rows without a reading */
    double summed_s; /* the last time, as the stored intervals add up to it */
    struct sample *samples;
    struct tag *tags; /* NULL until a reading needs one */
    float *counted_j; /* NULL until one has that */
};

/* A zeroed recording is empty. */
struct recording {
    struct names gpus;
    struct track *tracks; /* one for each of those */
    struct names phases;  /* the first is "", if there are any */
    bool dated;           /* times count from 1970 */
    bool local;           /* in the log's unnamed zone, rather than in UTC */
    bool averaged;        /* readings may be means over a second */
    bool simulated;
    bool partial; /* some of the energy was not read */

    /* These are known only of a run's own log. */
    bool cut_short; /* it could not be written to its end */
    double
        counter_ratio; /* of a counter that the recorder found to disagree with the power; or 0 */
};

/* These find a GPU or a phase by name, and add it if it is new. */
bool recording_gpu(struct recording *recording, const char *name, int *gpu, struct error *error);
bool recording_phase(struct recording *recording, const char *name, int *phase,
                     struct error *error);

bool track_add(struct track *track, struct power_reading reading, struct error *error);

/* A faster track_add for a reading that has only power. */
bool track_add_power(struct track *track, double time_s, double power_w, struct error *error);

/* The median of a few thousand positive intervals between readings, or NAN. */
double track_interval_s(const struct track *track);

/* A longer interval is a gap. Its power is unknown, and so is its energy unless that was counted.
 */
double track_gap_s(const struct track *track);

/* Puts the readings in order of time. */
bool track_sort(struct track *track, struct error *error);

/* Adds to every time. */
void recording_shift(struct recording *recording, double by_s);

/* Drops GPUs without readings, and sorts those whose readings are in no rising order. */
bool recording_tidy(struct recording *recording, struct warnings *warnings, struct error *error);

/*
 * Empties `part` into `whole`. A GPU of the same name that has no readings at that time is the same
 * GPU, as in a rotated log. So is one with the same UUID, and time that both logs cover counts
 * once. Any other is another machine's, and gets `label` before its name.
 */
bool recording_merge(struct recording *whole, struct recording *part, const char *label,
                     struct error *error);

void recording_free(struct recording *recording);

/* Goes through a track: `for (struct walk walk = {.track = track}; walk_next(&walk);)`. */
struct walk {
    const struct track *track;
    long taken;
    struct power_reading reading; /* here `counted_j` is that of the time that the reading holds */
    double holds_s;               /* 0 for the last; negative if time steps back */
};

static inline bool walk_next(struct walk *walk)
{
    const struct track *track = walk->track;
    long at = walk->taken;

    if (at == track->count)
        return false;
    struct tag tag = track->tags ? track->tags[at] : (struct tag){0};
    walk->reading = (struct power_reading){
        .time_s = at ? walk->reading.time_s + walk->holds_s : track->first_s,
        .power_w = track->samples[at].power_w,
        .counted_j = track->counted_j && at + 1 < track->count ? track->counted_j[at + 1] : NAN,
        .phase = tag.phase,
        .limit = tag.limit,
        .has_utilisation = tag.utilisation > 0,
        .utilisation = (tag.utilisation - 1) / 100.0,
    };
    walk->holds_s = track->samples[at].holds_s;
    walk->taken++;
    return true;
}

/* Of the time for which the walk's reading holds. */
static inline double walk_energy_j(const struct walk *walk)
{
    return isnan(walk->reading.counted_j) ? walk->reading.power_w * walk->holds_s
                                          : walk->reading.counted_j;
}

/* The part of an interval that the log covers, and what it shows for that part. */
struct metered {
    double covered_s;
    double energy_j;
    double readings;      /* a reading that holds partly within the time counts in part */
    double limit_known_s; /* the time for which the log says if the GPU was power-limited */
    double limited_s;     /* the time for which it was */
};

struct integrator {
    struct walk walk;
    double origin_s, gap_s;
    double from_s, until_s; /* for which the walk's reading holds, after the origin */
};

/*
 * Integrates a track over successive intervals, timed from `origin_s`. The track may be NULL. A gap
 * whose energy was counted is covered only by an interval that holds all of it.
 */
struct integrator integrator_open(const struct track *track, double origin_s);
struct metered integrator_read(struct integrator *integrator, double from_s, double until_s);

void metered_add(struct metered *sum, struct metered more);

/* Unknown is not zero: these are NAN where the log says nothing. */
double metered_energy_j(struct metered metered);
double metered_limited_s(struct metered metered);

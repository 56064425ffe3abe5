/*
 * Each GPU's power readings, in the order of their log, at eight bytes a reading. A reading holds
 * until that GPU's next one.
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

struct power_reading {
    double time_s;
    double power_w;
    double counted_j; /* by the GPU's counter, since its reading before; NAN without one */
    int phase;        /* in the recording's list; 0 for none */
    enum { LIMIT_UNKNOWN, NOT_LIMITED, POWER_LIMITED } limit;
};

/* Each interval takes up the rounding of the one before, so their sum never drifts. */
struct sample {
    float holds_s;
    float power_w;
};

enum { LIMIT_BITS = 2 };

struct track {
    long count;
    size_t capacity;
    long steps_back;
    long clashes; /* readings at the time of the one before, and unlike it */
    double first_s, last_s, earliest_s, latest_s;
    double summed_s; /* the last time, as the stored intervals add up to it */
    struct sample *samples;
    uint16_t *tags;   /* NULL until a reading has a phase or a limit */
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
};

/* These find a GPU or a phase by name, and add it if it is new. */
bool recording_gpu(struct recording *recording, const char *name, int *gpu, struct error *error);
bool recording_phase(struct recording *recording, const char *name, int *phase,
                     struct error *error);

bool track_add(struct track *track, struct power_reading reading, struct error *error);

/* The same for a reading of nothing but power, at speed. */
bool track_add_power(struct track *track, double time_s, double power_w, struct error *error);

/* The median time between readings, of a few thousand that are not at one moment; or NAN. */
double track_interval_s(const struct track *track);

void track_free(struct track *track);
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
    unsigned tag = track->tags ? track->tags[at] : 0;
    walk->reading = (struct power_reading){
        .time_s = at ? walk->reading.time_s + walk->holds_s : track->first_s,
        .power_w = track->samples[at].power_w,
        .counted_j = track->counted_j && at + 1 < track->count ? track->counted_j[at + 1] : NAN,
        .phase = (int)(tag >> LIMIT_BITS),
        .limit = tag & ((1 << LIMIT_BITS) - 1),
    };
    walk->holds_s = track->samples[at].holds_s;
    walk->taken++;
    return true;
}

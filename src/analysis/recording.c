#include "analysis/recording.h"

#include <stdlib.h>

#include "base/stats.h"

enum { GAP_INTERVALS = 10 };

bool recording_gpu(struct recording *recording, const char *name, int *gpu, struct error *error)
{
    if (!recording->tracks)
        recording->tracks = calloc(RECORDING_GPUS_MAX + 1, sizeof *recording->tracks);
    *gpu = recording->tracks ? names_add(&recording->gpus, name) : -1;
    if (*gpu < 0)
        return fail_memory(error);
    return *gpu < RECORDING_GPUS_MAX || refuse(error, "there are over %d GPUs", RECORDING_GPUS_MAX);
}

bool recording_phase(struct recording *recording, const char *name, int *phase, struct error *error)
{
    bool begun = recording->phases.count > 0 || names_add(&recording->phases, "") == 0;

    *phase = begun ? names_add(&recording->phases, name) : -1;
    if (*phase < 0)
        return fail_memory(error);
    return *phase <= PHASES_MAX || refuse(error, "there are over %d phases", PHASES_MAX);
}

static bool make_room(struct track *track)
{
    size_t capacity = 2 * track->capacity + 64;
    struct sample *samples = reallocarray(track->samples, capacity, sizeof *samples);
    uint16_t *tags = track->tags ? reallocarray(track->tags, capacity, sizeof *tags) : NULL;
    float *counted_j =
        track->counted_j ? reallocarray(track->counted_j, capacity, sizeof *counted_j) : NULL;
    bool grown = samples && !tags == !track->tags && !counted_j == !track->counted_j;

    track->samples = samples ? samples : track->samples;
    track->tags = tags ? tags : track->tags;
    track->counted_j = counted_j ? counted_j : track->counted_j;
    track->capacity = grown ? capacity : track->capacity;
    return grown;
}

static bool start_tagging(struct track *track)
{
    track->tags = calloc(track->capacity, sizeof *track->tags);
    return track->tags;
}

static bool start_counting(struct track *track)
{
    track->counted_j = calloc(track->capacity, sizeof *track->counted_j);
    for (size_t i = 0; track->counted_j && i < track->capacity; i++)
        track->counted_j[i] = NAN;
    return track->counted_j;
}

static inline void end_interval(struct track *track, struct sample *last, double time_s,
                                float power_w)
{
    double holds_s = time_s - track->summed_s;

    if (time_s == track->last_s) {
        track->clashes += power_w != last->power_w;
        return;
    }
    last->holds_s = (float)(time_s > track->last_s ? greater(holds_s, 0) : holds_s);
    track->summed_s += last->holds_s;
    track->steps_back += time_s < track->last_s;
    track->earliest_s = lesser(track->earliest_s, time_s);
    track->latest_s = greater(track->latest_s, time_s);
}

bool track_add(struct track *track, struct power_reading reading, struct error *error)
{
    unsigned tag = (unsigned)reading.phase << LIMIT_BITS | reading.limit;
    size_t at = (size_t)track->count;

    if (at >= READINGS_MAX)
        return refuse(error, "a GPU has over %d readings", READINGS_MAX);
    if ((at >= track->capacity && !make_room(track)) ||
        (tag && !track->tags && !start_tagging(track)) ||
        (!isnan(reading.counted_j) && !track->counted_j && !start_counting(track)))
        return fail_memory(error);

    if (at == 0)
        track->first_s = track->earliest_s = track->latest_s = track->summed_s = reading.time_s;
    else
        end_interval(track, &track->samples[at - 1], reading.time_s, (float)reading.power_w);
    track->last_s = reading.time_s;
    track->samples[at] = (struct sample){0, (float)reading.power_w};
    if (track->tags)
        track->tags[at] = (uint16_t)tag;
    if (track->counted_j)
        track->counted_j[at] = (float)reading.counted_j;
    track->count++;
    return true;
}

bool track_add_power(struct track *track, double time_s, double power_w, struct error *error)
{
    size_t at = (size_t)track->count;

    if (at == 0 || at >= track->capacity || track->tags || track->counted_j)
        return track_add(track, (struct power_reading){time_s, power_w, .counted_j = NAN}, error);
    end_interval(track, &track->samples[at - 1], time_s, (float)power_w);
    track->last_s = time_s;
    track->samples[track->count++] = (struct sample){0, (float)power_w};
    return true;
}

double track_interval_s(const struct track *track)
{
    enum { SAMPLED = 4093 };
    double intervals_s[SAMPLED];
    long stride = track->count / SAMPLED + 1;
    int count = 0;

    for (long at = 0; at < track->count && count < SAMPLED; at += stride) {
        while (at + 1 < track->count && track->samples[at].holds_s <= 0)
            at++;
        if (track->samples[at].holds_s > 0)
            intervals_s[count++] = track->samples[at].holds_s;
    }
    sort_ascending(intervals_s, count);
    return count ? intervals_s[(count - 1) / 2] : NAN;
}

double track_gap_s(const struct track *track)
{
    return fmax(LEAST_GAP_S, GAP_INTERVALS * track_interval_s(track));
}

void track_free(struct track *track)
{
    free(track->samples);
    free(track->tags);
    free(track->counted_j);
    *track = (struct track){0};
}

void recording_free(struct recording *recording)
{
    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        track_free(&recording->tracks[gpu]);
    free(recording->tracks);
    names_free(&recording->gpus);
    names_free(&recording->phases);
    *recording = (struct recording){0};
}

struct integrator integrator_open(const struct track *track, double origin_s)
{
    return (struct integrator){
        {.track = track}, origin_s, track ? track_gap_s(track) : 0, -INFINITY, -INFINITY};
}

void metered_add(struct metered *sum, struct metered more)
{
    sum->covered_s += more.covered_s;
    sum->energy_j += more.energy_j;
    sum->readings += more.readings;
    sum->limit_known_s += more.limit_known_s;
    sum->limited_s += more.limited_s;
}

/* Skips gaps, and after a step back in time skips all that has been covered already. */
static bool take_reading(struct integrator *integrator)
{
    struct walk *walk = &integrator->walk;

    while (walk->track && walk_next(walk)) {
        double from_s = walk->reading.time_s - integrator->origin_s,
               until_s = from_s + walk->holds_s;

        if (walk->holds_s > 0 && walk->holds_s <= integrator->gap_s &&
            until_s > integrator->until_s) {
            integrator->from_s = greater(from_s, integrator->until_s);
            integrator->until_s = until_s;
            return true;
        }
    }
    *integrator = integrator_open(NULL, 0);
    return false;
}

static struct metered part_of_reading(const struct walk *walk, double time_s)
{
    const struct power_reading *reading = &walk->reading;
    double share = time_s / walk->holds_s;

    return (struct metered){
        .covered_s = time_s,
        .energy_j =
            isnan(reading->counted_j) ? reading->power_w * time_s : reading->counted_j * share,
        .readings = share,
        .limit_known_s = reading->limit != LIMIT_UNKNOWN ? time_s : 0,
        .limited_s = reading->limit == POWER_LIMITED ? time_s : 0,
    };
}

struct metered integrator_read(struct integrator *integrator, double from_s, double until_s)
{
    struct metered sum = {0};

    do {
        double time_s = lesser(until_s, integrator->until_s) - greater(from_s, integrator->from_s);
        if (time_s > 0)
            metered_add(&sum, part_of_reading(&integrator->walk, time_s));
    } while (integrator->until_s < until_s && take_reading(integrator));
    return sum;
}

double metered_energy_j(struct metered metered)
{
    return metered.covered_s > 0 ? metered.energy_j : NAN;
}

double metered_limited_s(struct metered metered)
{
    return metered.limit_known_s > 0 ? metered.limited_s : NAN;
}

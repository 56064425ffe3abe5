#include "analysis/recording.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool recording_gpu(struct recording *recording, const char *name, int *gpu, struct error *error)
{
    if (!recording->tracks)
        recording->tracks = calloc(RECORDING_GPUS_MAX + 1, sizeof *recording->tracks);
    if (!recording->tracks || (*gpu = names_add(&recording->gpus, name)) < 0)
        return fail_memory(error);
    return *gpu < RECORDING_GPUS_MAX || refuse(error, "there are over %d GPUs", RECORDING_GPUS_MAX);
}

bool recording_phase(struct recording *recording, const char *name, int *phase, struct error *error)
{
    if ((recording->phases.count == 0 && names_add(&recording->phases, "") < 0) ||
        (*phase = names_add(&recording->phases, name)) < 0)
        return fail_memory(error);
    return *phase <= PHASES_MAX || refuse(error, "there are over %d phases", PHASES_MAX);
}

/* `items` points to an array, or to NULL for one that is not in use. */
static bool resize(void *items, long capacity, size_t size)
{
    void *array;

    memcpy(&array, items, sizeof array);
    if (!array)
        return true;
    array = reallocarray(array, (size_t)capacity, size);
    if (array)
        memcpy(items, &array, sizeof array);
    return array;
}

static bool make_room(struct track *track, struct error *error)
{
    long capacity = 2 * track->capacity + 64;

    if (track->count >= READINGS_MAX)
        return refuse(error, "a GPU has over %d readings", READINGS_MAX);
    if (!track->samples)
        track->samples = malloc(sizeof *track->samples);
    if (!track->samples || !resize(&track->samples, capacity, sizeof *track->samples) ||
        !resize(&track->tags, capacity, sizeof *track->tags) ||
        !resize(&track->counted_j, capacity, sizeof *track->counted_j))
        return fail_memory(error);
    track->capacity = capacity;
    return true;
}

static bool start_counting(struct track *track)
{
    track->counted_j = calloc((size_t)track->capacity, sizeof *track->counted_j);
    for (long i = 0; track->counted_j && i < track->count; i++)
        track->counted_j[i] = NAN;
    return track->counted_j;
}

bool track_add(struct track *track, struct power_reading reading, struct error *error)
{
    unsigned tag = (unsigned)reading.phase << LIMIT_BITS | reading.limit;
    long at = track->count;

    if (at == track->capacity && !make_room(track, error))
        return false;
    if (tag && !track->tags && !(track->tags = calloc((size_t)track->capacity, sizeof(uint16_t))))
        return fail_memory(error);
    if (!isnan(reading.counted_j) && !track->counted_j && !start_counting(track))
        return fail_memory(error);

    if (at == 0) {
        track->first_s = track->earliest_s = track->latest_s = track->summed_s = reading.time_s;
    } else if (reading.time_s != track->last_s) {
        double holds_s = reading.time_s - track->summed_s;
        track->samples[at - 1].holds_s =
            (float)(reading.time_s > track->last_s ? greater(holds_s, 0) : holds_s);
        track->summed_s += track->samples[at - 1].holds_s;
        track->steps_back += reading.time_s < track->last_s;
        track->earliest_s = lesser(track->earliest_s, reading.time_s);
        track->latest_s = greater(track->latest_s, reading.time_s);
    }
    track->clashes += at && reading.time_s == track->last_s &&
                      (float)reading.power_w != track->samples[at - 1].power_w;
    track->last_s = reading.time_s;
    track->samples[at] = (struct sample){0, (float)reading.power_w};
    if (track->tags)
        track->tags[at] = (uint16_t)tag;
    if (track->counted_j)
        track->counted_j[at] = (float)reading.counted_j;
    track->count++;
    return true;
}

static int by_size(const void *a, const void *b)
{
    return COMPARE(*(const float *)a, *(const float *)b);
}

double track_interval_s(const struct track *track)
{
    enum { SAMPLED = 4093 };
    float intervals_s[SAMPLED];
    long stride = track->count / SAMPLED + 1;
    size_t count = 0;

    for (long at = 0; at < track->count && count < SAMPLED; at += stride) {
        while (at + 1 < track->count && track->samples[at].holds_s <= 0)
            at++;
        if (track->samples[at].holds_s > 0)
            intervals_s[count++] = track->samples[at].holds_s;
    }
    qsort(intervals_s, count, sizeof *intervals_s, by_size);
    return count ? intervals_s[(count - 1) / 2] : NAN;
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

#include "analysis/merging.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/text.h"

/* A restart or a corrected clock steps back now and then. More often, and the rows have no order.
 */
#define DISORDER 0.2

static int by_time(const void *a, const void *b)
{
    const struct power_reading *first = a, *second = b;
    int order = COMPARE(first->time_s, second->time_s);

    return order ? order : COMPARE(first->power_w, second->power_w);
}

static bool sort_track(struct track *track, struct error *error)
{
    SCRATCH(scratch);
    struct power_reading *readings = NEW(&scratch, struct power_reading, track->count);
    long count = 0;

    if (!readings)
        return fail_memory(error);
    for (struct walk walk = {.track = track}; walk_next(&walk);) {
        readings[count] = walk.reading;
        readings[count++].counted_j = NAN;
    }
    qsort(readings, (size_t)count, sizeof *readings, by_time);
    track_free(track);
    for (long i = 0; i < count; i++)
        if (!track_add(track, readings[i], error))
            return false;
    return true;
}

bool recording_tidy(struct recording *recording, struct warnings *warnings, struct error *error)
{
    struct names kept = {0};

    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        struct track track = recording->tracks[gpu];
        int place = track.count ? names_add(&kept, recording->gpus.items[gpu]) : 0;

        if (place < 0) {
            names_free(&kept);
            return fail_memory(error);
        }
        if (track.count == 0) {
            warn(warnings, "GPU \"%.60s\" has no readings", recording->gpus.items[gpu]);
            continue;
        }
        recording->tracks[gpu] = (struct track){0};
        recording->tracks[place] = track;
    }
    names_free(&recording->gpus);
    recording->gpus = kept;

    for (struct track *track = recording->tracks; track && track->count; track++) {
        if (track->steps_back < 3 || (double)track->steps_back < DISORDER * (double)track->count)
            continue;
        if (track->steps_back < track->count - 1)
            warn(warnings, "the rows often step back in time, so they have been sorted");
        if (!sort_track(track, error))
            return false;
    }
    return true;
}

static bool overlap(const struct track *a, const struct track *b)
{
    return a->count && a->earliest_s < b->latest_s && b->earliest_s < a->latest_s;
}

static bool append(struct recording *whole, struct track *into, const struct recording *part,
                   const struct track *from, struct error *error)
{
    double counted_j = NAN;

    for (struct walk walk = {.track = from}; walk_next(&walk); counted_j = walk.reading.counted_j) {
        struct power_reading reading = walk.reading;

        reading.counted_j = counted_j;
        if ((reading.phase &&
             !recording_phase(whole, part->phases.items[reading.phase], &reading.phase, error)) ||
            !track_add(into, reading, error))
            return false;
    }
    return true;
}

bool recording_merge(struct recording *whole, struct recording *part, const char *label,
                     struct error *error)
{
    char name[NAME_MAX_BYTES];

    if (whole->gpus.count == 0) {
        recording_free(whole);
        *whole = *part;
        *part = (struct recording){0};
        return true;
    }
    whole->dated &= part->dated;
    whole->local |= part->local;
    whole->averaged |= part->averaged;
    for (int i = 0, gpu; i < part->gpus.count; i++) {
        text_format(name, sizeof name, "%s %s", label, part->gpus.items[i]);
        if (!recording_gpu(whole, part->gpus.items[i], &gpu, error) ||
            (overlap(&whole->tracks[gpu], &part->tracks[i]) &&
             !recording_gpu(whole, name, &gpu, error)) ||
            !append(whole, &whole->tracks[gpu], part, &part->tracks[i], error))
            return false;
        track_free(&part->tracks[i]);
    }
    return true;
}

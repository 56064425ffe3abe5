#include "analysis/logs/merging.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/text.h"

/* A restart or a corrected clock steps back now and then. Any more, and the rows have no order. */
#define DISORDER 0.2

static int by_time(const void *a, const void *b)
{
    const struct power_reading *first = a, *second = b;
    int order = COMPARE(first->time_s, second->time_s);

    return order ? order : COMPARE(first->power_w, second->power_w);
}

bool track_sort(struct track *track, struct error *error)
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
        int index = track.count ? names_add(&kept, recording->gpus.items[gpu]) : 0;

        if (index < 0) {
            names_free(&kept);
            return fail_memory(error);
        }
        if (track.count == 0) {
            warn(warnings, "GPU \"%.60s\" has no readings", recording->gpus.items[gpu]);
            continue;
        }
        recording->tracks[gpu] = (struct track){0};
        recording->tracks[index] = track;
    }
    names_free(&recording->gpus);
    recording->gpus = kept;

    for (struct track *track = recording->tracks; track && track->count; track++) {
        if (track->steps_back < 3 || (double)track->steps_back < DISORDER * (double)track->count)
            continue;
        if (track->steps_back < track->count - 1)
            warn(warnings, "the rows often step back in time, so they have been sorted");
        if (!track_sort(track, error))
            return false;
    }
    return true;
}

enum { UUID_LENGTH = 40 };

static bool overlap(const struct track *a, const struct track *b)
{
    return a->count && a->earliest_s < b->latest_s && b->earliest_s < a->latest_s;
}

/* Unlike an index, a UUID is the same GPU in every log. */
static bool is_uuid(const char *name)
{
    return text_starts_with(name, "GPU-") && strlen(name) == UUID_LENGTH;
}

/* Leaves out the readings of any time that `into` has already. */
static bool append(struct recording *whole, struct track *into, const struct recording *part,
                   const struct track *from, struct error *error)
{
    const struct track known = overlap(into, from) ? *into : (struct track){.latest_s = -INFINITY};
    double counted_j = NAN;
    bool follows = false;

    for (struct walk walk = {.track = from}; walk_next(&walk); counted_j = walk.reading.counted_j) {
        struct power_reading reading = walk.reading;

        reading.counted_j = follows ? counted_j : NAN;
        follows = reading.time_s > known.latest_s || reading.time_s < known.earliest_s;
        if (!follows)
            continue;
        if ((reading.phase &&
             !recording_phase(whole, part->phases.items[reading.phase], &reading.phase, error)) ||
            !track_add(into, reading, error))
            return false;
    }
    return true;
}

/* Whether a GPU's name is `name`, with or without a label before it. */
static bool has_name(const char *full, const char *name)
{
    size_t length = strlen(full), wanted = strlen(name);

    return length >= wanted && strcmp(full + length - wanted, name) == 0 &&
           (length == wanted || full[length - wanted - 1] == ' ');
}

static bool find_gpu(struct recording *whole, const char *name, const struct track *track,
                     const char *label, int *gpu, struct error *error)
{
    char labelled[NAME_MAX_BYTES];

    if (!recording_gpu(whole, name, gpu, error))
        return false;
    if (is_uuid(name))
        return true;
    for (; *gpu < whole->gpus.count; ++*gpu)
        if (!overlap(&whole->tracks[*gpu], track) && has_name(whole->gpus.items[*gpu], name))
            return true;
    text_format(labelled, sizeof labelled, "%s %s", label, name);
    return recording_gpu(whole, labelled, gpu, error);
}

bool recording_merge(struct recording *whole, struct recording *part, const char *label,
                     struct error *error)
{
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
        if (!find_gpu(whole, part->gpus.items[i], &part->tracks[i], label, &gpu, error) ||
            !append(whole, &whole->tracks[gpu], part, &part->tracks[i], error))
            return false;
        track_free(&part->tracks[i]);
    }
    return true;
}

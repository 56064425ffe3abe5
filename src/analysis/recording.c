#include "analysis/recording.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/counter_check.h"
#include "base/stats.h"
#include "base/text.h"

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
    struct tag *tags = track->tags ? reallocarray(track->tags, capacity, sizeof *tags) : NULL;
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
    struct tag tag = {(uint16_t)reading.phase, (uint8_t)reading.limit,
                      reading.has_utilisation ? (uint8_t)(100 * reading.utilisation + 1.5) : 0};
    size_t at = (size_t)track->count;

    if (at >= READINGS_MAX)
        return refuse(error, "a GPU has over %d readings", READINGS_MAX);
    if ((at >= track->capacity && !make_room(track)) ||
        ((tag.phase || tag.limit || tag.utilisation) && !track->tags && !start_tagging(track)) ||
        (!isnan(reading.counted_j) && !track->counted_j && !start_counting(track)))
        return fail_memory(error);

    if (at == 0)
        track->first_s = track->earliest_s = track->latest_s = track->summed_s = reading.time_s;
    else
        end_interval(track, &track->samples[at - 1], reading.time_s, (float)reading.power_w);
    track->last_s = reading.time_s;
    track->samples[at] = (struct sample){0, (float)reading.power_w};
    if (track->tags)
        track->tags[at] = tag;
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

static void track_free(struct track *track)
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

/* Skips uncounted gaps, and after a step back in time skips all that has been covered already. */
static bool take_reading(struct integrator *integrator)
{
    struct walk *walk = &integrator->walk;

    while (walk->track && walk_next(walk)) {
        double from_s = walk->reading.time_s - integrator->origin_s,
               until_s = from_s + walk->holds_s;

        if (walk->holds_s > 0 && until_s > integrator->until_s &&
            (walk->holds_s <= integrator->gap_s || !isnan(walk->reading.counted_j))) {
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
        bool is_whole = from_s <= integrator->from_s && integrator->until_s <= until_s;

        if (time_s > 0 && (is_whole || integrator->walk.holds_s <= integrator->gap_s))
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

void recording_shift(struct recording *recording, double by_s)
{
    for (int gpu = 0; gpu < recording->gpus.count; gpu++) {
        struct track *track = &recording->tracks[gpu];

        track->first_s += by_s;
        track->last_s += by_s;
        track->earliest_s += by_s;
        track->latest_s += by_s;
        track->summed_s += by_s;
    }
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
        part->simulated |= whole->simulated;
        recording_free(whole);
        *whole = *part;
        *part = (struct recording){0};
        return true;
    }
    whole->dated &= part->dated;
    whole->local |= part->local;
    whole->averaged |= part->averaged;
    whole->partial |= part->partial;
    if (counter_ratio_is_worse(part->counter_ratio, whole->counter_ratio))
        whole->counter_ratio = part->counter_ratio;
    for (int i = 0, gpu; i < part->gpus.count; i++) {
        if (!find_gpu(whole, part->gpus.items[i], &part->tracks[i], label, &gpu, error) ||
            !append(whole, &whole->tracks[gpu], part, &part->tracks[i], error))
            return false;
        track_free(&part->tracks[i]);
    }
    return true;
}

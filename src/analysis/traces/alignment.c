/* Aligns traces with a power log: matches their times and their GPUs. */
#include "analysis/traces/breakdown.h"

#include <math.h>
#include <stdlib.h>

#define HOUR_S 3600.0
#define DAY_S (24 * HOUR_S)
#define COVERED_LEAST 0.99
#define READINGS_LEAST 10

struct period {
    double from_s, until_s;
};

static void widen(struct period *period, double from_s, double until_s)
{
    *period = (struct period){fmin(period->from_s, from_s), fmax(period->until_s, until_s)};
}

static bool overlap(struct period log, struct period traced, double shift_s)
{
    return traced.from_s + shift_s < log.until_s && traced.until_s + shift_s > log.from_s;
}

/* Tries every zone on Earth. Where several fit, this machine's is likeliest, and then UTC. */
static bool guess_zone(struct period log, struct period traced, double local_s, double *zone_s,
                       struct warnings *warnings, struct error *error)
{
    int fitting = 0;

    *zone_s = 0;
    for (int quarter = -12 * 4; quarter <= 14 * 4; quarter++)
        if (overlap(log, traced, quarter * HOUR_S / 4)) {
            *zone_s = quarter * HOUR_S / 4;
            fitting++;
        }
    if (fitting == 0)
        return refuse(error, "the power log and the traces do not overlap in any time zone (if a "
                             "clock was wrong, set --first-kernel)");

    bool usual = overlap(log, traced, local_s) || overlap(log, traced, 0);
    if (usual)
        *zone_s = overlap(log, traced, local_s) ? local_s : 0;
    else if (fitting > 1)
        return refuse(error, "the power log names no time zone, and several would fit the traces "
                             "(set --log-zone)");
    if (fitting > 1 || !usual)
        warn(warnings, "the power log names no time zone, so UTC%+g is assumed (set --log-zone)",
             *zone_s / HOUR_S);
    return true;
}

static bool align_times(struct breakdown *breakdown, const struct power_source *power,
                        struct warnings *warnings, struct error *error)
{
    const struct recording *recording = power->recording;
    struct alignment *alignment = &breakdown->alignment;
    struct period log = {NAN, NAN}, traced = {NAN, NAN};
    bool dated = recording->dated;

    for (int i = 0; i < recording->gpus.count; i++)
        widen(&log, recording->tracks[i].earliest_s, recording->tracks[i].latest_s);
    for (int i = 0; i < breakdown->rank_count; i++) {
        const struct trace *trace = breakdown->ranks[i].trace;
        widen(&traced, trace->origin_s, trace->origin_s + trace->span_s);
        dated &= trace->dated;
    }

    if (!isnan(power->first_kernel_s)) {
        *alignment = (struct alignment){BY_OPTION, .shift_s = log.from_s + power->first_kernel_s -
                                                              traced.from_s};
    } else if (dated && !(recording->local && isnan(power->zone_s))) {
        *alignment = (struct alignment){BY_DATES, .shift_s = recording->local ? power->zone_s : 0};
    } else if (dated) {
        alignment->method = BY_GUESSED_ZONE;
        if (!guess_zone(log, traced, power->local_zone_s, &alignment->shift_s, warnings, error))
            return false;
    } else {
        /* Nsight Systems counts from the start of profiling. Any other clock's zero is far off. */
        double start_s = traced.from_s < DAY_S ? 0 : traced.from_s;
        *alignment = (struct alignment){BY_STARTS, .shift_s = log.from_s - start_s};
        warn(warnings,
             "the %s has no dates, so profiling is assumed to begin with the log's first reading "
             "(set --first-kernel)",
             recording->dated ? "trace" : "power log");
    }
    alignment->first_kernel_s = traced.from_s + alignment->shift_s - log.from_s;
    alignment->simulated = recording->simulated;
    return true;
}

static void give_track(struct rank_account *rank, const struct recording *recording, int gpu)
{
    rank->track = &recording->tracks[gpu];
    rank->track_name = recording->gpus.items[gpu];
}

/* Fails where the log lacks a number, or where each process saw its own GPU as number 0. */
static bool match_numbers(struct breakdown *breakdown, const struct recording *recording)
{
    bool taken[RECORDING_GPUS_MAX] = {false};
    bool all = true;

    for (int i = 0; i < breakdown->rank_count; i++) {
        struct rank_account *rank = &breakdown->ranks[i];
        int gpu = names_find(&recording->gpus, rank->trace->gpus.items[rank->gpu]);

        if (gpu < 0 || taken[gpu]) {
            all = false;
            continue;
        }
        taken[gpu] = true;
        give_track(rank, recording, gpu);
    }
    return all;
}

/* For a log that names its GPUs in some other way. */
static bool match_indices(struct breakdown *breakdown, const struct recording *recording)
{
    struct names seen = {0};
    bool all = true;

    for (int i = 0; all && i < breakdown->rank_count; i++) {
        struct rank_account *rank = &breakdown->ranks[i];
        const char *number = rank->trace->gpus.items[rank->gpu];
        char *end;
        long gpu = strtol(number, &end, 10);

        all = end > number && !*end && gpu >= 0 && gpu < recording->gpus.count &&
              names_add(&seen, number) == i;
        if (all)
            give_track(rank, recording, (int)gpu);
    }
    names_free(&seen);
    return all;
}

static bool match_gpus(struct breakdown *breakdown, const struct recording *recording,
                       struct warnings *warnings, struct error *error)
{
    int count = breakdown->rank_count;

    if (match_numbers(breakdown, recording))
        return true;
    if (count == recording->gpus.count) {
        for (int i = 0; i < count; i++)
            give_track(&breakdown->ranks[i], recording, i);
    } else if (!match_indices(breakdown, recording)) {
        return refuse(error,
                      "cannot tell which of the power log's %d GPUs are the traces' %d (give one "
                      "machine's traces with its log)",
                      recording->gpus.count, count);
    }
    if (recording->gpus.count > 1)
        warn(warnings, "the power log and the traces name their GPUs differently, so they are "
                       "paired in order");
    return true;
}

bool alignment_find(struct breakdown *breakdown, const struct power_source *power,
                    struct warnings *warnings, struct error *error)
{
    if (breakdown->summary)
        return refuse(error,
                      "%s is a summary, with no times to match with a power log (use the "
                      "cuda_gpu_trace report)",
                      breakdown->ranks->trace->path);
    return align_times(breakdown, power, warnings, error) &&
           match_gpus(breakdown, power->recording, warnings, error);
}

bool alignment_check(const struct breakdown *breakdown, struct warnings *warnings,
                     struct error *error)
{
    struct metered metered = breakdown->metered;
    double covered = metered.covered_s / consumption_total(breakdown->spent).time_s;
    double first_s = breakdown->alignment.first_kernel_s;

    if (metered.covered_s == 0)
        return refuse(error,
                      "the power log and the traces do not overlap: the first kernel falls %.6g s "
                      "%s the first reading (if a clock was wrong, set --first-kernel)",
                      fabs(first_s), first_s < 0 ? "before" : "after");
    if (covered < COVERED_LEAST)
        warn(warnings,
             "the power log covers %.3g%% of the traced time, and energy is for that part",
             100 * covered);
    if (metered.readings < READINGS_LEAST * breakdown->rank_count)
        warn(warnings, "the traces span only %.2g power readings a GPU, so their energy is rough",
             metered.readings / breakdown->rank_count);
    return true;
}

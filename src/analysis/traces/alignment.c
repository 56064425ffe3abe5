/* Aligns traces with a power log: matches their times and their GPUs. */
#include "analysis/traces/breakdown.h"

#include <math.h>
#include <stdlib.h>

#define HOUR_S 3600.0
#define DAY_S (24 * HOUR_S)
#define COVERED_LEAST 0.99
#define READINGS_LEAST 10

#define IDLE_SHARE 0.4    /* of a working GPU's power, under which another may be idle */
#define IDLE_MOST_W 200   /* above which no GPU is idle */
#define SURELY_IDLE_W 90  /* under which a GPU that can draw far more is running no kernels */
#define WORKING_SHARE 0.5 /* of a trace's time, above which its kernels must show in the power */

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

/*
 * A trace names a GPU by CUDA's number, which counts only those that its process could see, and a
 * log by the machine's number or a UUID. So the numbers are trusted only where the process saw all
 * of the log's GPUs. Otherwise the traces' GPUs are those that were busy.
 */
struct log_gpu {
    int index;     /* in the recording */
    long place;    /* in the machine's or the job's order, or -1 */
    double mean_w; /* over the traced time; 0 without readings */
    bool paired;
};

struct pairing {
    struct breakdown *breakdown;
    const struct recording *recording;
    struct log_gpu *gpus; /* by their places */
    int count;
    bool ordered; /* every one has a place */
};

/* -1 for a name that is no number. */
static long read_number(const char *name)
{
    char *end;
    long number = strtol(name, &end, 10);

    return end > name && !*end && number >= 0 ? number : -1;
}

static long device_of(const struct rank_account *rank)
{
    return read_number(rank->trace->gpus.items[rank->gpu]);
}

static double mean_power_w(const struct breakdown *breakdown, const struct track *track,
                           const struct trace *trace)
{
    struct integrator integrator =
        integrator_open(track, trace->origin_s + breakdown->alignment.shift_s);
    struct metered metered = integrator_read(&integrator, 0, trace->span_s);

    return metered.covered_s > 0 ? metered.energy_j / metered.covered_s : 0;
}

static int compare_places(const void *left, const void *right)
{
    const struct log_gpu *a = left, *b = right;

    return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->index, b->index);
}

static void list_log_gpus(struct pairing *pairing, const struct names *job_order)
{
    const struct breakdown *breakdown = pairing->breakdown;

    pairing->ordered = true;
    for (int i = 0; i < pairing->count; i++) {
        const char *name = pairing->recording->gpus.items[i];
        long place = job_order->count ? names_find(job_order, name) : read_number(name);
        double mean_w =
            mean_power_w(breakdown, &pairing->recording->tracks[i], breakdown->ranks->trace);

        pairing->gpus[i] = (struct log_gpu){i, place, mean_w, false};
        pairing->ordered &= place >= 0;
    }
    qsort(pairing->gpus, (size_t)pairing->count, sizeof *pairing->gpus, compare_places);
}

static void give_track(struct rank_account *rank, const struct recording *recording, int gpu)
{
    rank->track = &recording->tracks[gpu];
    rank->track_name = recording->gpus.items[gpu];
}

/* How many ranks have a lower device number; or -1 if this one has none, or shares it. */
static int place_of_rank(const struct breakdown *breakdown, const struct rank_account *rank)
{
    const struct rank_account *end = breakdown->ranks + breakdown->rank_count;
    long device = device_of(rank);
    int lower = 0;

    for (const struct rank_account *other = breakdown->ranks; other < end; other++) {
        if (other != rank && (device < 0 || device_of(other) == device))
            return -1;
        lower += device_of(other) < device;
    }
    return lower;
}

static bool has_own_numbers(const struct breakdown *breakdown)
{
    for (int i = 0; i < breakdown->rank_count; i++)
        if (place_of_rank(breakdown, &breakdown->ranks[i]) < 0)
            return false;
    return true;
}

/* Ranks come in the order of their numbers, and a machine's are consecutive. */
static bool fits_one_machine(const struct pairing *pairing)
{
    const struct rank_account *ranks = pairing->breakdown->ranks;
    int count = pairing->breakdown->rank_count;

    for (int i = 1; i < count; i++)
        if (ranks[i].trace != ranks[i - 1].trace && ranks[i].trace->rank >= 0 &&
            ranks[i].trace->rank == ranks[i - 1].trace->rank)
            return false;
    return count <= pairing->count &&
           ranks[count - 1].trace->rank - ranks->trace->rank < pairing->count;
}

/* The log's GPU with a rank's number, if its process saw all that the log has; else NULL. */
static struct log_gpu *find_by_number(const struct pairing *pairing,
                                      const struct rank_account *rank)
{
    long device = device_of(rank);
    int visible = rank->trace->visible_gpus;

    if (device >= 0 && device < pairing->count && visible == pairing->count)
        return &pairing->gpus[device];
    for (int i = 0; device >= 0 && visible > pairing->count && i < pairing->count; i++)
        if (read_number(pairing->recording->gpus.items[pairing->gpus[i].index]) == device)
            return &pairing->gpus[i];
    return NULL;
}

static bool pair_by_numbers(const struct pairing *pairing)
{
    struct breakdown *breakdown = pairing->breakdown;

    if (!pairing->ordered || !has_own_numbers(breakdown))
        return false;
    for (int i = 0; i < breakdown->rank_count; i++) {
        const struct log_gpu *gpu = find_by_number(pairing, &breakdown->ranks[i]);

        if (!gpu)
            return false;
        give_track(&breakdown->ranks[i], pairing->recording, gpu->index);
    }
    return true;
}

/* Marks as many as there are ranks. Returns whether all the others were idle. */
static bool mark_busiest(const struct pairing *pairing)
{
    double least_w = INFINITY;

    for (int marked = 0; marked < pairing->count; marked++) {
        struct log_gpu *busiest = NULL;

        for (struct log_gpu *gpu = pairing->gpus; gpu < pairing->gpus + pairing->count; gpu++)
            if (!gpu->paired && (!busiest || gpu->mean_w > busiest->mean_w))
                busiest = gpu;
        if (!busiest)
            break;
        if (marked == pairing->breakdown->rank_count)
            return busiest->mean_w < lesser(IDLE_SHARE * least_w, IDLE_MOST_W);
        busiest->paired = true;
        least_w = busiest->mean_w;
    }
    return true;
}

/* CUDA numbers the GPUs that a process sees in the machine's order, unless it is told another. */
static bool pair_with_busy(const struct pairing *pairing, struct warnings *warnings)
{
    struct breakdown *breakdown = pairing->breakdown;
    bool in_order = pairing->ordered && has_own_numbers(breakdown), same_names = true;

    if (!mark_busiest(pairing))
        return false;
    for (int i = 0; i < breakdown->rank_count; i++) {
        struct rank_account *rank = &breakdown->ranks[i];
        const struct log_gpu *gpu = pairing->gpus;

        for (int skip = in_order ? place_of_rank(breakdown, rank) : i; !gpu->paired || skip-- > 0;)
            gpu++;
        give_track(rank, pairing->recording, gpu->index);
        same_names &= gpu->place == device_of(rank);
    }
    breakdown->alignment.total_only = !in_order && breakdown->rank_count > 1;
    if (breakdown->alignment.total_only)
        warn(warnings, "nothing says which rank had which of the power log's GPUs, so only their "
                       "total energy is known (set --log-gpus)");
    else if (!same_names && pairing->count > 1)
        warn(warnings, "the power log and the traces number their GPUs differently, so the busy "
                       "ones are paired in order (to pair them otherwise, set --log-gpus)");
    return true;
}

static double highest_power_w(const struct recording *recording)
{
    double highest_w = 0;

    for (int i = 0; i < recording->gpus.count; i++)
        for (struct walk walk = {.track = &recording->tracks[i]}; walk_next(&walk);)
            highest_w = greater(highest_w, walk.reading.power_w);
    return highest_w;
}

/* A GPU that idles while its trace is full of kernels is the wrong one, or at the wrong time. */
static bool check_working(const struct breakdown *breakdown, const struct recording *recording,
                          struct error *error)
{
    double idle_w = lesser(IDLE_SHARE * highest_power_w(recording), SURELY_IDLE_W);

    for (int i = 0; i < breakdown->rank_count; i++) {
        const struct rank_account *rank = &breakdown->ranks[i];
        const struct trace *trace = rank->trace;
        double mean_w = mean_power_w(breakdown, rank->track, trace);

        if (mean_w > 0 && mean_w < idle_w && trace->gpus.count == 1 &&
            trace_busy_s(trace) > WORKING_SHARE * trace->span_s)
            return refuse(error,
                          "the power log's GPU %s idles at %.0f W while %s is busy, so it is "
                          "another GPU or another time (set --log-gpus, --first-kernel or "
                          "--log-zone)",
                          rank->track_name, mean_w, rank->name);
    }
    return true;
}

static bool pair_as_chosen(struct breakdown *breakdown, const struct power_source *power,
                           struct error *error)
{
    if (power->chosen_count != breakdown->rank_count)
        return refuse(error, "--log-gpus names %d, but the traces have %d (name one for each)",
                      power->chosen_count, breakdown->rank_count);
    for (int i = 0; i < breakdown->rank_count; i++)
        give_track(&breakdown->ranks[i], power->recording, power->chosen[i]);
    return true;
}

static bool match_gpus(struct breakdown *breakdown, const struct power_source *power,
                       struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    int count = power->recording->gpus.count;
    struct pairing pairing = {breakdown, power->recording, NEW(&scratch, struct log_gpu, count),
                              count, false};
    bool covered = false;

    if (power->chosen)
        return pair_as_chosen(breakdown, power, error);
    if (!pairing.gpus)
        return fail_memory(error);
    list_log_gpus(&pairing, &power->job_order);
    for (int i = 0; i < count; i++)
        covered |= pairing.gpus[i].mean_w > 0;
    if (fits_one_machine(&pairing) &&
        (pair_by_numbers(&pairing) || pair_with_busy(&pairing, warnings)))
        return (count == 1 && breakdown->alignment.method <= BY_DATES) ||
               check_working(breakdown, power->recording, error);
    /* alignment_check explains a log that covers nothing. */
    return !covered || refuse(error,
                              "cannot tell which of the power log's %d GPUs are the traces' %d "
                              "(give one machine's traces with its log, or set --log-gpus)",
                              count, breakdown->rank_count);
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
           match_gpus(breakdown, power, warnings, error);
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

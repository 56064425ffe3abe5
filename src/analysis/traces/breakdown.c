/*
 * To apportion time and energy, a scan visits every start and end in order of time. Each interval
 * between two of them goes to the first class with anything running, in equal parts to that class's
 * kernels. A running sum for each class holds one such part's total so far, so a kernel's own share
 * is the sum at its end less the sum at its start.
 */
#include "analysis/traces/breakdown.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

struct ending {
    double at_s;
    int kernel;
};

struct scan {
    struct breakdown *breakdown;
    struct rank_account *rank;
    struct kernel_account *const *accounts;
    struct integrator integrator;

    double now_s;
    int slice;
    long running[TIME_CLASSES];
    struct consumption part[TIME_CLASSES];
};

static void spend(struct scan *scan, enum time_class class, double until_s)
{
    struct slice *slice = &scan->breakdown->slices[scan->slice];
    struct metered metered = integrator_read(&scan->integrator, scan->now_s, until_s);
    double time_s = until_s - scan->now_s, parts = greater((double)scan->running[class], 1);

    scan->rank->spent[class].time_s += time_s;
    scan->rank->spent[class].energy_j += metered.energy_j;
    scan->part[class].time_s += time_s / parts;
    scan->part[class].energy_j += metered.energy_j / parts;
    slice->time_s[class] += time_s;
    metered_add(&slice->metered, metered);
    metered_add(&scan->rank->metered, metered);
    scan->now_s = until_s;
}

static void advance(struct scan *scan, double until_s)
{
    double width_s = scan->breakdown->span_s / SLICES;
    enum time_class class = COMPUTE;

    while (class < IDLE && !scan->running[class])
        class++;
    for (; scan->slice + 1 < SLICES && (scan->slice + 1) * width_s < until_s; scan->slice++)
        spend(scan, class, (scan->slice + 1) * width_s);
    spend(scan, class, until_s);
}

/* `change` is 1 at a start and -1 at an end. */
static void visit(struct scan *scan, double at_s, int kernel, int change)
{
    advance(scan, at_s);
    if (kernel == COPY) {
        scan->running[COPYING] += change;
        return;
    }
    struct kernel_account *account = scan->accounts[kernel];
    scan->running[account->class] += change;
    account->own.time_s -= change * scan->part[account->class].time_s;
    account->own.energy_j -= change * scan->part[account->class].energy_j;
    scan->rank->kernels += change > 0;
}

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;

    return COMPARE(a->at_s, b->at_s);
}

/* Divides one GPU's time among its activities. `accounts` is indexed by the trace's kernels. */
static bool apportion_rank(struct breakdown *breakdown, struct rank_account *rank,
                           struct kernel_account *const *accounts, struct error *error)
{
    SCRATCH(scratch);
    const struct trace *trace = rank->trace;
    const struct activity *first = trace->activities, *end = first + trace->count;
    struct scan scan = {
        breakdown, rank, accounts,
        .integrator = integrator_open(rank->track, trace->origin_s + breakdown->alignment.shift_s)};
    struct ending *endings = NEW(&scratch, struct ending, trace->count);
    long count = 0, ended = 0;

    if (!endings)
        return fail_memory(error);
    for (const struct activity *activity = first; activity < end; activity++)
        if (activity->gpu == rank->gpu)
            endings[count++] = (struct ending){activity->end_s, activity->kernel};
    qsort(endings, (size_t)count, sizeof *endings, compare_endings);

    for (const struct activity *activity = first; activity < end; activity++) {
        if (activity->gpu != rank->gpu)
            continue;
        for (; endings[ended].at_s < activity->start_s; ended++)
            visit(&scan, endings[ended].at_s, endings[ended].kernel, -1);
        visit(&scan, activity->start_s, activity->kernel, 1);
    }
    for (; ended < count; ended++)
        visit(&scan, endings[ended].at_s, endings[ended].kernel, -1);
    advance(&scan, trace->span_s);
    return true;
}

/*
 * To find stragglers: a collective's kernel starts when its own rank is ready, and ends when the
 * last rank has joined and the data has moved. So in each group the rank with the least time in
 * communication comes last, and what the others spend beyond that is their wait for it. Comparing
 * durations needs neither synchronised clocks nor kernels matched across ranks.
 */

/* Waits below this share of the time are noise; traces further apart in length do not compare. */
#define WAIT_LEAST 0.01
#define SPANS_APART_MOST 0.1

struct membership {
    const char *group;
    struct rank_account *rank;
    double time_s;
};

/* Adds the groups in which a rank communicates, and returns the new end of the list. */
static struct membership *list_groups(struct rank_account *rank, bool *communicates,
                                      struct membership *list)
{
    const struct trace *trace = rank->trace;
    double time_s[TRACE_GROUPS_MAX] = {0};

    for (int i = 0; i < trace->kernels.count; i++) {
        communicates[i] = class_from_name(trace->kernels.items[i]) == COMMUNICATION;
        if (communicates[i] && trace_is_summary(trace))
            time_s[0] += trace->totals[i].time_s;
    }
    for (long i = 0; i < trace->count; i++) {
        const struct activity *activity = &trace->activities[i];
        if (activity->gpu == rank->gpu && activity->kernel != COPY &&
            communicates[activity->kernel])
            time_s[activity->group] += activity->end_s - activity->start_s;
    }
    for (int i = 0; i < TRACE_GROUPS_MAX; i++)
        if (time_s[i] > 0)
            *list++ = (struct membership){trace->groups.count ? trace->groups.items[i] : "", rank,
                                          time_s[i]};
    return list;
}

static int compare_memberships(const void *left, const void *right)
{
    const struct membership *a = left, *b = right;
    int order = strcmp(a->group, b->group);

    return order ? order : COMPARE(a->time_s, b->time_s);
}

static void add_waits(struct membership *list, const struct membership *end)
{
    const struct membership *latest = list;

    qsort(list, (size_t)(end - list), sizeof *list, compare_memberships);
    for (const struct membership *member = list; member < end; member++) {
        if (strcmp(member->group, latest->group) != 0)
            latest = member;
        member->rank->waited_s += member->time_s - latest->time_s;
        latest->rank->caused_s += member->time_s - latest->time_s;
    }
}

static bool can_compare(const struct breakdown *breakdown, struct warnings *warnings)
{
    const struct rank_account *ranks = breakdown->ranks;

    for (int i = 0; i < breakdown->rank_count; i++) {
        const struct trace *trace = ranks[i].trace, *before = ranks[max_int(i - 1, 0)].trace;

        if (trace != before && trace->rank >= 0 && trace->rank == before->rank) {
            warn(warnings,
                 "%s and %s are both rank %d, so waits are unknown (if they were taken at two "
                 "clocks, set --clocks)",
                 before->path, trace->path, trace->rank);
            return false;
        }
        if (trace->span_s < (1 - SPANS_APART_MOST) * breakdown->span_s) {
            warn(warnings, "%s covers %.3g s and another trace %.3g s, so waits are unknown",
                 trace->path, trace->span_s, breakdown->span_s);
            return false;
        }
    }
    return breakdown->rank_count > 1;
}

/* Sets each rank's `waited_s` and `caused_s`, and the straggler if there is one. */
static bool find_waits(struct breakdown *breakdown, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct rank_account *ranks = breakdown->ranks, *worst = ranks;
    int count = breakdown->rank_count, world_size = ranks->trace->world_size;
    bool known = can_compare(breakdown, warnings);
    long most = 0;

    for (int i = 0; i < count; i++) {
        ranks[i].waited_s = ranks[i].caused_s = known ? 0 : NAN;
        most += ranks[i].trace->groups.count + 1;
    }
    if (!known)
        return true;
    if (count < world_size)
        warn(warnings, "only %d of the job's %d ranks are here, and they may all wait for another",
             count, world_size);

    struct membership *list = NEW(&scratch, struct membership, most), *end = list;
    bool *communicates = NEW(&scratch, bool, TRACE_KERNELS_MAX);
    if (scratch.failed)
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        end = list_groups(&ranks[i], communicates, end);
    add_waits(list, end);

    for (int i = 0; i < count; i++)
        if (ranks[i].caused_s > worst->caused_s)
            worst = &ranks[i];
    if (worst->caused_s > WAIT_LEAST * consumption_total(worst->spent).time_s * (count - 1))
        breakdown->straggler = worst;
    return true;
}

/* Closer clocks change a kernel's time by too little to tell from noise. */
#define CLOCK_RATIO_LEAST 1.1

struct work {
    const struct trace *traces, *end;
    struct breakdown *breakdown;
    struct arena *arena;
    struct names kernels; /* of the explained traces, as in `by_kernel` until that is sorted */
};

struct consumption consumption_total(const struct consumption spent[static TIME_CLASSES])
{
    struct consumption total = {0};

    for (int i = 0; i < TIME_CLASSES; i++)
        total = (struct consumption){total.time_s + spent[i].time_s,
                                     total.energy_j + spent[i].energy_j};
    return total;
}

static bool is_explained(const struct work *work, const struct trace *trace)
{
    return !(trace->core_mhz < work->breakdown->high_mhz);
}

static bool choose_clocks(const struct work *work, struct warnings *warnings, struct error *error)
{
    double high = NAN, low = NAN;

    for (const struct trace *trace = work->traces; trace < work->end; trace++) {
        high = fmax(high, trace->core_mhz);
        low = fmin(low, trace->core_mhz);
    }
    if (high < CLOCK_RATIO_LEAST * low)
        return refuse(error, "%.0f and %.0f MHz are too close to class kernels (go %.0f%% apart)",
                      high, low, 100 * (CLOCK_RATIO_LEAST - 1));
    for (const struct trace *trace = work->traces; trace < work->end; trace++)
        if (trace->core_mhz > low && trace->core_mhz < high)
            warn(warnings, "only the traces at %.0f and %.0f MHz are used", high, low);
    work->breakdown->high_mhz = high;
    work->breakdown->low_mhz = low;
    return true;
}

static void name_rank(struct rank_account *rank, bool only_file)
{
    const struct trace *trace = rank->trace;
    const char *gpu = trace->gpus.items[rank->gpu];

    if (trace->rank >= 0)
        TEXT_APPEND(rank->name, "rank %d", trace->rank);
    else if (!only_file || !*gpu)
        TEXT_APPEND(rank->name, "%.60s", basename(trace->path));
    if (trace->gpus.count > 1 || !*rank->name)
        TEXT_APPEND(rank->name, "%sGPU %s", *rank->name ? " " : "", gpu);
    text_make_printable(rank->name);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank_account *a = left, *b = right;

    if (a->trace == b->trace)
        return strverscmp(a->trace->gpus.items[a->gpu], b->trace->gpus.items[b->gpu]);
    return a->trace->rank != b->trace->rank ? COMPARE(a->trace->rank, b->trace->rank)
                                            : COMPARE(a->trace, b->trace);
}

static bool list_ranks(const struct work *work, struct error *error)
{
    struct breakdown *breakdown = work->breakdown;
    int most = 0, files = 0;

    for (const struct trace *trace = work->traces; trace < work->end; trace++) {
        most += trace->gpus.count;
        files += is_explained(work, trace);
    }
    breakdown->ranks = NEW(work->arena, struct rank_account, most);
    if (!breakdown->ranks)
        return fail_memory(error);

    for (const struct trace *trace = work->traces; trace < work->end; trace++) {
        if (!is_explained(work, trace))
            continue;
        if (breakdown->rank_count && trace_is_summary(trace) != breakdown->summary)
            return refuse(error,
                          "of %s and %s, one is a summary and one a timeline (give one kind)",
                          breakdown->ranks->trace->path, trace->path);
        breakdown->summary = trace_is_summary(trace);
        breakdown->span_s = greater(breakdown->span_s, trace->span_s);
        breakdown->busy_s += trace_busy_s(trace);
        for (int gpu = 0; gpu < trace->gpus.count; gpu++) {
            struct rank_account *rank = &breakdown->ranks[breakdown->rank_count++];
            *rank = (struct rank_account){.trace = trace, .gpu = gpu};
            name_rank(rank, files == 1);
        }
    }
    qsort(breakdown->ranks, (size_t)breakdown->rank_count, sizeof *breakdown->ranks, compare_ranks);
    return true;
}

static void add_total(struct kernel_total *sum, struct kernel_total total)
{
    *sum = (struct kernel_total){sum->calls + total.calls, sum->time_s + total.time_s};
}

static bool list_kernels(struct work *work, struct error *error)
{
    struct breakdown *breakdown = work->breakdown;

    for (const struct trace *trace = work->traces; trace < work->end; trace++)
        for (int i = 0; is_explained(work, trace) && i < trace->kernels.count; i++)
            if (names_add(&work->kernels, trace->kernels.items[i]) < 0)
                return fail_memory(error);
    breakdown->kernel_count = work->kernels.count;
    breakdown->by_kernel = NEW(work->arena, struct kernel_account, work->kernels.count);
    if (!breakdown->by_kernel)
        return fail_memory(error);

    for (const struct trace *trace = work->traces; trace < work->end; trace++)
        for (int i = 0; is_explained(work, trace) && i < trace->kernels.count; i++) {
            const char *name = trace->kernels.items[i];
            struct kernel_account *kernel = &breakdown->by_kernel[names_find(&work->kernels, name)];

            if (!kernel->name)
                *kernel = (struct kernel_account){name, class_from_name(name), .sensitivity = NAN};
            add_total(&kernel->total, trace->totals[i]);
        }
    return true;
}

/* Communication keeps its class, since its time is mostly that of waiting for other ranks. */
static bool class_by_clocks(const struct work *work, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct breakdown *breakdown = work->breakdown;
    struct kernel_total *slowed = NEW(&scratch, struct kernel_total, breakdown->kernel_count);
    double shared_s = 0, scaling_s = 0;

    if (!slowed)
        return fail_memory(error);
    for (const struct trace *trace = work->traces; trace < work->end; trace++)
        for (int i = 0; trace->core_mhz == breakdown->low_mhz && i < trace->kernels.count; i++) {
            int index = names_find(&work->kernels, trace->kernels.items[i]);
            if (index >= 0)
                add_total(&slowed[index], trace->totals[i]);
        }

    for (int i = 0; i < breakdown->kernel_count; i++) {
        struct kernel_account *kernel = &breakdown->by_kernel[i];
        if (kernel->class == COMMUNICATION || slowed[i].calls == 0 || kernel->total.time_s == 0)
            continue;
        double high_s = kernel->total.time_s / kernel->total.calls;
        double low_s = slowed[i].time_s / slowed[i].calls;
        /* The share of its time that goes as 1/clock. Noise can take it past 0 or 1. */
        kernel->sensitivity = (low_s / high_s - 1) / (breakdown->high_mhz / breakdown->low_mhz - 1);
        kernel->class = kernel->sensitivity >= 0.5 ? COMPUTE : MEMORY;
        shared_s += kernel->total.time_s;
        scaling_s += kernel->total.time_s * kernel->sensitivity;
    }
    if (shared_s == 0)
        return refuse(error, "the traces at %.0f and %.0f MHz have no computation in common",
                      breakdown->high_mhz, breakdown->low_mhz);
    if (scaling_s <= 0)
        warn(warnings,
             "kernels are no slower at %.0f than at %.0f MHz (check the order of --clocks)",
             breakdown->low_mhz, breakdown->high_mhz);
    return true;
}

static void account_for_summary(struct breakdown *breakdown, struct rank_account *rank,
                                struct kernel_account *const *accounts)
{
    for (int i = 0; i < rank->trace->kernels.count; i++) {
        struct kernel_total total = rank->trace->totals[i];

        accounts[i]->own.time_s += total.time_s;
        rank->spent[accounts[i]->class].time_s += total.time_s;
        rank->kernels += total.calls;
        breakdown->busy_s += total.time_s;
    }
}

static bool account_for(const struct work *work, struct rank_account *rank, struct error *error)
{
    SCRATCH(scratch);
    struct breakdown *breakdown = work->breakdown;
    const struct names *kernels = &rank->trace->kernels;
    struct kernel_account **accounts = NEW(&scratch, struct kernel_account *, kernels->count);

    if (!accounts)
        return fail_memory(error);
    for (int i = 0; i < kernels->count; i++)
        accounts[i] = &breakdown->by_kernel[names_find(&work->kernels, kernels->items[i])];
    if (breakdown->summary)
        account_for_summary(breakdown, rank, accounts);
    else if (!apportion_rank(breakdown, rank, accounts, error))
        return false;

    breakdown->kernels += rank->kernels;
    metered_add(&breakdown->metered, rank->metered);
    for (int i = 0; i < TIME_CLASSES; i++) {
        breakdown->spent[i].time_s += rank->spent[i].time_s;
        breakdown->spent[i].energy_j += rank->spent[i].energy_j;
    }
    return true;
}

static int compare_kernels(const void *left, const void *right)
{
    const struct kernel_account *a = left, *b = right;

    return a->own.time_s != b->own.time_s ? COMPARE(b->own.time_s, a->own.time_s)
                                          : strcmp(a->name, b->name);
}

static bool account_for_all(const struct work *work, struct error *error)
{
    struct breakdown *breakdown = work->breakdown;

    breakdown->slices = NEW(work->arena, struct slice, SLICES);
    if (!breakdown->slices)
        return fail_memory(error);
    for (int i = 0; i < breakdown->rank_count; i++)
        if (!account_for(work, &breakdown->ranks[i], error))
            return false;
    for (int i = 0; i < breakdown->kernel_count; i++) {
        const struct kernel_account *kernel = &breakdown->by_kernel[i];
        if (kernel->class != COMMUNICATION && isnan(kernel->sensitivity))
            breakdown->guessed_s += kernel->own.time_s;
    }
    qsort(breakdown->by_kernel, (size_t)breakdown->kernel_count, sizeof *breakdown->by_kernel,
          compare_kernels);
    return true;
}

/* Ranks may have been given each other's readings, which leaves only the sum right. */
static void keep_total_only(struct breakdown *breakdown)
{
    for (int i = 0; i < TIME_CLASSES; i++)
        breakdown->spent[i].energy_j = NAN;
    for (int i = 0; i < breakdown->kernel_count; i++)
        breakdown->by_kernel[i].own.energy_j = NAN;
    for (int i = 0; i < breakdown->rank_count; i++) {
        breakdown->ranks[i].track_name = NULL;
        breakdown->ranks[i].metered = (struct metered){0};
    }
}

bool breakdown_make(const struct trace *traces, int count, const struct power_source *power,
                    struct arena *arena, struct breakdown *breakdown, struct warnings *warnings,
                    struct error *error)
{
    struct work work = {traces, traces + count, breakdown, arena, {0}};

    *breakdown = (struct breakdown){0};
    bool ok = choose_clocks(&work, warnings, error) && list_ranks(&work, error) &&
              list_kernels(&work, error) &&
              (isnan(breakdown->low_mhz) || class_by_clocks(&work, warnings, error)) &&
              (!power || alignment_find(breakdown, power, warnings, error)) &&
              account_for_all(&work, error) && find_waits(breakdown, warnings, error) &&
              (!power || alignment_check(breakdown, warnings, error));
    names_free(&work.kernels);
    if (ok && breakdown->alignment.total_only)
        keep_total_only(breakdown);
    if (ok && breakdown->summary)
        warn(warnings,
             "a summary has no timeline, so idle time is unknown and kernels that overlap "
             "count in full (the cuda_gpu_trace report has one)");
    return ok;
}

/*
 * The scan visits every start and end in order of time. Each stretch between two of them goes to
 * the first class with anything running, in equal parts to that class's kernels. A running sum for
 * each class holds what one such part has come to so far, so a kernel's own outlay is the sum at
 * its end less the sum at its start, however many others come and go meanwhile.
 */
#include "analysis/traces/apportioning.h"

#include <stdlib.h>

struct ending {
    double at_s;
    int kernel;
};

struct scan {
    struct breakdown *breakdown;
    struct rank_account *rank;
    struct kernel_account *const *accounts;
    struct gauge gauge;

    double now_s;
    int slice;
    long running[TIME_CLASSES];
    struct outlay part[TIME_CLASSES];
};

static void spend(struct scan *scan, enum time_class class, double until_s)
{
    struct slice *slice = &scan->breakdown->slices[scan->slice];
    struct metered metered = gauge_read(&scan->gauge, scan->now_s, until_s);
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

bool apportion_rank(struct breakdown *breakdown, struct rank_account *rank,
                    struct kernel_account *const *accounts, struct error *error)
{
    SCRATCH(scratch);
    const struct trace *trace = rank->trace;
    const struct activity *first = trace->activities, *end = first + trace->count;
    struct scan scan = {
        breakdown, rank, accounts,
        .gauge = gauge_open(rank->track, trace->origin_s + breakdown->alignment.shift_s)};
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

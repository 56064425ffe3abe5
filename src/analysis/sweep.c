/*
 * The sweep visits every start and end in order of time. Each stretch between two of them goes to
 * the first class with anything running, in equal parts to that class's kernels. A running sum for
 * each class holds what one such part has come to so far, so a kernel's own outlay is the sum at
 * its end less the sum at its start, however many others come and go meanwhile.
 */
#include "analysis/sweep.h"

#include <stdlib.h>

struct ending {
    double at_s;
    int kernel;
};

struct sweep {
    struct breakdown *breakdown;
    struct rank_account *rank;
    struct kernel_account *const *accounts;
    struct gauge gauge;

    double now_s;
    int slice;
    long running[TIME_CLASSES];
    struct outlay part[TIME_CLASSES];
};

static void spend(struct sweep *sweep, enum time_class class, double until_s)
{
    struct slice *slice = &sweep->breakdown->slices[sweep->slice];
    struct metered metered = gauge_read(&sweep->gauge, sweep->now_s, until_s);
    double time_s = until_s - sweep->now_s, parts = greater((double)sweep->running[class], 1);

    sweep->rank->spent[class].time_s += time_s;
    sweep->rank->spent[class].energy_j += metered.energy_j;
    sweep->part[class].time_s += time_s / parts;
    sweep->part[class].energy_j += metered.energy_j / parts;
    slice->time_s[class] += time_s;
    metered_add(&slice->metered, metered);
    metered_add(&sweep->rank->metered, metered);
    sweep->now_s = until_s;
}

static void advance(struct sweep *sweep, double until_s)
{
    double width_s = sweep->breakdown->span_s / SLICES;
    enum time_class class = COMPUTE;

    while (class < IDLE && !sweep->running[class])
        class++;
    for (; sweep->slice + 1 < SLICES && (sweep->slice + 1) * width_s < until_s; sweep->slice++)
        spend(sweep, class, (sweep->slice + 1) * width_s);
    spend(sweep, class, until_s);
}

/* `change` is 1 at a start and -1 at an end. */
static void visit(struct sweep *sweep, double at_s, int kernel, int change)
{
    advance(sweep, at_s);
    if (kernel == COPY) {
        sweep->running[COPYING] += change;
        return;
    }
    struct kernel_account *account = sweep->accounts[kernel];
    sweep->running[account->class] += change;
    account->own.time_s -= change * sweep->part[account->class].time_s;
    account->own.energy_j -= change * sweep->part[account->class].energy_j;
    sweep->rank->kernels += change > 0;
}

static int compare_endings(const void *left, const void *right)
{
    const struct ending *a = left, *b = right;

    return COMPARE(a->at_s, b->at_s);
}

bool sweep_rank(struct breakdown *breakdown, struct rank_account *rank,
                struct kernel_account *const *accounts, struct error *error)
{
    SCRATCH(scratch);
    const struct trace *trace = rank->trace;
    const struct activity *first = trace->activities, *end = first + trace->count;
    struct sweep sweep = {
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
            visit(&sweep, endings[ended].at_s, endings[ended].kernel, -1);
        visit(&sweep, activity->start_s, activity->kernel, 1);
    }
    for (; ended < count; ended++)
        visit(&sweep, endings[ended].at_s, endings[ended].kernel, -1);
    advance(&sweep, trace->span_s);
    return true;
}

double sweep_busy_s(const struct trace *trace)
{
    double busy_s = 0, reached_s = 0;

    for (long i = 0; i < trace->count; i++) {
        const struct activity *activity = &trace->activities[i];

        if (activity->kernel != COPY && activity->end_s > reached_s) {
            busy_s += activity->end_s - greater(activity->start_s, reached_s);
            reached_s = activity->end_s;
        }
    }
    return busy_s;
}

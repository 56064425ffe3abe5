/*
 * A collective's kernel starts when its own rank is ready, and ends when the last rank has joined
 * and the data has moved. So in each group the rank with the least time in communication comes
 * last, and what the others spend beyond that is their wait for it. Comparing durations needs
 * neither the hosts' clocks to agree nor the kernels to be paired off.
 */
#include "analysis/traces/waiting.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static void blame(struct membership *list, const struct membership *end)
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

bool waiting_find(struct breakdown *breakdown, struct warnings *warnings, struct error *error)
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
    blame(list, end);

    for (int i = 0; i < count; i++)
        if (ranks[i].caused_s > worst->caused_s)
            worst = &ranks[i];
    if (worst->caused_s > WAIT_LEAST * outlay_total(worst->spent).time_s * (count - 1))
        breakdown->straggler = worst;
    return true;
}

#include "rank/region_executor.h"

#include <math.h>
#include <stdlib.h>

void region_executor_learn(struct region_executor *region_executor,
                           const struct region_schedule *region_schedule)
{
    struct region_schedule **slot =
        &region_executor->region_schedules[region_schedule->id % REGION_SCHEDULE_SLOTS];

    if (region_executor->region_schedule == *slot)
        region_executor->region_schedule = NULL;
    if (!*slot)
        *slot = malloc(sizeof **slot);
    if (*slot)
        **slot = *region_schedule;
}

void region_executor_close(struct region_executor *region_executor)
{
    for (int slot = 0; slot < REGION_SCHEDULE_SLOTS; slot++)
        free(region_executor->region_schedules[slot]);
}

void region_executor_begin(struct region_executor *region_executor, int id,
                           struct launch_range launch_range, double now_s)
{
    const struct region_schedule *region_schedule =
        region_executor->region_schedules[id % REGION_SCHEDULE_SLOTS];

    region_executor->region_schedule =
        region_schedule && region_schedule->id == id ? region_schedule : NULL;
    region_executor->played += region_executor->region_schedule != NULL;
    region_executor->unheard = launch_range;
    region_executor->heard = region_executor->cues_given = 0;
    region_executor->fingerprint = 0;
    region_executor->began_s = now_s;
}

static void depart(struct region_executor *region_executor)
{
    region_executor->departed++;
    region_executor->region_schedule = NULL;
}

/* Returns whether the launches so far may still be the region schedule's. */
static bool hear(struct region_executor *region_executor, const struct launch *launch)
{
    const struct signature *signature = &region_executor->region_schedule->signature;

    region_executor->heard++;
    region_executor->fingerprint = fingerprint_add(region_executor->fingerprint, launch->identity);
    if (region_executor->heard > signature->launches)
        return signature->launches == 0;

    int check = signature_check_at(signature, region_executor->heard);
    return check < 0 || signature->checks[check] == region_executor->fingerprint;
}

static bool hear_all(struct region_executor *region_executor, const struct launch_log *log,
                     unsigned long end)
{
    const struct launch *launch;
    bool lost;

    region_executor->unheard.end = end;
    while ((launch = launch_range_take(log, &region_executor->unheard, &lost)))
        if (!hear(region_executor, launch))
            return false;
    return !lost;
}

/* If the host has yet to launch what should have ended, the GPU is somewhere else. */
static bool give_cues(struct region_executor *region_executor, double now_s)
{
    const struct region_schedule *region_schedule = region_executor->region_schedule;

    for (; region_executor->heard && region_executor->cues_given < region_schedule->cue_count;
         region_executor->cues_given++) {
        const struct cue *cue = &region_schedule->cues[region_executor->cues_given];

        if (now_s < region_executor->began_s + cue->at_s)
            break;
        if (region_executor->heard < cue->after)
            return false;
    }
    return true;
}

/* A pass that waits for its data begins with its first launch. */
void region_executor_follow(struct region_executor *region_executor, const struct launch_log *log,
                            unsigned long end, double now_s)
{
    if (region_executor->heard == 0)
        region_executor->began_s = now_s;
    if (region_executor->region_schedule &&
        !(hear_all(region_executor, log, end) && give_cues(region_executor, now_s)))
        depart(region_executor);
}

void region_executor_end(struct region_executor *region_executor, const struct launch_log *log,
                         unsigned long end, double now_s)
{
    region_executor_follow(region_executor, log, end, now_s);
    if (region_executor->region_schedule &&
        region_executor->heard < region_executor->region_schedule->signature.launches)
        depart(region_executor);
    region_executor->region_schedule = NULL;
}

static bool is_playing(const struct region_executor *region_executor, double now_s)
{
    return region_executor->region_schedule && region_executor->heard &&
           now_s < region_executor->began_s + region_executor->region_schedule->release_s;
}

void region_executor_wish(const struct region_executor *region_executor, double now_s,
                          struct clock_pair *clocks)
{
    if (is_playing(region_executor, now_s) && region_executor->cues_given)
        *clocks = region_executor->region_schedule->cues[region_executor->cues_given - 1].clocks;
}

double region_executor_due_s(const struct region_executor *region_executor, double now_s)
{
    const struct region_schedule *region_schedule = region_executor->region_schedule;

    if (!is_playing(region_executor, now_s))
        return INFINITY;
    return region_executor->began_s + (region_executor->cues_given < region_schedule->cue_count
                                           ? region_schedule->cues[region_executor->cues_given].at_s
                                           : region_schedule->release_s);
}

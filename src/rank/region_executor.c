#include "rank/region_executor.h"

#include <math.h>
#include <stdlib.h>

void region_executor_add(struct region_executor *executor, const struct region_schedule *schedule)
{
    struct region_schedule **slot = &executor->schedules[schedule->id % REGION_SCHEDULE_SLOTS];

    if (executor->schedule == *slot)
        executor->schedule = NULL;
    if (!*slot)
        *slot = malloc(sizeof **slot);
    if (*slot)
        **slot = *schedule;
}

void region_executor_close(struct region_executor *executor)
{
    for (int slot = 0; slot < REGION_SCHEDULE_SLOTS; slot++)
        free(executor->schedules[slot]);
}

void region_executor_begin(struct region_executor *executor, int id, struct launch_range launches,
                           double now_s)
{
    const struct region_schedule *schedule = executor->schedules[id % REGION_SCHEDULE_SLOTS];

    executor->schedule = schedule && schedule->id == id ? schedule : NULL;
    executor->scheduled += executor->schedule != NULL;
    executor->unseen = launches;
    executor->seen = executor->changes_made = 0;
    executor->fingerprint = 0;
    executor->began_s = now_s;
}

static void abandon(struct region_executor *executor)
{
    executor->mismatched++;
    executor->schedule = NULL;
}

/* Returns whether the launches so far may still be the region schedule's. */
static bool match_launch(struct region_executor *executor, const struct launch *launch)
{
    const struct signature *signature = &executor->schedule->signature;

    executor->seen++;
    executor->fingerprint = fingerprint_add(executor->fingerprint, launch->identity);
    if (executor->seen > signature->launches)
        return signature->launches == 0;

    int check = signature_check_at(signature, executor->seen);
    return check < 0 || signature->checks[check] == executor->fingerprint;
}

static bool match_launches(struct region_executor *executor, const struct launch_log *log,
                           unsigned long end)
{
    const struct launch *launch;
    bool lost;

    executor->unseen.end = end;
    while ((launch = launch_range_take(log, &executor->unseen, &lost)))
        if (!match_launch(executor, launch))
            return false;
    return !lost;
}

/* If the host has yet to launch what should have ended, the GPU is somewhere else. */
static bool make_due_changes(struct region_executor *executor, double now_s)
{
    const struct region_schedule *schedule = executor->schedule;

    for (; executor->seen && executor->changes_made < schedule->request_count;
         executor->changes_made++) {
        const struct clock_request *request = &schedule->requests[executor->changes_made];

        if (now_s < executor->began_s + request->at_s)
            break;
        if (executor->seen < request->after)
            return false;
    }
    return true;
}

/* A pass that waits for its data begins with its first launch. */
void region_executor_follow(struct region_executor *executor, const struct launch_log *log,
                            unsigned long end, double now_s)
{
    if (executor->seen == 0)
        executor->began_s = now_s;
    if (executor->schedule &&
        !(match_launches(executor, log, end) && make_due_changes(executor, now_s)))
        abandon(executor);
}

void region_executor_end(struct region_executor *executor, const struct launch_log *log,
                         unsigned long end, double now_s)
{
    region_executor_follow(executor, log, end, now_s);
    if (executor->schedule && executor->seen < executor->schedule->signature.launches)
        abandon(executor);
    executor->schedule = NULL;
}

static bool is_active(const struct region_executor *executor, double now_s)
{
    return executor->schedule && executor->seen &&
           now_s < executor->began_s + executor->schedule->release_s;
}

void region_executor_override(const struct region_executor *executor, double now_s,
                              struct clock_pair *clocks)
{
    if (is_active(executor, now_s) && executor->changes_made)
        *clocks = executor->schedule->requests[executor->changes_made - 1].clocks;
}

double region_executor_due_s(const struct region_executor *executor, double now_s)
{
    const struct region_schedule *schedule = executor->schedule;

    if (!is_active(executor, now_s))
        return INFINITY;
    return executor->began_s + (executor->changes_made < schedule->request_count
                                    ? schedule->requests[executor->changes_made].at_s
                                    : schedule->release_s);
}

/*
 * Two tests. A cumulative sum (Page, 1954) notices quickly when steps turn slow, and the mean of
 * all the plan's steps catches an excess that is too small to stand out of a noisy job's steps.
 */
#include "policy/energy/guard.h"

#include <math.h>
#include <stddef.h>

#include "base/util.h"

enum { LEAST_REMEMBERED = 8, MOST_OWED = 300 };

#define LEAST_NOISE 0.001
#define DRIFT 0.0016 /* of the baseline, between two checks */
/* In deviations of one step. No single step, however slow, can raise the alarm. */
#define ALARM 4.0
#define MOST_PER_STEP 2.5
#define LEAST_DETECTED 0.75

double guard_aim(double allowed)
{
    return allowed - lesser(0.5 * allowed, DRIFT + 0.06 * allowed);
}

void guard_rebase(struct guard *guard, long steps, double step_s)
{
    guard->step_s = step_s;
    guard->remembered = (int)clamp((double)steps, 1, WINDOW_SIZE);
}

void guard_watch_new_plan(struct guard *guard)
{
    guard->slowdowns = guard->streak_s = (struct tally){0};
    guard->planned_s.added = 0;
    guard->excess = 0;
}

struct yardstick {
    double span_s;
    double noise; /* the deviation of one step, as a slowdown */
    double steps;
};

static struct yardstick measure_baseline(const struct guard *guard)
{
    struct tally baseline = window_tally(&guard->baseline_s, guard->remembered);

    return (struct yardstick){baseline.mean,
                              fmax(tally_deviation(&baseline) / guard->step_s, LEAST_NOISE),
                              (double)baseline.count};
}

static double slowdown_of(const struct guard *guard, struct yardstick baseline, double span_s)
{
    return (span_s - baseline.span_s) / guard->step_s;
}

bool guard_see_baseline(struct guard *guard, double span_s)
{
    struct yardstick baseline = measure_baseline(guard);
    double moved = baseline.steps > 0 ? slowdown_of(guard, baseline, span_s) : 0;

    window_add(&guard->baseline_s, span_s);
    guard->remembered += guard->remembered && guard->remembered < LEAST_REMEMBERED;
    /* A slower baseline raises the alarm by itself, through the planned steps. A faster hides. */
    return -moved > greater(ALARM * baseline.noise, guard->allowed - guard_aim(guard->allowed));
}

/* Whether the mean of so many steps is too slow, by more than so many standard errors. */
static bool exceeds(const struct guard *guard, struct yardstick baseline, double slowdown,
                    long steps, double errors)
{
    return steps >= 2 && slowdown > guard->allowed &&
           slowdown - guard_aim(guard->allowed) >
               errors * baseline.noise * sqrt(1 / baseline.steps + 1 / (double)steps);
}

bool guard_see_planned(struct guard *guard, double span_s)
{
    struct yardstick baseline = measure_baseline(guard);
    double slowdown = slowdown_of(guard, baseline, span_s);
    double level =
        greater(guard->allowed, guard_aim(guard->allowed) + LEAST_DETECTED * baseline.noise) +
        baseline.noise / sqrt(baseline.steps);

    tally_add(&guard->slowdowns, slowdown);
    window_add(&guard->planned_s, span_s);
    tally_add(&guard->streak_s, span_s);
    guard->excess =
        greater(guard->excess + lesser((slowdown - level) / baseline.noise, MOST_PER_STEP), 0);
    if (guard->excess == 0)
        guard->streak_s = (struct tally){0};
    return guard->excess > ALARM ||
           exceeds(guard, baseline, guard->slowdowns.mean, guard->slowdowns.count, 3);
}

double guard_extra(const struct guard *guard, double span_s)
{
    return slowdown_of(guard, measure_baseline(guard), span_s) - tally_mean(&guard->slowdowns);
}

double guard_unused(const struct guard *guard)
{
    struct yardstick baseline = measure_baseline(guard);
    double steps = (double)guard->slowdowns.count;

    if (steps < LEAST_REMEMBERED)
        return 0;
    double error = baseline.noise * sqrt(1 / baseline.steps + 1 / steps);
    return 0.99 * guard->allowed - guard->slowdowns.mean - DRIFT - 2 * error;
}

static double steps_owed(const struct guard *guard, double slowdown, long steps)
{
    return clamp((double)steps * (slowdown / greater(guard->allowed, 1e-9) - 1), 0, MOST_OWED);
}

/* Only recent steps are held against the fresh baseline, since the GPUs may have drifted. */
struct verdict guard_verdict(const struct guard *guard)
{
    struct yardstick baseline = measure_baseline(guard);
    const struct tally recent[] = {guard->streak_s,
                                   window_tally(&guard->planned_s, 2 * guard->remembered)};

    for (int i = 0; i < COUNT_OF(recent); i++) {
        double slowdown = slowdown_of(guard, baseline, recent[i].mean);
        if (!exceeds(guard, baseline, slowdown, recent[i].count, 2.5))
            continue;
        /* What the plan's earlier steps left unused counts against a slow streak. */
        double owed = lesser(steps_owed(guard, slowdown, recent[i].count),
                             steps_owed(guard, guard->slowdowns.mean, guard->slowdowns.count));
        return (struct verdict){true, slowdown, lround(owed)};
    }
    return (struct verdict){0};
}

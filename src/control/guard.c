/*
 * Two tests. A cumulative sum (Page, 1954) notices quickly when steps turn slow, and the mean of
 * all the plan's steps catches an excess that is too small to stand out of a noisy job's steps.
 */
#include "control/guard.h"

#include <math.h>
#include <stddef.h>

#include "base/util.h"

enum { LEAST_REMEMBERED = 8, MOST_OWED = 300 };

#define LEAST_NOISE 0.001
/* In deviations of one step. No single step, however slow, can raise the alarm. */
#define ALARM 4.0
#define MOST_PER_STEP 2.5
#define LEAST_DETECTED 0.75

double guard_aim(double allowed)
{
    return allowed - lesser(0.5 * allowed, 0.002 + 0.06 * allowed);
}

void guard_rebase(struct guard *guard, long steps, double step_s)
{
    guard->step_s = step_s;
    guard->remembered = (int)clamp((double)steps, 1, WINDOW_SIZE);
}

void guard_watch_new_plan(struct guard *guard)
{
    guard->plan_s = guard->streak_s = (struct tally){0};
    guard->excess = 0;
}

void guard_see_baseline(struct guard *guard, double span_s)
{
    window_add(&guard->baseline_s, span_s);
    guard->remembered += guard->remembered < LEAST_REMEMBERED;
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

/* Whether some steps are slower than allowed, by more than so many standard errors. */
static bool exceeds(const struct guard *guard, struct yardstick baseline,
                    const struct tally *span_s, double errors)
{
    if (span_s->count < 2)
        return false;

    double error = baseline.noise * sqrt(1 / baseline.steps + 1 / (double)span_s->count);
    double slowdown = slowdown_of(guard, baseline, span_s->mean);
    return slowdown > guard->allowed && slowdown - errors * error > guard_aim(guard->allowed);
}

bool guard_see_planned(struct guard *guard, double span_s)
{
    struct yardstick baseline = measure_baseline(guard);
    double level =
        greater(guard->allowed, guard_aim(guard->allowed) + LEAST_DETECTED * baseline.noise);
    double over = slowdown_of(guard, baseline, span_s) - level;

    tally_add(&guard->plan_s, span_s);
    tally_add(&guard->streak_s, span_s);
    guard->excess = greater(guard->excess + lesser(over / baseline.noise, MOST_PER_STEP), 0);
    if (guard->excess == 0)
        guard->streak_s = (struct tally){0};
    return guard->excess > ALARM || exceeds(guard, baseline, &guard->plan_s, 3);
}

struct verdict guard_verdict(const struct guard *guard)
{
    struct yardstick baseline = measure_baseline(guard);
    const struct tally *slow = exceeds(guard, baseline, &guard->streak_s, 2) ? &guard->streak_s
                               : exceeds(guard, baseline, &guard->plan_s, 2) ? &guard->plan_s
                                                                             : NULL;
    if (!slow)
        return (struct verdict){0};

    double slowdown = slowdown_of(guard, baseline, slow->mean);
    double owed = (double)slow->count * (slowdown / greater(guard->allowed, 1e-9) - 1);
    return (struct verdict){true, slowdown, lround(lesser(owed, MOST_OWED))};
}

/*
 * Two tests. A cumulative sum (Page, 1954) notices quickly when steps turn slow, and the mean of
 * all the plan's steps catches an excess that is too small to stand out of a noisy job's steps.
 */
#include "policy/energy/guard.h"

#include <math.h>

enum { LEAST_REMEMBERED = 8, SHARPENED_STEPS = 16, MOST_OWED = 300 };

#define LEAST_NOISE 0.001
#define DRIFT 0.0016 /* of the baseline, between two checks */
/* In deviations of one step. No single step, however slow, can raise the alarm. */
#define ALARM 4.0
#define MOST_PER_STEP 2.5
#define LEAST_DETECTED 0.75
#define SHARP 0.0025 /* the most standard error in a baseline that needs no more steps */
#define AGREEING_ERRORS 2
#define DOUBTED_ERRORS 3 /* the standard errors by which a measured speed may be too good */

/* The slowdown to plan for. It leaves room below what is allowed for drift and model error. */
static double guard_aim(double allowed)
{
    return allowed - lesser(0.5 * allowed, DRIFT + 0.06 * allowed);
}

void guard_watch_new_plan(struct guard *guard)
{
    guard->slowdowns = guard->streak_s = guard->planned_group = (struct tally){0};
    guard->planned_s.added = 0;
    guard->excess = 0;
}

struct reference {
    double span_s;
    double noise; /* the deviation of one step, as a slowdown */
    double steps;
};

/*
 * A few baseline steps can look quiet by chance, and then the planned ones show the noise. While
 * both are few it is taken to be larger, about as Student's distribution would have it.
 */
static struct reference measure_baseline(const struct guard *guard)
{
    struct tally baseline = window_tally(&guard->baseline_s, guard->remembered);
    struct tally planned = window_tally(&guard->planned_s, WINDOW_SIZE);
    double freedom = greater((double)(baseline.count + planned.count - 2), 1);
    double noise_s =
        fmax(tally_deviation(&baseline), sqrt((baseline.squares + planned.squares) / freedom));

    return (struct reference){baseline.mean,
                              fmax(noise_s * (1 + 2 / freedom) / guard->step_s, LEAST_NOISE),
                              (double)baseline.count};
}

static bool is_sharp(const struct guard *guard, struct reference baseline)
{
    return baseline.noise / sqrt(baseline.steps) <= lesser(guard->allowed / 3, SHARP);
}

void guard_start(struct guard *guard, const struct step_stats *baseline)
{
    guard->remembered = 0;
    guard_rebase(guard, baseline);
}

void guard_rebase(struct guard *guard, const struct step_stats *baseline)
{
    int known = guard->remembered;
    long groups = (step_stats_steps(baseline) - guard->baseline_group.count) /
                  (guard->group_steps ? guard->group_steps : 1);

    guard->step_s = step_stats_step_s(baseline);
    guard->remembered = (int)clamp((double)groups, 1, WINDOW_SIZE);

    struct reference fresh = measure_baseline(guard);
    struct tally all = window_tally(&guard->baseline_s, known);
    double variance = square(fresh.noise) * (1 / fresh.steps - 1 / (double)all.count);

    if (known > guard->remembered && !is_sharp(guard, fresh) &&
        square((fresh.span_s - all.mean) / guard->step_s) < square(AGREEING_ERRORS) * variance)
        guard->remembered = known;
}

static double slowdown_of(const struct guard *guard, struct reference baseline, double span_s)
{
    return (span_s - baseline.span_s) / guard->step_s;
}

/*
 * If this step fills its group, makes `span_s` the group's mean and returns how many steps it had.
 */
static long fill_group(struct tally *group, double *span_s)
{
    long steps = group->count + 1;

    tally_add(group, *span_s);
    if (group->mean * (double)steps < GROUP_S)
        return 0;
    *span_s = group->mean;
    *group = (struct tally){0};
    return steps;
}

bool guard_see_baseline(struct guard *guard, double span_s)
{
    long steps = fill_group(&guard->baseline_group, &span_s);

    if (!steps)
        return false;
    guard->group_steps = steps;

    struct reference baseline = measure_baseline(guard);
    double moved = baseline.steps > 0 ? slowdown_of(guard, baseline, span_s) : 0;

    window_add(&guard->baseline_s, span_s);
    if (guard->remembered && guard->remembered < WINDOW_SIZE)
        guard->remembered += guard->remembered < LEAST_REMEMBERED || !is_sharp(guard, baseline);
    /* A slower baseline shows in the planned steps too. A faster one would go unnoticed. */
    return -moved > greater(ALARM * baseline.noise, guard->allowed - guard_aim(guard->allowed));
}

/* Whether the mean of so many steps is too slow, by more than so many standard errors. */
static bool exceeds(const struct guard *guard, struct reference baseline, double slowdown,
                    long steps, double errors)
{
    return steps >= 2 && slowdown > guard->allowed &&
           slowdown - guard_aim(guard->allowed) >
               errors * baseline.noise * sqrt(1 / baseline.steps + 1 / (double)steps);
}

bool guard_see_planned(struct guard *guard, double span_s)
{
    if (!fill_group(&guard->planned_group, &span_s))
        return false;

    struct reference baseline = measure_baseline(guard);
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

bool guard_wants_baseline(const struct guard *guard, bool is_new)
{
    struct reference baseline = measure_baseline(guard);
    double recent = slowdown_of(guard, baseline, window_tally(&guard->planned_s, WINDOW_SIZE).mean);
    double error = baseline.noise / sqrt(baseline.steps);

    return !is_sharp(guard, baseline) &&
           ((is_new && baseline.steps < SHARPENED_STEPS) ||
            lesser(guard->slowdowns.mean, recent) > guard->allowed + error);
}

double guard_extra(const struct guard *guard, double span_s)
{
    return slowdown_of(guard, measure_baseline(guard), span_s) - tally_mean(&guard->slowdowns);
}

double guard_unused(const struct guard *guard)
{
    struct reference baseline = measure_baseline(guard);
    double steps = (double)guard->slowdowns.count;

    if (steps < LEAST_REMEMBERED)
        return 0;
    double error = baseline.noise * sqrt(1 / baseline.steps + 1 / steps);
    return 0.99 * guard->allowed - guard->slowdowns.mean - DRIFT - DOUBTED_ERRORS * error;
}

static double steps_owed(const struct guard *guard, double slowdown, long steps)
{
    return clamp((double)steps * (slowdown / greater(guard->allowed, 1e-9) - 1), 0, MOST_OWED);
}

/* Only recent steps are held against the fresh baseline, since the GPUs may have drifted. */
struct verdict guard_verdict(const struct guard *guard)
{
    struct reference baseline = measure_baseline(guard);
    const struct tally recent[] = {guard->streak_s,
                                   window_tally(&guard->planned_s, 2 * guard->remembered)};
    const double errors[] = {4.5, 2.5}; /* a streak is singled out for being slow */

    for (int i = 0; i < COUNT_OF(recent); i++) {
        double slowdown = slowdown_of(guard, baseline, recent[i].mean);
        if (!exceeds(guard, baseline, slowdown, recent[i].count, errors[i]))
            continue;
        /* What the plan's earlier steps left unused counts against a slow streak. */
        double owed = lesser(steps_owed(guard, slowdown, recent[i].count),
                             steps_owed(guard, guard->slowdowns.mean, guard->slowdowns.count));
        return (struct verdict){true, slowdown, lround(owed) * guard->group_steps};
    }
    return (struct verdict){0};
}

/* A throttled GPU's baseline moves by whole clock steps as it warms and cools. */
#define THROTTLED_MARGIN 0.003
#define TYPICAL_SLACK 0.05
#define STRETCH_MAX 100
#define PROBED_RANGE 0.5 /* about how far the probes lie from the baseline, in 1/clock */

static double first_aim(const struct safety_margin *margin)
{
    double aim = guard_aim(margin->allowed);

    return aim - lesser(aim / 2, margin->throttling);
}

/*
 * A few noisy probes may have made low clocks look too fast. The guard could not tell, since the
 * same noise hides the slowdown, so the plan allows for it. The error is in the slope of the fitted
 * times, and so grows with the distance from the top clock.
 */
struct safety_margin safety_margin_for(const struct learning *learning, long probe_steps,
                                       double allowed)
{
    const struct step_stats *baseline = &learning->baseline;
    struct safety_margin margin = {.allowed = allowed};
    double error = step_stats_variation(baseline) *
                   sqrt(1 / (double)step_stats_steps(baseline) + 1 / (double)probe_steps);

    margin.throttling = learning_is_throttled(learning) ? THROTTLED_MARGIN : 0;
    margin.aim = first_aim(&margin);
    margin.caution.doubt = DOUBTED_ERRORS * error / PROBED_RANGE;
    margin.caution.spare = allowed - guard_aim(allowed);
    return margin;
}

/* Aims lower by the excess, and leaves more slack unused, since either could be the cause. */
void safety_margin_back_off(struct safety_margin *margin, double slowdown)
{
    double excess = slowdown - guard_aim(margin->allowed);
    double growth = 1 + clamp(excess / TYPICAL_SLACK, 0.02, 1);

    margin->aim = greater(margin->aim - excess, margin->aim / 2);
    margin->caution.stretch = lesser((1 + margin->caution.stretch) * growth - 1, STRETCH_MAX);
}

bool safety_margin_relax(struct safety_margin *margin)
{
    double stretch = margin->caution.stretch;

    if (stretch == 0)
        return false;
    margin->caution.stretch = stretch < 0.03 ? 0 : stretch / 2;
    margin->aim = (margin->aim + first_aim(margin)) / 2;
    return true;
}

/* A debt of one step, or this long, is tolerated: a recovery costs 2 or 3 times the delay. */
#define TOLERATED_S 1.0

/* A planned step repays from the gap between the plan's aim and the allowed slowdown. */
void debt_add_step(struct debt *debt, double lost, bool unslowed, double allowed, double step_s)
{
    double tolerated = greater(1, TOLERATED_S / step_s);

    debt->steps += lost;
    if (unslowed)
        debt->steps = greater(debt->steps - allowed, -tolerated);
    else if (debt->steps > 0)
        debt->steps = greater(debt->steps - (allowed - guard_aim(allowed)) / 2, 0);
    debt->no_pacing = debt->steps > (debt->no_pacing ? 0.5 : 1) * tolerated;
    debt->no_slowing = debt->steps > (debt->no_slowing ? 1.25 : 1.5) * tolerated;
}

#include "policy/energy/safety_margin.h"

#include <math.h>

#include "policy/energy/guard.h"

/* A throttled GPU's baseline moves by whole clock steps as it warms and cools. */
#define THROTTLED_MARGIN 0.003
#define TYPICAL_SLACK 0.05
#define DOUBTED_ERRORS 2
#define STRETCH_MAX 100

static double first_aim(const struct safety_margin *safety_margin)
{
    double aim = guard_aim(safety_margin->allowed);

    return aim - lesser(aim / 2, safety_margin->margin);
}

/*
 * A pipeline's plan uses slack, and noise in its profile does little harm. A loop's spends the
 * allowance itself, on clocks that a few noisy probes may have flattered.
 */
struct safety_margin safety_margin_for(const struct learning *learning, long probe_steps,
                                       double allowed)
{
    const struct step_stats *baseline = &learning->baseline;
    struct safety_margin safety_margin = {.allowed = allowed};
    double error = step_stats_variation(baseline) *
                   sqrt(1 / (double)step_stats_steps(baseline) + 1 / (double)probe_steps);

    safety_margin.margin = learning_is_throttled(learning) ? THROTTLED_MARGIN : 0;
    safety_margin.aim = first_aim(&safety_margin);
    if (graph_is_loop(learning->graph))
        safety_margin.caution.doubt =
            greater(DOUBTED_ERRORS * error - (allowed - guard_aim(allowed)), 0);
    return safety_margin;
}

/* Aims lower by the excess, and leaves more slack unused, since either could be the cause. */
void safety_margin_back_off(struct safety_margin *safety_margin, double slowdown)
{
    double excess = slowdown - guard_aim(safety_margin->allowed);
    double growth = 1 + clamp(excess / TYPICAL_SLACK, 0.02, 1);

    safety_margin->aim = greater(safety_margin->aim - excess, safety_margin->aim / 2);
    safety_margin->caution.stretch =
        lesser((1 + safety_margin->caution.stretch) * growth - 1, STRETCH_MAX);
}

bool safety_margin_relax(struct safety_margin *safety_margin)
{
    double stretch = safety_margin->caution.stretch;

    if (stretch == 0)
        return false;
    safety_margin->caution.stretch = stretch < 0.03 ? 0 : stretch / 2;
    safety_margin->aim = (safety_margin->aim + first_aim(safety_margin)) / 2;
    return true;
}

#include "control/prudence.h"

#include <math.h>

#include "control/guard.h"

/* A throttled GPU's baseline moves by whole clock steps as it warms and cools. */
#define THROTTLED_MARGIN 0.003
#define TYPICAL_SLACK 0.05
#define DOUBTED_ERRORS 2
#define STRETCH_MAX 100

static double first_aim(const struct prudence *prudence)
{
    double aim = guard_aim(prudence->allowed);

    return aim - lesser(aim / 2, prudence->margin);
}

/*
 * A pipeline's plan uses slack, and noise in its profile does little harm. A loop's spends the
 * allowance itself, on clocks that a few noisy probes may have flattered.
 */
struct prudence prudence_for(const struct learning *learning, long probe_steps, double allowed)
{
    const struct bout *baseline = &learning->baseline;
    struct prudence prudence = {.allowed = allowed};
    double error =
        bout_variation(baseline) * sqrt(1 / (double)bout_steps(baseline) + 1 / (double)probe_steps);

    prudence.margin = learning_is_throttled(learning) ? THROTTLED_MARGIN : 0;
    prudence.aim = first_aim(&prudence);
    if (graph_is_loop(learning->graph))
        prudence.caution.doubt =
            greater(DOUBTED_ERRORS * error - (allowed - guard_aim(allowed)), 0);
    return prudence;
}

/* Aims lower by the excess, and leaves more slack unused, since either could be the cause. */
void prudence_back_off(struct prudence *prudence, double slowdown)
{
    double excess = slowdown - guard_aim(prudence->allowed);
    double growth = 1 + clamp(excess / TYPICAL_SLACK, 0.02, 1);

    prudence->aim = greater(prudence->aim - excess, prudence->aim / 2);
    prudence->caution.stretch = lesser((1 + prudence->caution.stretch) * growth - 1, STRETCH_MAX);
}

bool prudence_relax(struct prudence *prudence)
{
    double stretch = prudence->caution.stretch;

    if (stretch == 0)
        return false;
    prudence->caution.stretch = stretch < 0.03 ? 0 : stretch / 2;
    prudence->aim = (prudence->aim + first_aim(prudence)) / 2;
    return true;
}

#include "policy/energy/probing.h"

#include <math.h>

enum { NOISY_STEPS = 12 };

#define PRECISION 0.005

static const struct step_stats_length LEAST = {3, 1.5};

long probing_steps_for(const struct step_stats *baseline)
{
    double for_noise = square(step_stats_variation(baseline) / PRECISION);

    return lround(
        greater((double)step_stats_steps_in(baseline, LEAST), lesser(for_noise, NOISY_STEPS)));
}

struct probing probing_start(struct learning *learning, int *last_order)
{
    struct probing probing = {*last_order + 1, probing_steps_for(&learning->baseline), 0, 0};

    learning_choose_probes(learning);
    *last_order += PROBES;
    return probing;
}

int probing_find(const struct probing *probing, int order)
{
    int probe = order - probing->first_order;

    return probing->first_order && probe >= 0 && probe < PROBES ? probe : -1;
}

struct directive probing_direct(struct probing *probing, const struct learning *learning, long step)
{
    int probe = (int)(probing->ordered++ / probing->steps);

    probing->last_step = step;
    return (struct directive){probing->first_order + probe, learning->probe_mhz[probe], NULL};
}

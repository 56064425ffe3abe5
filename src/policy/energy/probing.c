#include "policy/energy/probing.h"

#include <math.h>

enum { NOISY_STEPS = 12 };

#define PRECISION 0.005
#define NO_EFFECT 0.02
#define USABLE_SWITCH_S 0.55 /* nearer to LONGEST_SWITCH_S, it may really be any longer */

/* Of the observed clock. The last is about where a slower pass stops saving anything. */
static const double probe_shares[PROBES] = {0.94, 0.87, 0.80, 0.72, 0.62};

static const struct step_stats_length LEAST = {3, 1.5};

long probing_steps_for(const struct step_stats *baseline)
{
    double for_noise = square(step_stats_variation(baseline) / PRECISION);

    return lround(
        greater((double)step_stats_steps_in(baseline, LEAST), lesser(for_noise, NOISY_STEPS)));
}

/* The probes are spaced below the clock that each rank's baseline ran at. */
struct probing probing_start(struct learning *learning, int *last_order)
{
    const struct graph *graph = learning->graph;
    struct probing probing = {*last_order + 1, probing_steps_for(&learning->baseline), 0, 0};

    for (int i = 0; i < PROBES; i++) {
        step_stats_clear(&learning->probes[i]);
        for (int rank = 0; rank < graph->ranks; rank++) {
            int mhz = learning_nearest_mhz(learning,
                                           learning_baseline_mhz(learning, rank) * probe_shares[i]);

            for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++)
                learning->probe_mhz[i][op] = mhz;
        }
    }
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
    return (struct directive){probing->first_order + probe, learning->probe_mhz[probe],
                              .held = true};
}

bool probing_is_early(const struct probing *probing, const struct switch_timer *timer,
                      const struct step *step)
{
    int probed = step->order == ORDER_BASELINE ? timer->earlier_order : step->order;

    return timer->age_s < LONGEST_SWITCH_S && probing_find(probing, probed) >= 0;
}

/* The statistics of the baseline or of a probe; NULL for any other order. */
static struct step_stats *stats_of(const struct probing *probing, struct learning *learning,
                                   int order)
{
    int probe = probing_find(probing, order);

    return probe >= 0                ? &learning->probes[probe]
           : order == ORDER_BASELINE ? &learning->baseline
                                     : NULL;
}

bool probing_keep_early(const struct probing *probing, struct learning *learning,
                        struct switch_timer *timer, struct early_step early, struct error *error)
{
    early.before = stats_of(probing, learning, timer->earlier_order);
    early.after = stats_of(probing, learning, early.step.order);
    return switch_timer_keep(timer, learning->graph, early, error);
}

void probing_take_early(struct learning *learning, struct switch_timer *timer, struct guard *guard)
{
    switch_timer_fit(timer, step_stats_jitter(&learning->baseline));

    double leftover_s =
        switch_timer_leftover_s(timer, step_stats_step_s(&learning->baseline), guard->allowed);
    for (const struct early_step *early = timer->early; early; early = early->next) {
        if (!early->regular || early->age_s < leftover_s)
            continue;
        if (early->step.order == ORDER_BASELINE)
            guard_see_baseline(guard, early->step.span_s);
        else
            step_stats_add(early->after, &early->step);
    }
    switch_timer_clear(timer);
}

/* Whether the lowest probe changed any rank's time or energy at all. */
static bool saw_effect(const struct learning *learning)
{
    const struct step_stats *probe = &learning->probes[PROBES - 1];

    for (int rank = 0; rank < learning->graph->ranks; rank++) {
        const struct rank_tally *low = &probe->ranks[rank], *top = &learning->baseline.ranks[rank];

        if (!(fabs(tally_mean(&low->busy_s) / top->busy_s.mean - 1) < NO_EFFECT &&
              fabs(tally_mean(&low->energy_j) / top->energy_j.mean - 1) < NO_EFFECT))
            return true;
    }
    return false;
}

bool probing_check_locks(const struct learning *learning, double switch_s, struct error *error)
{
    if (!saw_effect(learning))
        return fail(error, "a clock lock changes neither the job's speed nor its energy");
    return switch_s < USABLE_SWITCH_S ||
           fail(error, "a clock lock takes over %g s to act", USABLE_SWITCH_S);
}

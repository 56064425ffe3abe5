/*
 * The first probe is at the lowest clock, since the largest change shows the switch time best. It
 * lasts until it has done so, and the others can then be as short as that time allows. They rise in
 * small steps, since the energy counter blurs each probe with the next. So the step after the last
 * one hardly differs from the baseline, even while the change is under way.
 */
#include "policy/energy/probing.h"

#include <math.h>

enum { LEAST_STEPS = 2, MOST_STEPS = 1000, DOUBTED_ERRORS = 2 };

#define PROBE_S 1.15 /* a probe has as many steps as fit, for the sake of the energy counter */
#define LONGEST 4    /* times its usual length: a first probe whose steps are all interrupted */
#define MOSTLY 0.75
#define COUNTER_PERIOD_S 0.1
#define NO_EFFECT 0.02
#define USABLE_SWITCH_S 0.55 /* nearer to LONGEST_SWITCH_S, it may really be any longer */

/* Of the observed clock. The first is about where a slower pass stops saving anything. */
static const double probe_shares[PROBES] = {0.62, 0.74, 0.85, 0.94};

long probing_steps_for(const struct step_stats *baseline)
{
    return (long)clamp(PROBE_S / step_stats_step_s(baseline), LEAST_STEPS, MOST_STEPS);
}

/* The probes are spaced below the clock that each rank's baseline ran at. */
struct probing probing_start(struct learning *learning, struct switch_timer *timer, double slowdown,
                             int *last_order)
{
    const struct graph *graph = learning->graph;
    struct probing probing = {learning, timer, slowdown, .first_order = *last_order + 1,
                              .early_s = LONGEST_SWITCH_S};

    switch_timer_clear(timer);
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

int probing_opening_mhz(const struct probing *probing, int order)
{
    int probe = probing_find(probing, order);

    return probe >= 0 ? probing->learning->probe_mhz[probe][0] : 0;
}

/* A probe needs half its usual steps to come after the early ones. */
static bool is_long_enough(const struct probing *probing)
{
    const struct step_stats *baseline = &probing->learning->baseline;
    long usual = probing_steps_for(baseline), ordered = probing->ordered;
    long early = step_stats_steps_in(baseline, (struct step_stats_length){1, probing->early_s});

    if (probing->probe == 0 && !probing->timed)
        return ordered >= LONGEST * usual;
    return ordered >= usual && ordered >= early + usual / 2;
}

struct directive probing_direct(struct probing *probing, long step)
{
    if (probing->probe < PROBES && is_long_enough(probing)) {
        probing->probe++;
        probing->ordered = 0;
    }
    if (probing->probe >= PROBES)
        return (struct directive){.id = ORDER_BASELINE};
    probing->ordered++;
    probing->first_step = probing->first_step ? probing->first_step : step;
    probing->last_step = step;
    return (struct directive){probing->first_order + probing->probe,
                              probing->learning->probe_mhz[probing->probe], .held = true};
}

struct step probing_drop_blurred(const struct probing *probing, struct step step)
{
    struct learning *learning = probing->learning;
    long steps_between = probing->first_step - step.index - 1;

    if (steps_between < 0 || !step.ranks ||
        (double)steps_between * step.ranks[0].time_s >= COUNTER_PERIOD_S)
        return step;
    for (int rank = 0; rank < learning->graph->ranks; rank++) {
        learning->unmetered[rank] = step.ranks[rank];
        learning->unmetered[rank].energy_j = NAN;
    }
    step.ranks = learning->unmetered;
    step.energy_j = NAN;
    return step;
}

static double leftover_s(const struct probing *probing)
{
    return switch_timer_leftover_s(probing->timer, step_stats_step_s(&probing->learning->baseline),
                                   probing->slowdown);
}

bool probing_is_early(const struct probing *probing, const struct step *step)
{
    const struct switch_timer *timer = probing->timer;

    if (step->order == ORDER_BASELINE)
        return probing_find(probing, timer->earlier_order) >= 0 &&
               timer->age_s < leftover_s(probing);
    return probing_find(probing, step->order) >= 0 && timer->age_s < probing->early_s;
}

/* The statistics of the baseline or of a probe; NULL for any other order. */
static struct step_stats *stats_of(const struct probing *probing, int order)
{
    int probe = probing_find(probing, order);

    return probe >= 0                ? &probing->learning->probes[probe]
           : order == ORDER_BASELINE ? &probing->learning->baseline
                                     : NULL;
}

bool probing_keep_early(const struct probing *probing, const struct step *step, bool regular,
                        struct error *error)
{
    struct early_step early = {.step = *step,
                               .regular = regular,
                               .after = stats_of(probing, step->order),
                               .before = stats_of(probing, probing->timer->earlier_order)};

    return switch_timer_keep(probing->timer, probing->learning->graph, early, error);
}

static void fit_settling(const struct probing *probing)
{
    switch_timer_fit(probing->timer, step_stats_jitter(&probing->learning->baseline));
}

void probing_add(struct probing *probing, const struct step *step)
{
    struct step_stats *stats = stats_of(probing, step->order);

    if (!stats)
        return;
    if (step->order == ORDER_BASELINE)
        step_stats_add(stats, step);
    else
        learning_add_probed(probing->learning, stats, step);
    if (probing->timed || step->order != probing->first_order ||
        step_stats_steps(stats) < probing_steps_for(&probing->learning->baseline) / 4)
        return;
    fit_settling(probing);
    probing->timed = true;
    probing->early_s = lesser(switch_timer_measured_s(probing->timer) +
                                  DOUBTED_ERRORS * probing->timer->settling.error_s,
                              LONGEST_SWITCH_S);
}

bool probing_is_closed_by(const struct probing *probing, const struct step *step)
{
    return probing->probe == PROBES && step->order == ORDER_BASELINE &&
           step->index > probing->last_step &&
           probing->timer->age_s + (1 - MOSTLY) * step->ranks[0].time_s >= leftover_s(probing);
}

void probing_finish(const struct probing *probing)
{
    fit_settling(probing);

    double mixed_s =
        switch_timer_leftover_s(probing->timer, step_stats_step_s(&probing->learning->baseline), 0);
    for (const struct early_step *early = probing->timer->early; early; early = early->next)
        if (early->regular && early->age_s >= mixed_s && early->step.order != ORDER_BASELINE)
            learning_add_probed(probing->learning, early->after, &early->step);
    switch_timer_clear(probing->timer);
    learning_pool_noise(probing->learning);
}

/* Whether the lowest probe changed any rank's time or energy at all. */
static bool saw_effect(const struct learning *learning)
{
    const struct step_stats *probe = &learning->probes[0];

    for (int rank = 0; rank < learning->graph->ranks; rank++) {
        const struct rank_tally *low = &probe->ranks[rank], *top = &learning->baseline.ranks[rank];

        if (!(fabs(tally_mean(&low->busy_s) / top->busy_s.mean - 1) < NO_EFFECT &&
              fabs(tally_mean(&low->energy_j) / top->energy_j.mean - 1) < NO_EFFECT))
            return true;
    }
    return false;
}

bool probing_check_locks(const struct probing *probing, struct error *error)
{
    if (!saw_effect(probing->learning))
        return fail(error, "a clock lock changes neither the job's speed nor its energy");
    return switch_timer_measured_s(probing->timer) < USABLE_SWITCH_S ||
           fail(error, "a clock lock takes over %g s to act", USABLE_SWITCH_S);
}

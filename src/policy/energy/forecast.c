/*
 * The job's own graph, times and power are measured. How a pass answers to a lower clock cannot be
 * without changing one, so that is assumed, and the result is planned as `run` would plan it.
 */
#include "policy/energy/forecast.h"

#include <math.h>

#include "policy/energy/safety_margin.h"

/*
 * GPT-3's passes on an A100, as Perseus's authors measured them (Chung et al., SOSP 2024), summed
 * over all stages. Each figure is a share of the one at the top clock.
 */
static const struct response {
    double clock, time, power;
} responses[] = {
    {1, 1, 1},
    {0.947, 1.018, 0.940},
    {0.904, 1.054, 0.835},
    {0.851, 1.112, 0.726},
    {0.798, 1.177, 0.643},
    {0.755, 1.238, 0.591},
    {0.702, 1.329, 0.557},
    {0.649, 1.427, 0.523},
    {0.606, 1.525, 0.497},
};

static struct response response_at(double clock)
{
    const struct response *low = responses + 1;

    while (low + 1 < responses + COUNT_OF(responses) && low->clock > clock)
        low++;
    const struct response *high = low - 1;
    double share = (high->clock - clock) / (high->clock - low->clock);
    return (struct response){clock, high->time + share * (low->time - high->time),
                             high->power + share * (low->power - high->power)};
}

static double working_w(const struct step_stats *baseline, int rank)
{
    const struct rank_tally *tally = &baseline->ranks[rank];
    double waiting_s = greater(tally->time_s.mean - tally->busy_s.mean, 0);

    return tally->energy_j.mean / (tally->busy_s.mean + TYPICAL_IDLE_SHARE * waiting_s);
}

/* Keeps the top of a curve, and assumes the rest. */
static bool extend(struct curve *curve, double power_w, struct clocks offered, struct arena *arena)
{
    struct point top = curve->points[0];

    *curve = (struct curve){.points = NEW(arena, struct point, offered.count)};
    for (int i = 0; curve->points && i < offered.count; i++) {
        double clock = (double)offered.mhz[i] / top.core_mhz;
        if (clock > 1 || clock < responses[COUNT_OF(responses) - 1].clock)
            continue;
        struct response response = response_at(clock);
        double time_s = top.time_s * response.time;
        curve->points[curve->count++] =
            (struct point){time_s, time_s * power_w * response.power, offered.mhz[i]};
    }
    return curve->points;
}

static bool assume_profile(const struct learning *learning, struct arena *arena,
                           struct profile *profile, struct error *error)
{
    const struct graph *graph = learning->graph;
    struct warnings unsaid = {0};

    for (int rank = 0; rank < graph->ranks; rank++)
        if (!(working_w(&learning->baseline, rank) > 0))
            return fail(error, "the energy of its steps is unknown");
    if (!learning_calibrate(learning, arena, profile, &unsaid, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        struct curve *curve = profile_curve(profile, graph->ops[op]);
        double power_w = working_w(&learning->baseline, graph->rank[op]);
        if (graph->ops[op].microbatch == 0 && !extend(curve, power_w, learning->offered, arena))
            return fail_memory(error);
    }
    profile->idle_w = TYPICAL_IDLE_SHARE * profile_top_power_w(profile);
    return true;
}

bool forecast_saving(const struct learning *learning, double *saving, struct error *error)
{
    SCRATCH(scratch);
    struct profile profile;
    struct pipeline pipeline = {learning->graph, &profile, ASSUMED_SWITCH_S, false};
    struct safety_margin safety_margin =
        safety_margin_for(learning, step_stats_steps(&learning->baseline), FORECAST_SLOWDOWN);
    struct clock_plan clock_plan;
    struct plan plan;

    safety_margin.caution.jitter =
        (struct luck){step_stats_jitter(&learning->baseline), SWITCH_JITTER};
    if (!assume_profile(learning, &scratch, &profile, error) ||
        !plan_cautiously(&pipeline, safety_margin.caution, safety_margin.aim, false, &scratch,
                         &plan, error) ||
        !clock_plan_lay(&pipeline, plan.core_mhz, &scratch, &clock_plan, error))
        return false;
    *saving = fmax(1 - clock_plan.cost.energy_j / plan.baseline.energy_j, 0);
    return true;
}

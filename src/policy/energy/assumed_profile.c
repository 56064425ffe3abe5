#include "policy/energy/assumed_profile.h"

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

static struct response typical_response(double clock)
{
    const struct response *low = responses + 1;

    while (low + 1 < responses + COUNT_OF(responses) && low->clock > clock)
        low++;
    const struct response *high = low - 1;
    double share = (high->clock - clock) / (high->clock - low->clock);
    return (struct response){clock, high->time + share * (low->time - high->time),
                             high->power + share * (low->power - high->power)};
}

double typical_energy_share(double clock_share)
{
    struct response response = typical_response(clock_share);

    return response.time * response.power;
}

#define KNEE 0.78

/* Down to a knee, the measured power is close to the square of the clock. */
static double power_share(double clock)
{
    return clock > KNEE
               ? square(clock)
               : square(KNEE) * typical_response(clock).power / typical_response(KNEE).power;
}

static double working_w(const struct step_stats *baseline, int rank, double idle_share)
{
    const struct rank_tally *tally = &baseline->ranks[rank];
    double waiting_s = greater(tally->time_s.mean - tally->busy_s.mean, 0);

    return tally->energy_j.mean / (tally->busy_s.mean + idle_share * waiting_s);
}

/* Keeps the time at the top of a curve, and assumes the rest. */
static bool extend(struct curve *curve, enum pass pass, double power_w, struct clocks offered,
                   const struct assumptions *assumed, struct arena *arena)
{
    struct point top = curve->points[0];
    double bound = pass == OPTIMIZER ? assumed->optimizer_bound : assumed->core_bound;
    double idle_w = assumed->idle_share * power_w;

    *curve = (struct curve){.points = NEW(arena, struct point, offered.count)};
    for (int i = 0; curve->points && i < offered.count; i++) {
        double clock = (double)offered.mhz[i] / top.core_mhz;
        if (clock > 1 || clock < responses[COUNT_OF(responses) - 1].clock)
            continue;

        double time_s =
            top.time_s * (1 + bound * greater((1 - assumed->free_share) / clock - 1, 0));
        double above_idle_w = power_w * power_share(clock) - idle_w;
        curve->points[curve->count++] = (struct point){
            time_s, time_s * (idle_w + pass_activity(pass) * above_idle_w), offered.mhz[i]};
    }
    return curve->points;
}

bool assume_profile(const struct learning *learning, const struct assumptions *assumed,
                    struct arena *arena, struct profile *profile, struct error *error)
{
    const struct graph *graph = learning->graph;
    struct warnings ignored = {0};
    struct tally power_w = {0};

    for (int rank = 0; rank < graph->ranks; rank++)
        if (!(working_w(&learning->baseline, rank, assumed->idle_share) > 0))
            return fail(error, "the energy of its steps is unknown");
    if (!learning_calibrate(learning, arena, profile, &ignored, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        double rank_w = working_w(&learning->baseline, graph->rank[op], assumed->idle_share);

        tally_add(&power_w, rank_w);
        if (graph->ops[op].microbatch == 0 &&
            !extend(profile_curve(profile, graph->ops[op]), graph->ops[op].pass, rank_w,
                    learning->offered, assumed, arena))
            return fail_memory(error);
    }
    profile->idle_w = assumed->idle_share * power_w.mean;
    profile->settling = (struct settling){.time_s = assumed->settling_s};
    return true;
}

#include "policy/energy/learning.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_PROBES = 3 };

#define CLOCK_TOLERANCE 0.03
#define TIME_TOLERANCE 0.03

bool learning_create(const struct graph *graph, struct clocks offered, struct arena *arena,
                     struct learning *learning, struct error *error)
{
    *learning = (struct learning){.graph = graph, .offered = offered};
    for (int i = 0; i < PROBES; i++) {
        learning->probe_mhz[i] = NEW(arena, int, graph->count);
        if (!step_stats_create(graph, arena, &learning->probes[i], error))
            return false;
    }
    return step_stats_create(graph, arena, &learning->baseline, error);
}

int learning_nearest_mhz(const struct learning *learning, double mhz)
{
    struct clocks offered = learning->offered;
    int nearest = offered.mhz[0];

    for (int i = 1; i < offered.count; i++)
        if (fabs(offered.mhz[i] - mhz) < fabs(nearest - mhz))
            nearest = offered.mhz[i];
    return nearest;
}

int learning_baseline_mhz(const struct learning *learning, int rank)
{
    return learning_nearest_mhz(learning, tally_mean(&learning->baseline.ranks[rank].core_mhz));
}

bool learning_is_throttled(const struct learning *learning)
{
    for (int rank = 0; rank < learning->graph->ranks; rank++)
        if (learning_baseline_mhz(learning, rank) < learning->offered.mhz[0])
            return true;
    return false;
}

bool learning_choose_safe(const struct learning *learning, double slowdown, int *core_mhz)
{
    const struct graph *graph = learning->graph;
    const struct clocks offered = learning->offered;
    bool lowered = false;

    for (int op = 0; op < graph->count; op++) {
        int found_mhz = learning_baseline_mhz(learning, graph->rank[op]), at = offered.count - 1;

        while (offered.mhz[at] * (1 + slowdown) < found_mhz)
            at--;
        core_mhz[op] = offered.mhz[at] < found_mhz ? offered.mhz[at] : 0;
        lowered |= core_mhz[op] > 0;
    }
    return lowered;
}

/* A GPU may run below a clock that was locked with success, so the observed clock is used. */
static int probed_mhz(const struct learning *learning, int probe, int rank,
                      struct warnings *warnings)
{
    int asked_mhz = learning->probe_mhz[probe][learning->graph->first[rank]];
    double observed_mhz = tally_mean(&learning->probes[probe].ranks[rank].core_mhz);

    if (!(observed_mhz < asked_mhz * (1 - CLOCK_TOLERANCE)))
        return asked_mhz;
    if (warnings->count == 0)
        warn(warnings, "rank %d was locked at %d MHz but ran at %.0f MHz", rank, asked_mhz,
             observed_mhz);
    return learning_nearest_mhz(learning, observed_mhz);
}

static bool has_energy(const struct step_stats *stats)
{
    for (int rank = 0; rank < stats->graph->ranks; rank++)
        if (!(tally_mean(&stats->ranks[rank].energy_j) > 0))
            return false;
    return true;
}

/* Operations that vary independently move their rank's sum a little, and the rest is the rank's. */
struct jitter learning_jitter(const struct learning *learning, const struct pipeline *pipeline)
{
    double total = square(step_stats_jitter(&learning->baseline));
    double of_sum = square(step_stats_variation(&learning->baseline));
    double ops = graph_longest_rank(learning->graph);
    double of_rank = ops > 1 ? clamp((ops * of_sum - total) / (ops - 1), 0, total) : 0;

    return (struct jitter){
        .op = sqrt(total - of_rank),
        .change = pipeline->switch_s > 0 ? switch_deviation_s(pipeline) / pipeline->switch_s : 0,
        .rank = sqrt(of_rank),
    };
}

bool learning_has_enough(const struct learning *learning)
{
    int measured = 0;

    for (int probe = 0; probe < PROBES; probe++)
        measured += has_energy(&learning->probes[probe]);
    return has_energy(&learning->baseline) && measured >= LEAST_PROBES;
}

static void fill_trial(const struct step_stats *stats, int rank, int core_mhz, struct trial *trial)
{
    for (int op = stats->graph->first[rank]; op < stats->graph->first[rank + 1]; op++) {
        trial->core_mhz[op] = core_mhz;
        trial->op_s[op] = greater(stats->op_s[op].mean, 1e-7); /* an empty pass can time as zero */
    }
    trial->step_s[rank] = stats->ranks[rank].time_s.mean;
    trial->energy_j[rank] = stats->ranks[rank].energy_j.mean;
    trial->span_s = stats->span_s.mean;
}

bool learning_calibrate(const struct learning *learning, struct arena *arena,
                        struct profile *profile, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = learning->graph;
    struct trial items[1 + PROBES];
    struct trials trials = {graph, items, 0};
    struct warnings slow_locks = {0};
    struct fit fit;

    for (int probe = -1; probe < PROBES; probe++) {
        const struct step_stats *stats = probe < 0 ? &learning->baseline : &learning->probes[probe];
        if (!has_energy(stats))
            continue;
        struct trial *trial = &items[trials.count++];
        if (!trial_create(graph, &scratch, trial, error))
            return false;
        for (int rank = 0; rank < graph->ranks; rank++)
            fill_trial(stats, rank,
                       probe < 0 ? learning_baseline_mhz(learning, rank)
                                 : probed_mhz(learning, probe, rank, &slow_locks),
                       trial);
    }
    if (slow_locks.count)
        warn(warnings, "%s", slow_locks.text[0]);
    if (!calibrate(&trials, learning->offered, arena, profile, &fit, warnings, error))
        return false;
    if (graph_is_loop(graph))
        return true;

    /* Probes slow the work between a pipeline's steps too, which its plans do not. */
    double *finish_s = NEW(&scratch, double, graph->count);
    if (!finish_s)
        return fail_memory(error);
    profile->overhead_s =
        greater(items->step_s[0] - graph_run(graph, items->op_s, profile->transfer_s, finish_s), 0);
    return true;
}

/* The baseline's mean time for operations like this one, over the profile's. */
static double baseline_ratio(const struct learning *learning, const struct profile *profile,
                             struct op kind)
{
    struct tally time_s = {0};

    for (kind.microbatch = 0; kind.microbatch < learning->graph->microbatches; kind.microbatch++) {
        int op = graph_find(learning->graph, kind);
        if (op >= 0)
            tally_merge(&time_s, &learning->baseline.op_s[op]);
    }
    return time_s.mean > 0 ? time_s.mean / profile_top(profile, kind).time_s : 1;
}

bool learning_confirms(const struct learning *learning, const struct profile *profile)
{
    const struct graph *graph = learning->graph;
    struct error unused;

    if (isnan(profile->idle_w) || !profile_covers(profile, graph, &unused))
        return false;
    for (int rank = 0; rank < graph->ranks; rank++) {
        int mhz = learning_baseline_mhz(learning, rank);
        double busy_s = 0;

        for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++) {
            struct point top = profile_top(profile, graph->ops[op]);
            if (abs(top.core_mhz - mhz) > CLOCK_TOLERANCE * mhz)
                return false;
            busy_s += top.time_s;
        }
        if (fabs(learning->baseline.ranks[rank].busy_s.mean / busy_s - 1) >
            step_stats_tolerance(&learning->baseline, rank, TIME_TOLERANCE))
            return false;
    }
    return true;
}

void learning_align(const struct learning *learning, struct profile *profile)
{
    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            struct curve *curve = &profile->curves[stage][pass];
            double ratio =
                curve->count ? baseline_ratio(learning, profile, (struct op){stage, pass, 0}) : 1;

            for (int i = 0; i < curve->count; i++) {
                curve->points[i].time_s *= ratio;
                curve->points[i].energy_j *= ratio;
            }
        }
}

#include "policy/energy/learning.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_PROBES = 2,
    UNSETTLED_STEPS = 12, /* of a baseline that had to start again more than once */
    NOISY_CHECK_STEPS = 8,
    STEPS_BETWEEN_STALLS = 4,
    JUMP_DEVIATIONS = 12,
    UNEQUAL_ERRORS = 4,
    MOST_METERED = 12,
};

static const struct step_stats_length BASELINE = {4, 1.5};

#define CLOCK_TOLERANCE 0.03
#define TIME_TOLERANCE 0.03
#define SHORTEST_OP_S 1e-7 /* an empty pass can time as zero */
#define METERING_S 0.02    /* how far the energy counter's updates may be misplaced in time */
#define LEAST_JUMP 0.05
#define MOST_JUMP 0.1
#define SAMPLING_ERROR 2.0 /* over the steps' number: the error in their variation */
#define PRECISION 0.005

bool learning_create(const struct graph *graph, struct clocks offered, struct arena *arena,
                     struct learning *learning, struct error *error)
{
    *learning = (struct learning){.graph = graph, .offered = offered};
    learning->unmetered = NEW(arena, struct rank_step, graph->ranks);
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

bool learning_has_baseline(const struct learning *learning, int restarts)
{
    long steps = step_stats_steps(&learning->baseline);

    return steps >= step_stats_steps_in(&learning->baseline, BASELINE) &&
           (restarts <= 1 || steps >= UNSETTLED_STEPS);
}

bool learning_can_judge_by(const struct step_stats *stats, double slowdown)
{
    double steps = (double)step_stats_steps(stats);
    double error = tally_deviation(&stats->span_s) / sqrt(steps) / step_stats_step_s(stats);

    return step_stats_steps(stats) >= step_stats_steps_in(stats, BASELINE) &&
           (error <= slowdown / 3 || steps >= NOISY_CHECK_STEPS);
}

bool learning_is_unexpected(const struct learning *learning, const struct clock_plan *clock_plan,
                            const struct step *step, double least)
{
    const struct step_stats *baseline = &learning->baseline;

    for (int rank = 0; rank < learning->graph->ranks; rank++) {
        double expected_s = step->order == ORDER_BASELINE ? baseline->ranks[rank].busy_s.mean
                                                          : clock_plan->busy_s[rank];
        if (fabs(step_busy_s(learning->graph, step, rank) / expected_s - 1) >
            step_stats_tolerance(baseline, rank, least))
            return true;
    }
    return false;
}

bool learning_ran_as_found(const struct learning *learning, const struct clock_plan *clock_plan,
                           const struct step *step)
{
    const struct rank_tally *found = learning->baseline.ranks;

    for (int rank = 0; rank < learning->graph->ranks; rank++)
        if (clock_plan->busy_s[rank] > (1 + UNEXPECTED_WORK) * found[rank].busy_s.mean &&
            step->ranks[rank].core_mhz > (1 - UNEXPECTED_WORK / 3) * found[rank].core_mhz.mean)
            return true;
    return false;
}

bool learning_is_steady(const struct learning *learning)
{
    long steps = step_stats_steps(&learning->baseline);
    double chance = steps < NOISY_BASELINE_STEPS ? SAMPLING_ERROR / (double)steps : 0;

    return step_stats_variation(&learning->baseline) <= MOST_VARIATION * (1 + chance);
}

/* A change in working time that is more than noise, even if a few steps have understated that. */
static double least_jump(const struct learning *learning, double least)
{
    double variation = step_stats_steps(&learning->baseline) > 1
                           ? step_stats_variation(&learning->baseline)
                           : learning->variation;

    return variation > 0 ? clamp(JUMP_DEVIATIONS * variation, least, MOST_JUMP) : MOST_JUMP;
}

enum direction { QUICKER = -1, SLOWER = 1 };

static bool differs(const struct learning *learning, const struct step_stats *stats,
                    const struct step *step, enum direction direction, double least)
{
    for (int rank = 0; step_stats_steps(stats) && rank < learning->graph->ranks; rank++) {
        double ratio = step_busy_s(learning->graph, step, rank) / stats->ranks[rank].busy_s.mean;

        if ((int)direction * log(ratio) > step_stats_tolerance(&learning->baseline, rank, least))
            return true;
    }
    return false;
}

static bool jumps(const struct learning *learning, const struct step_stats *stats,
                  const struct step *step, enum direction direction)
{
    return differs(learning, stats, step, direction, least_jump(learning, LEAST_JUMP));
}

bool learning_is_unsettled(const struct learning *learning, const struct step *step)
{
    return jumps(learning, &learning->baseline, step, QUICKER) ||
           jumps(learning, &learning->baseline, step, SLOWER);
}

bool learning_is_quicker(const struct learning *learning, const struct step *step, double least)
{
    return differs(learning, &learning->baseline, step, QUICKER, least_jump(learning, least));
}

static bool accept_stall(struct learning *learning, const struct step *step)
{
    if (learning->stalled_step && labs(step->index - learning->stalled_step) < STEPS_BETWEEN_STALLS)
        return false;
    learning->stalled_step = step->index;
    return true;
}

bool learning_excuses(struct learning *learning, const struct step_stats *recent,
                      const struct step *step)
{
    const struct step_stats *usual = step_stats_steps(recent) ? recent : &learning->baseline;

    return step->order == ORDER_BASELINE && jumps(learning, usual, step, SLOWER) &&
           accept_stall(learning, step);
}

void learning_add_probed(struct learning *learning, struct step_stats *probe,
                         const struct step *step)
{
    if (jumps(learning, probe, step, SLOWER) && accept_stall(learning, step))
        return;
    if (step_stats_steps(probe) == 1 && jumps(learning, probe, step, QUICKER) &&
        accept_stall(learning, step))
        step_stats_clear(probe);
    step_stats_add(probe, step);
}

/* The relative variance within several sets of values, each around its own mean. */
struct spread {
    double squares, freedom;
};

static void spread_add(struct spread *spread, const struct tally *tally)
{
    if (tally->count > 1 && tally->mean > 0) {
        spread->squares += tally->squares / square(tally->mean);
        spread->freedom += (double)tally->count - 1;
    }
}

static double variance_of(struct spread spread)
{
    return spread.freedom > 0 ? spread.squares / spread.freedom : 0;
}

static void set_variance(struct tally *tally, double variance)
{
    tally->squares = variance * square(tally->mean) * ((double)tally->count - 1);
}

/* So few steps can make one rank look quiet by chance, so none counts as quieter than the rest. */
static void pool_noise(struct step_stats *into, const struct step_stats *others, int count)
{
    struct spread all_ranks = {0};

    for (int op = 0; op < into->graph->count; op++) {
        struct spread spread = {0};

        for (int i = -1; i < count; i++)
            spread_add(&spread, &(i < 0 ? into : &others[i])->op_s[op]);
        set_variance(&into->op_s[op], variance_of(spread));
    }
    for (int i = -1; i < count; i++)
        for (int rank = 0; rank < into->graph->ranks; rank++)
            spread_add(&all_ranks, &(i < 0 ? into : &others[i])->ranks[rank].busy_s);
    for (int rank = 0; rank < into->graph->ranks; rank++) {
        struct spread spread = {0};

        for (int i = -1; i < count; i++)
            spread_add(&spread, &(i < 0 ? into : &others[i])->ranks[rank].busy_s);
        set_variance(&into->ranks[rank].busy_s,
                     greater(variance_of(spread), variance_of(all_ranks)));
    }
}

void learning_pool_noise(struct learning *learning)
{
    pool_noise(&learning->baseline, learning->probes, PROBES);
    learning->variation = step_stats_variation(&learning->baseline);
}

void learning_renew_baseline(struct learning *learning, struct step_stats *fresh)
{
    struct step_stats old = learning->baseline;

    pool_noise(fresh, &old, 1);
    learning->baseline = *fresh;
    *fresh = old;
    step_stats_clear(fresh);
}

long learning_metered_steps(const struct learning *learning)
{
    long least = step_stats_steps_in(&learning->baseline, (struct step_stats_length){3, 1.5});
    double for_noise = square(step_stats_variation(&learning->baseline) / PRECISION);

    return lround(greater((double)least, lesser(for_noise, MOST_METERED)));
}

/* Operations that vary independently move their rank's sum a little, and the rest is the rank's. */
static struct jitter jitter_of_work(const struct learning *learning)
{
    double total = square(step_stats_jitter(&learning->baseline));
    double of_sum = square(step_stats_variation(&learning->baseline));
    double ops = graph_longest_rank(learning->graph);
    double of_rank = ops > 1 ? clamp((ops * of_sum - total) / (ops - 1), 0, total) : 0;

    return (struct jitter){.op = sqrt(total - of_rank), .rank = sqrt(of_rank)};
}

/* Over few steps, the means that a plan goes by are off as well, and more so a rank's noise. */
struct jitter learning_jitter(const struct learning *learning, const struct pipeline *pipeline)
{
    struct jitter jitter = jitter_of_work(learning);
    double steps = (double)step_stats_steps(&learning->baseline);

    jitter.op *= 1 + 1 / steps;
    jitter.rank *= 1 + 1 / sqrt(steps);
    jitter.change = pipeline->switch_s > 0 ? switch_deviation_s(pipeline) / pipeline->switch_s : 0;
    return jitter;
}

/*
 * A probe that was slowed by more than its clock was has stalled. One can lie above the baseline if
 * a power limit has fallen since.
 */
static bool is_usable(const struct learning *learning, int probe)
{
    if (!has_energy(&learning->probes[probe]))
        return false;
    for (int rank = 0; rank < learning->graph->ranks; rank++) {
        struct warnings ignored = {0};
        double bound = (double)learning_baseline_mhz(learning, rank) /
                       probed_mhz(learning, probe, rank, &ignored);
        double ratio = learning->probes[probe].ranks[rank].busy_s.mean /
                       learning->baseline.ranks[rank].busy_s.mean;

        if (bound < 1 || ratio / bound - 1 > step_stats_tolerance(&learning->baseline, rank,
                                                                  least_jump(learning, LEAST_JUMP)))
            return false;
    }
    return true;
}

bool learning_has_enough(const struct learning *learning)
{
    int measured = 0;

    for (int probe = 0; probe < PROBES; probe++)
        measured += is_usable(learning, probe);
    return has_energy(&learning->baseline) && measured >= LEAST_PROBES;
}

static void fill_trial(const struct step_stats *stats, int rank, int core_mhz, struct trial *trial)
{
    for (int op = stats->graph->first[rank]; op < stats->graph->first[rank + 1]; op++) {
        trial->core_mhz[op] = core_mhz;
        trial->op_s[op] = greater(stats->op_s[op].mean, SHORTEST_OP_S);
    }
    trial->step_s[rank] = stats->ranks[rank].time_s.mean;
    trial->energy_j[rank] = stats->ranks[rank].energy_j.mean;
    trial->span_s = stats->span_s.mean;
    /* A pipeline's idle power shows only in small differences, so there every reading counts. */
    if (graph_is_loop(stats->graph))
        trial->metering_error =
            METERING_S / ((double)stats->ranks[rank].energy_j.count * trial->step_s[rank]);
    trial->steps = step_stats_steps(stats);
}

bool learning_calibrate(const struct learning *learning, struct arena *arena,
                        struct profile *profile, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = learning->graph;
    struct trial items[1 + PROBES];
    struct jitter jitter = jitter_of_work(learning);
    /* A bend that is only noise costs more time the larger it is, and so needs better evidence. */
    double stiffness = 1 + fmax(step_stats_variation(&learning->baseline), 0) / MOST_VARIATION;
    struct trials trials = {graph, items, .op_noise = stiffness * jitter.op,
                            .rank_noise = stiffness * jitter.rank};
    struct warnings slow_locks = {0};
    struct fit fit;

    for (int probe = -1; probe < PROBES; probe++) {
        const struct step_stats *stats = probe < 0 ? &learning->baseline : &learning->probes[probe];
        if (probe < 0 ? !has_energy(stats) : !is_usable(learning, probe))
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

/* The baseline's mean time for operations like this one. */
static double usual_time_s(const struct learning *learning, struct op kind)
{
    struct tally time_s = {0};

    for (kind.microbatch = 0; kind.microbatch < learning->graph->microbatches; kind.microbatch++) {
        int op = graph_find(learning->graph, kind);
        if (op >= 0)
            tally_merge(&time_s, &learning->baseline.op_s[op]);
    }
    return time_s.mean;
}

const struct profile *learning_size_passes(const struct learning *learning,
                                           const struct profile *profile, struct arena *arena,
                                           struct error *error)
{
    const struct graph *graph = learning->graph;
    double tolerance =
        fmax(TIME_TOLERANCE, UNEQUAL_ERRORS * step_stats_jitter(&learning->baseline) /
                                 sqrt((double)step_stats_steps(&learning->baseline)));
    double usual_s[PASS_COUNT];
    bool unequal = false;

    if (!graph_is_loop(graph))
        return profile;
    struct profile *sized = NEW(arena, struct profile, 1);
    double *scales = NEW(arena, double, graph->count);
    if (arena->failed) {
        error_set(error, false, "out of memory");
        return NULL;
    }
    for (int pass = 0; pass < PASS_COUNT; pass++)
        usual_s[pass] = greater(usual_time_s(learning, (struct op){0, pass, 0}), SHORTEST_OP_S);
    for (int op = 0; op < graph->count; op++) {
        scales[op] =
            greater(learning->baseline.op_s[op].mean, SHORTEST_OP_S) / usual_s[graph->ops[op].pass];
        unequal |= fabs(scales[op] - 1) > tolerance;
    }
    if (!unequal)
        return profile;
    return profile_scale_ops(profile, graph, scales, arena, sized, error) ? sized : NULL;
}

bool learning_describe(const struct learning *learning, const struct profile *profile,
                       struct arena *arena, struct pipeline *pipeline, struct error *error)
{
    const struct graph *graph = learning->graph;
    double *lead_s = NEW(arena, double, graph->ranks);

    if (!lead_s)
        return fail_memory(error);
    for (int rank = 0; rank < graph->ranks; rank++)
        lead_s[rank] = learning->baseline.ranks[rank].lead_s.mean;
    *pipeline = (struct pipeline){graph, learning_size_passes(learning, profile, arena, error),
                                  .cyclic = graph_is_loop(graph), .lead_s = lead_s};
    return pipeline->profile;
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
            double usual_s = curve->count ? usual_time_s(learning, (struct op){stage, pass, 0}) : 0;
            double ratio = usual_s > 0 ? usual_s / curve->points[0].time_s : 1;

            for (int i = 0; i < curve->count; i++) {
                curve->points[i].time_s *= ratio;
                curve->points[i].energy_j *= ratio;
            }
        }
}

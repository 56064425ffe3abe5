#include "policy/kernels/kernel_profiler.h"

#include <math.h>

enum { OPENING_STEPS = 2 }; /* which the host may have launched before it is told to time them */

#define LOWEST_MEMORY 0.45 /* of the top clock; those below are for idling */
#define RISE_AT 0.1        /* of the pass */

static const struct curve *curve_of(const struct kernel_profiler *profiler, int op)
{
    return profile_curve(profiler->profile, profiler->graph->ops[op]);
}

/* The core probes are spaced evenly through the profile's range. */
static struct point point_of(const struct curve *curve, int probe)
{
    int place = probe < CORE_PROBES ? probe : probe == SWITCH_PROBE ? CORE_PROBES - 1 : TOP_PROBE;

    return curve->points[place * (curve->count - 1) / (CORE_PROBES - 1)];
}

int timed_pass_core_mhz(const struct kernel_profiler *profiler, const struct timed_pass *pass,
                        int probe)
{
    return point_of(curve_of(profiler, pass->op), probe).core_mhz;
}

/* The first and last microbatches often launch other kernels than the rest. */
static void choose_passes(struct kernel_profiler *profiler)
{
    const struct graph *graph = profiler->graph;

    for (int i = 0; i < graph->stages * PASS_COUNT; i++)
        profiler->passes[i].op = -1;
    for (int op = 0; op < graph->count; op++) {
        struct timed_pass *pass = &profiler->passes[pass_number(graph->ops[op])];
        pass->repeats++;
        if (pass->op < 0 || graph->ops[op].microbatch == graph->microbatches / 2)
            pass->op = op;
    }
}

static void write_rise(struct kernel_profiler *profiler, int rank, int id)
{
    const struct graph *graph = profiler->graph;
    struct region_schedule *rise = NEW(&profiler->arena, struct region_schedule, 1);
    int longest = graph->first[rank];

    for (int op = longest; op < graph->first[rank + 1]; op++)
        if (curve_of(profiler, op)->points->time_s > curve_of(profiler, longest)->points->time_s)
            longest = op;
    if (!rise)
        return;
    *rise = (struct region_schedule){.id = id, .request_count = 1, .release_s = INFINITY};
    rise->requests->at_s = RISE_AT * point_of(curve_of(profiler, longest), SWITCH_PROBE).time_s;
    profiler->passes[pass_number(graph->ops[longest])].rise = rise;
}

/* Chooses the lowest useful memory clock, or one halfway there; 0 if there are too few. */
static int choose_memory(struct clocks memory, int nth)
{
    int lowest = 0;

    while (lowest + 1 < memory.count && memory.mhz[lowest + 1] >= LOWEST_MEMORY * memory.mhz[0])
        lowest++;
    if (nth >= lowest)
        return 0;
    return memory.mhz[max_int(lowest * (nth + 1) / MEMORY_PROBES, nth + 1)];
}

/* A probe's first step begins at the clocks of the one before, and so does not count. */
static long count_steps(int probe, long metered_steps)
{
    if (probe == SWITCH_PROBE)
        return 2L * SAMPLES;
    if (probe > TOP_PROBE && probe < CORE_PROBES)
        return 1 + SAMPLES;
    if (probe == ACTIVITY_PROBE)
        return 1 + 2 * metered_steps;
    return 1 + (probe == TOP_PROBE ? OPENING_STEPS : 0) +
           (metered_steps > SAMPLES ? metered_steps : SAMPLES);
}

static bool prepare_probe(struct kernel_profiler *profiler, int number,
                          const struct job_model *model, struct error *error)
{
    const struct graph *graph = profiler->graph;
    struct kernel_probe *probe = &profiler->probes[number];
    int *core_mhz = NEW(&profiler->arena, int, graph->count);
    bool of_memory = number >= MEMORY_PROBE && number < REST_PROBE;

    if (!step_stats_create(graph, &profiler->arena, &probe->stats, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        const struct curve *curve = curve_of(profiler, op);
        int mhz = point_of(curve, number).core_mhz;
        core_mhz[op] = mhz == curve->points->core_mhz ? 0 : mhz;
    }
    probe->directive = (struct directive){.id = ++*profiler->last_id, .core_mhz = core_mhz};
    probe->memory_mhz = of_memory ? choose_memory(model->job.memory, number - MEMORY_PROBE) : 0;
    probe->steps = of_memory && !probe->memory_mhz
                       ? 0
                       : count_steps(number, learning_metered_steps(&model->tuning.learning));
    return true;
}

bool kernel_profiler_open(struct kernel_profiler *profiler, const struct job_model *model,
                          struct error *error)
{
    const struct graph *graph = model->job.graph;

    *profiler = (struct kernel_profiler){
        .graph = graph,
        .profile = &model->tuning.profile,
        .top_memory_mhz = model->job.memory.count ? model->job.memory.mhz[0] : 0,
        .last_id = model->job.last_id,
        .activity_switch_s = NAN,
    };
    profiler->passes = NEW(&profiler->arena, struct timed_pass, graph->stages * PASS_COUNT);
    if (!profiler->passes)
        return fail_memory(error);
    choose_passes(profiler);
    for (int rank = 0; rank < graph->ranks; rank++)
        write_rise(profiler, rank, ++*profiler->last_id);
    for (int probe = 0; probe < KERNEL_PROBES; probe++)
        if (!prepare_probe(profiler, probe, model, error))
            return false;
    return true;
}

void kernel_profiler_close(struct kernel_profiler *profiler)
{
    arena_free(&profiler->arena);
    names_free(&profiler->names);
    *profiler = (struct kernel_profiler){0};
}

/* The switch probe raises the clock in every other step, so that each rise starts settled. */
const struct kernel_probe *kernel_profiler_direct(struct kernel_profiler *profiler, long step,
                                                  bool *timed)
{
    if (profiler->probe == KERNEL_PROBES)
        return NULL;

    struct kernel_probe *probe = &profiler->probes[profiler->probe];
    long left = probe->steps - ++profiler->ordered;

    *timed = profiler->probe == SWITCH_PROBE ? left % 2 == 0
                                             : left < SAMPLES && profiler->probe < TIMED_PROBES;
    if (profiler->ordered == 1)
        probe->first_step = step;
    profiler->last_step = step;
    while (profiler->probe < KERNEL_PROBES &&
           profiler->ordered == profiler->probes[profiler->probe].steps) {
        profiler->probe++;
        profiler->ordered = 0;
    }
    return probe;
}

int kernel_profiler_find_probe(const struct kernel_profiler *profiler, int order)
{
    int probe = order - profiler->probes[0].directive.id;

    return profiler->graph && probe >= 0 && probe < KERNEL_PROBES ? probe : -1;
}

void kernel_profiler_take_step(struct kernel_profiler *profiler, const struct step *step)
{
    int probe = kernel_profiler_find_probe(profiler, step->order);

    if (probe >= 0 && step->index > profiler->probes[probe].first_step)
        step_stats_add(&profiler->probes[probe].stats, step);
}

static bool is_alike(const struct timed_pass *pass, const struct timing *timing)
{
    for (int i = 0; i < pass->count && pass->count == timing->count; i++)
        if (pass->launches[i].identity != timing->launches[i].identity)
            return false;
    return pass->count == timing->count;
}

static bool adopt_sequence(struct kernel_profiler *profiler, struct timed_pass *pass,
                           const struct timing *timing)
{
    pass->count = pass->samples[TOP_PROBE] = 0;
    pass->launches = CLONE(&profiler->arena, timing->launches, timing->count);
    pass->sample_s = arena_alloc(&profiler->arena, timing->count, sizeof *pass->sample_s);
    if (profiler->arena.failed)
        return false;
    for (int i = 0; i < timing->count; i++) {
        int name = names_add(&profiler->names, timing->launches[i].name);
        if (name < 0)
            return false;
        pass->launches[i].name = profiler->names.items[name];
    }
    pass->count = timing->count;
    return true;
}

/* The first probe decides a pass's sequence of kernels. Samples of any other are ignored. */
bool kernel_profiler_take_timing(struct kernel_profiler *profiler, const struct timing *timing,
                                 struct error *error)
{
    int probe = kernel_profiler_find_probe(profiler, timing->order);

    if (probe < 0 || probe >= TIMED_PROBES || timing->op.stage >= profiler->graph->stages)
        return true;
    struct timed_pass *pass = &profiler->passes[pass_number(timing->op)];
    if (pass->op < 0 || pass->samples[probe] == SAMPLES)
        return true;
    if (probe == TOP_PROBE && pass->samples[probe] < 2 && !is_alike(pass, timing) &&
        !adopt_sequence(profiler, pass, timing))
        return fail_memory(error);
    if (!is_alike(pass, timing))
        return true;
    for (int i = 0; i < pass->count; i++)
        pass->sample_s[i][probe][pass->samples[probe]] = timing->launches[i].time_s;
    pass->samples[probe]++;
    return true;
}

static struct cost mean_cost(const struct kernel_profiler *profiler, int rank, int probe)
{
    const struct rank_tally *steps = &profiler->probes[probe].stats.ranks[rank];

    return (struct cost){tally_mean(&steps->time_s), tally_mean(&steps->energy_j)};
}

struct cost kernel_profiler_excess(const struct kernel_profiler *profiler, int rank, int probe,
                                   int before, int after)
{
    struct cost cost = mean_cost(profiler, rank, probe);
    struct cost both =
        cost_add(mean_cost(profiler, rank, before), mean_cost(profiler, rank, after));

    return (struct cost){cost.time_s - both.time_s / 2, cost.energy_j - both.energy_j / 2};
}

double timed_pass_time_s(const struct timed_pass *pass, int probe, int launch)
{
    double sample_s[SAMPLES];

    memcpy(sample_s, pass->sample_s[launch][probe], sizeof sample_s);
    return sort_for_median(sample_s, pass->samples[probe]);
}

void timed_pass_signature(const struct timed_pass *pass, struct signature *signature)
{
    uint32_t fingerprint = 0;

    signature->launches = pass->count;
    for (int i = 0; i < pass->count; i++) {
        int check = signature_check_at(signature, i + 1);

        fingerprint = fingerprint_add(fingerprint, pass->launches[i].identity);
        if (check >= 0)
            signature->checks[check] = fingerprint;
    }
}

/*
 * In the switch probe a pass starts at the lowest clock, and asks for the top one at a known time.
 * Each launch's time at both clocks is known from the other probes, so the time at which the change
 * acted is the one that best explains the launches' times.
 */

#define SHORTEST_DELAY_S 5e-5
#define RESOLUTION 1.04
#define LEAST_SLOWING 0.03    /* of the pass, at the lowest clock */
#define MOST_UNEXPLAINED 0.25 /* of the worst explanation's error */

struct launch_times {
    double seen_s, slow_s, fast_s;
};

static double error_of(const struct launch_times *launches, int count, double acts_s)
{
    double error = 0, start_s = 0;

    for (const struct launch_times *launch = launches; launch < launches + count; launch++) {
        double slow = clamp((acts_s - start_s) / launch->slow_s, 0, 1);

        error += square(slow * launch->slow_s + (1 - slow) * launch->fast_s - launch->seen_s);
        start_s += launch->seen_s;
    }
    return error;
}

static double fit_delay(const struct launch_times *launches, int count, double asked_s,
                        double pass_s)
{
    double never = error_of(launches, count, INFINITY), delay_s = SHORTEST_DELAY_S;
    double least = MOST_UNEXPLAINED * never, best_s = NAN;

    while (asked_s + delay_s < pass_s) {
        double error = error_of(launches, count, asked_s + delay_s);

        if (error < least) {
            least = error;
            best_s = delay_s;
        }
        delay_s *= RESOLUTION;
    }
    return best_s;
}

static double find_delay(const struct timed_pass *pass)
{
    SCRATCH(scratch);
    struct launch_times *launches = NEW(&scratch, struct launch_times, pass->count), sum = {0};

    if (!launches || !pass->samples[TOP_PROBE] || !pass->samples[CORE_PROBES - 1] ||
        !pass->samples[SWITCH_PROBE])
        return NAN;
    for (int i = 0; i < pass->count; i++) {
        launches[i] = (struct launch_times){timed_pass_time_s(pass, SWITCH_PROBE, i),
                                            timed_pass_time_s(pass, CORE_PROBES - 1, i),
                                            timed_pass_time_s(pass, TOP_PROBE, i)};
        sum.seen_s += launches[i].seen_s;
        sum.slow_s += launches[i].slow_s;
        sum.fast_s += launches[i].fast_s;
    }
    /* A change that comes too late for its pass leaves only noise to explain. */
    if (sum.slow_s - sum.seen_s < LEAST_SLOWING * sum.fast_s)
        return NAN;
    return fit_delay(launches, pass->count, pass->rise->requests->at_s, sum.seen_s);
}

double kernel_profiler_switch_s(const struct kernel_profiler *profiler)
{
    struct window delays_s = {0};

    for (int i = 0; i < profiler->graph->stages * PASS_COUNT; i++) {
        double delay_s = profiler->passes[i].rise ? find_delay(&profiler->passes[i]) : NAN;
        if (!isnan(delay_s))
            window_add(&delays_s, delay_s);
    }
    return window_median(&delays_s, WINDOW_SIZE);
}

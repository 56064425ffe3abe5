#include "policy/kernels/kernel_profiler.h"

#include <math.h>

enum { OPENING_STEPS = 2 }; /* which the host may have launched before it hears of timing */

#define LOWEST_MEMORY 0.45 /* of the top clock; those below are for idling */
#define RISE_AT 0.1        /* of the pass */

static const struct curve *curve_of(const struct kernel_profiler *kernel_profiler, int op)
{
    return profile_curve(kernel_profiler->profile, kernel_profiler->graph->ops[op]);
}

/* Evenly through the profile's range. */
static struct point point_of(const struct curve *curve, int leg)
{
    int place = leg < CORE_LEGS ? leg : leg == SWITCH_LEG ? CORE_LEGS - 1 : TOP_LEG;

    return curve->points[place * (curve->count - 1) / (CORE_LEGS - 1)];
}

int part_core_mhz(const struct kernel_profiler *kernel_profiler, const struct part *part, int leg)
{
    return point_of(curve_of(kernel_profiler, part->op), leg).core_mhz;
}

/* The first and last microbatches often launch other kernels than the rest. */
static void choose_parts(struct kernel_profiler *kernel_profiler)
{
    const struct graph *graph = kernel_profiler->graph;

    for (int i = 0; i < graph->stages * PASS_COUNT; i++)
        kernel_profiler->parts[i].op = -1;
    for (int op = 0; op < graph->count; op++) {
        struct part *part = &kernel_profiler->parts[part_number(graph->ops[op])];
        part->repeats++;
        if (part->op < 0 || graph->ops[op].microbatch == graph->microbatches / 2)
            part->op = op;
    }
}

static void write_rise(struct kernel_profiler *kernel_profiler, int rank, int id)
{
    const struct graph *graph = kernel_profiler->graph;
    struct region_schedule *rise = NEW(&kernel_profiler->arena, struct region_schedule, 1);
    int longest = graph->first[rank];

    for (int op = longest; op < graph->first[rank + 1]; op++)
        if (curve_of(kernel_profiler, op)->points->time_s >
            curve_of(kernel_profiler, longest)->points->time_s)
            longest = op;
    if (!rise)
        return;
    *rise = (struct region_schedule){.id = id, .cue_count = 1, .release_s = INFINITY};
    rise->cues->at_s = RISE_AT * point_of(curve_of(kernel_profiler, longest), SWITCH_LEG).time_s;
    kernel_profiler->parts[part_number(graph->ops[longest])].rise = rise;
}

/* The lowest that is of use, and one halfway there. 0 if there are too few. */
static int choose_memory(struct clocks memory, int nth)
{
    int lowest = 0;

    while (lowest + 1 < memory.count && memory.mhz[lowest + 1] >= LOWEST_MEMORY * memory.mhz[0])
        lowest++;
    if (nth >= lowest)
        return 0;
    return memory.mhz[max_int(lowest * (nth + 1) / MEMORY_LEGS, nth + 1)];
}

/* A leg's first step begins at the clocks of the one before, and so does not count. */
static long count_steps(int leg, long metered_steps)
{
    if (leg == SWITCH_LEG)
        return 2L * TAKES;
    if (leg > TOP_LEG && leg < CORE_LEGS)
        return 1 + TAKES;
    if (leg == CONTRAST_LEG)
        return 1 + 2 * metered_steps;
    return 1 + (leg == TOP_LEG ? OPENING_STEPS : 0) +
           (metered_steps > TAKES ? metered_steps : TAKES);
}

static bool lay_leg(struct kernel_profiler *kernel_profiler, int number,
                    struct kernel_profiler_terms terms, struct error *error)
{
    const struct graph *graph = kernel_profiler->graph;
    struct kernel_profiler_leg *leg = &kernel_profiler->legs[number];
    int *core_mhz = NEW(&kernel_profiler->arena, int, graph->count);
    bool of_memory = number >= MEMORY_LEG && number < REST_LEG;

    if (!step_stats_create(graph, &kernel_profiler->arena, &leg->step_stats, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        const struct curve *curve = curve_of(kernel_profiler, op);
        int mhz = point_of(curve, number).core_mhz;
        core_mhz[op] = mhz == curve->points->core_mhz ? 0 : mhz;
    }
    leg->directive = (struct directive){++*terms.last_id, core_mhz, NULL};
    leg->memory_mhz = of_memory ? choose_memory(terms.memory, number - MEMORY_LEG) : 0;
    leg->steps = of_memory && !leg->memory_mhz ? 0 : count_steps(number, terms.metered_steps);
    return true;
}

bool kernel_profiler_open(struct kernel_profiler *kernel_profiler, const struct graph *graph,
                          const struct profile *profile, struct kernel_profiler_terms terms,
                          struct error *error)
{
    *kernel_profiler = (struct kernel_profiler){
        .graph = graph,
        .profile = profile,
        .top_memory_mhz = terms.memory.count ? terms.memory.mhz[0] : 0,
    };
    kernel_profiler->parts = NEW(&kernel_profiler->arena, struct part, graph->stages * PASS_COUNT);
    if (!kernel_profiler->parts)
        return fail_memory(error);
    choose_parts(kernel_profiler);
    for (int rank = 0; rank < graph->ranks; rank++)
        write_rise(kernel_profiler, rank, ++*terms.last_id);
    for (int leg = 0; leg < LEGS; leg++)
        if (!lay_leg(kernel_profiler, leg, terms, error))
            return false;
    return true;
}

void kernel_profiler_close(struct kernel_profiler *kernel_profiler)
{
    arena_free(&kernel_profiler->arena);
    names_free(&kernel_profiler->names);
    *kernel_profiler = (struct kernel_profiler){0};
}

/* The switch leg rises in every other step, so that each rise starts from a settled clock. */
const struct kernel_profiler_leg *kernel_profiler_direct(struct kernel_profiler *kernel_profiler,
                                                         long step, bool *timed)
{
    if (kernel_profiler->leg == LEGS)
        return NULL;

    struct kernel_profiler_leg *leg = &kernel_profiler->legs[kernel_profiler->leg];
    long left = leg->steps - ++kernel_profiler->ordered;

    *timed = kernel_profiler->leg == SWITCH_LEG ? left % 2 == 0
                                                : left < TAKES && kernel_profiler->leg < TIMED_LEGS;
    if (kernel_profiler->ordered == 1)
        leg->first_step = step;
    kernel_profiler->last_step = step;
    while (kernel_profiler->leg < LEGS &&
           kernel_profiler->ordered == kernel_profiler->legs[kernel_profiler->leg].steps) {
        kernel_profiler->leg++;
        kernel_profiler->ordered = 0;
    }
    return leg;
}

int kernel_profiler_find_leg(const struct kernel_profiler *kernel_profiler, int order)
{
    int leg = order - kernel_profiler->legs[0].directive.id;

    return kernel_profiler->graph && leg >= 0 && leg < LEGS ? leg : -1;
}

void kernel_profiler_take_step(struct kernel_profiler *kernel_profiler, const struct step *step)
{
    int leg = kernel_profiler_find_leg(kernel_profiler, step->order);

    if (leg >= 0 && step->index > kernel_profiler->legs[leg].first_step)
        step_stats_add(&kernel_profiler->legs[leg].step_stats, step);
}

static bool is_alike(const struct part *part, const struct timing *timing)
{
    for (int i = 0; i < part->count && part->count == timing->count; i++)
        if (part->launches[i].identity != timing->launches[i].identity)
            return false;
    return part->count == timing->count;
}

static bool adopt_sequence(struct kernel_profiler *kernel_profiler, struct part *part,
                           const struct timing *timing)
{
    part->count = part->takes[TOP_LEG] = 0;
    part->launches = CLONE(&kernel_profiler->arena, timing->launches, timing->count);
    part->take_s = arena_alloc(&kernel_profiler->arena, timing->count, sizeof *part->take_s);
    if (kernel_profiler->arena.failed)
        return false;
    for (int i = 0; i < timing->count; i++) {
        int name = names_add(&kernel_profiler->names, timing->launches[i].name);
        if (name < 0)
            return false;
        part->launches[i].name = kernel_profiler->names.items[name];
    }
    part->count = timing->count;
    return true;
}

/* The first leg settles what a part's sequence is, and takes of any other are passed over. */
bool kernel_profiler_take_timing(struct kernel_profiler *kernel_profiler,
                                 const struct timing *timing, struct error *error)
{
    int leg = kernel_profiler_find_leg(kernel_profiler, timing->order);

    if (leg < 0 || leg >= TIMED_LEGS || timing->op.stage >= kernel_profiler->graph->stages)
        return true;
    struct part *part = &kernel_profiler->parts[part_number(timing->op)];
    if (part->op < 0 || part->takes[leg] == TAKES)
        return true;
    if (leg == TOP_LEG && part->takes[leg] < 2 && !is_alike(part, timing) &&
        !adopt_sequence(kernel_profiler, part, timing))
        return fail_memory(error);
    if (!is_alike(part, timing))
        return true;
    for (int i = 0; i < part->count; i++)
        part->take_s[i][leg][part->takes[leg]] = timing->launches[i].time_s;
    part->takes[leg]++;
    return true;
}

static struct cost mean_cost(const struct kernel_profiler *kernel_profiler, int rank, int leg)
{
    const struct rank_tally *steps = &kernel_profiler->legs[leg].step_stats.ranks[rank];

    return (struct cost){tally_mean(&steps->time_s), tally_mean(&steps->energy_j)};
}

struct cost kernel_profiler_excess(const struct kernel_profiler *kernel_profiler, int rank, int leg,
                                   int before, int after)
{
    struct cost cost = mean_cost(kernel_profiler, rank, leg);
    struct cost both =
        cost_add(mean_cost(kernel_profiler, rank, before), mean_cost(kernel_profiler, rank, after));

    return (struct cost){cost.time_s - both.time_s / 2, cost.energy_j - both.energy_j / 2};
}

double part_time_s(const struct part *part, int leg, int launch)
{
    double take_s[TAKES];

    memcpy(take_s, part->take_s[launch][leg], sizeof take_s);
    return sort_for_median(take_s, part->takes[leg]);
}

void part_sign(const struct part *part, struct signature *signature)
{
    uint32_t fingerprint = 0;

    signature->launches = part->count;
    for (int i = 0; i < part->count; i++) {
        int check = signature_check_at(signature, i + 1);

        fingerprint = fingerprint_add(fingerprint, part->launches[i].identity);
        if (check >= 0)
            signature->checks[check] = fingerprint;
    }
}

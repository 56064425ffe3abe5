#include "kernels/audition.h"

#include <math.h>

enum { OPENING_STEPS = 2 }; /* which the host may have launched before it hears of timing */

#define LOWEST_MEMORY 0.45 /* of the top clock; those below are for idling */
#define RISE_AT 0.1        /* of the pass */

static const struct curve *curve_of(const struct audition *audition, int op)
{
    return profile_curve(audition->profile, audition->graph->ops[op]);
}

/* Evenly through the profile's range. */
static struct point point_of(const struct curve *curve, int leg)
{
    int place = leg < CORE_LEGS ? leg : leg == SWITCH_LEG ? CORE_LEGS - 1 : TOP_LEG;

    return curve->points[place * (curve->count - 1) / (CORE_LEGS - 1)];
}

int part_core_mhz(const struct audition *audition, const struct part *part, int leg)
{
    return point_of(curve_of(audition, part->op), leg).core_mhz;
}

/* The first and last microbatches often launch other kernels than the rest. */
static void choose_parts(struct audition *audition)
{
    const struct graph *graph = audition->graph;

    for (int i = 0; i < graph->stages * PASS_COUNT; i++)
        audition->parts[i].op = -1;
    for (int op = 0; op < graph->count; op++) {
        struct part *part = &audition->parts[part_number(graph->ops[op])];
        part->repeats++;
        if (part->op < 0 || graph->ops[op].microbatch == graph->microbatches / 2)
            part->op = op;
    }
}

static void write_rise(struct audition *audition, int rank, int id)
{
    const struct graph *graph = audition->graph;
    struct score *rise = NEW(&audition->arena, struct score, 1);
    int longest = graph->first[rank];

    for (int op = longest; op < graph->first[rank + 1]; op++)
        if (curve_of(audition, op)->points->time_s > curve_of(audition, longest)->points->time_s)
            longest = op;
    if (!rise)
        return;
    *rise = (struct score){.id = id, .cue_count = 1, .release_s = INFINITY};
    rise->cues->at_s = RISE_AT * point_of(curve_of(audition, longest), SWITCH_LEG).time_s;
    audition->parts[part_number(graph->ops[longest])].rise = rise;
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

static bool lay_leg(struct audition *audition, int number, struct audition_terms terms,
                    struct error *error)
{
    const struct graph *graph = audition->graph;
    struct audition_leg *leg = &audition->legs[number];
    int *core_mhz = NEW(&audition->arena, int, graph->count);
    bool of_memory = number >= MEMORY_LEG && number < REST_LEG;

    if (!bout_create(graph, &audition->arena, &leg->bout, error))
        return false;
    for (int op = 0; op < graph->count; op++) {
        const struct curve *curve = curve_of(audition, op);
        int mhz = point_of(curve, number).core_mhz;
        core_mhz[op] = mhz == curve->points->core_mhz ? 0 : mhz;
    }
    leg->directive = (struct directive){++*terms.last_id, core_mhz, NULL};
    leg->memory_mhz = of_memory ? choose_memory(terms.memory, number - MEMORY_LEG) : 0;
    leg->steps = of_memory && !leg->memory_mhz ? 0 : count_steps(number, terms.metered_steps);
    return true;
}

bool audition_open(struct audition *audition, const struct graph *graph,
                   const struct profile *profile, struct audition_terms terms, struct error *error)
{
    *audition = (struct audition){
        .graph = graph,
        .profile = profile,
        .top_memory_mhz = terms.memory.count ? terms.memory.mhz[0] : 0,
    };
    audition->parts = NEW(&audition->arena, struct part, graph->stages * PASS_COUNT);
    if (!audition->parts)
        return fail_memory(error);
    choose_parts(audition);
    for (int rank = 0; rank < graph->ranks; rank++)
        write_rise(audition, rank, ++*terms.last_id);
    for (int leg = 0; leg < LEGS; leg++)
        if (!lay_leg(audition, leg, terms, error))
            return false;
    return true;
}

void audition_close(struct audition *audition)
{
    arena_free(&audition->arena);
    names_free(&audition->names);
    *audition = (struct audition){0};
}

/* The switch leg rises in every other step, so that each rise starts from a settled clock. */
const struct audition_leg *audition_direct(struct audition *audition, long step, bool *timed)
{
    if (audition->leg == LEGS)
        return NULL;

    struct audition_leg *leg = &audition->legs[audition->leg];
    long left = leg->steps - ++audition->ordered;

    *timed =
        audition->leg == SWITCH_LEG ? left % 2 == 0 : left < TAKES && audition->leg < TIMED_LEGS;
    if (audition->ordered == 1)
        leg->first_step = step;
    audition->last_step = step;
    while (audition->leg < LEGS && audition->ordered == audition->legs[audition->leg].steps) {
        audition->leg++;
        audition->ordered = 0;
    }
    return leg;
}

int audition_find_leg(const struct audition *audition, int order)
{
    int leg = order - audition->legs[0].directive.id;

    return audition->graph && leg >= 0 && leg < LEGS ? leg : -1;
}

void audition_take_step(struct audition *audition, const struct step *step)
{
    int leg = audition_find_leg(audition, step->order);

    if (leg >= 0 && step->index > audition->legs[leg].first_step)
        bout_add(&audition->legs[leg].bout, step);
}

static bool is_alike(const struct part *part, const struct timing *timing)
{
    for (int i = 0; i < part->count && part->count == timing->count; i++)
        if (part->launches[i].identity != timing->launches[i].identity)
            return false;
    return part->count == timing->count;
}

static bool adopt_sequence(struct audition *audition, struct part *part,
                           const struct timing *timing)
{
    part->count = part->takes[TOP_LEG] = 0;
    part->launches = CLONE(&audition->arena, timing->launches, timing->count);
    part->take_s = arena_alloc(&audition->arena, timing->count, sizeof *part->take_s);
    if (audition->arena.failed)
        return false;
    for (int i = 0; i < timing->count; i++) {
        int name = names_add(&audition->names, timing->launches[i].name);
        if (name < 0)
            return false;
        part->launches[i].name = audition->names.items[name];
    }
    part->count = timing->count;
    return true;
}

/* The first leg settles what a part's sequence is, and takes of any other are passed over. */
bool audition_take_timing(struct audition *audition, const struct timing *timing,
                          struct error *error)
{
    int leg = audition_find_leg(audition, timing->order);

    if (leg < 0 || leg >= TIMED_LEGS || timing->op.stage >= audition->graph->stages)
        return true;
    struct part *part = &audition->parts[part_number(timing->op)];
    if (part->op < 0 || part->takes[leg] == TAKES)
        return true;
    if (leg == TOP_LEG && part->takes[leg] < 2 && !is_alike(part, timing) &&
        !adopt_sequence(audition, part, timing))
        return fail_memory(error);
    if (!is_alike(part, timing))
        return true;
    for (int i = 0; i < part->count; i++)
        part->take_s[i][leg][part->takes[leg]] = timing->launches[i].time_s;
    part->takes[leg]++;
    return true;
}

static struct cost mean_cost(const struct audition *audition, int rank, int leg)
{
    const struct rank_tally *steps = &audition->legs[leg].bout.ranks[rank];

    return (struct cost){tally_mean(&steps->time_s), tally_mean(&steps->energy_j)};
}

struct cost audition_excess(const struct audition *audition, int rank, int leg, int before,
                            int after)
{
    struct cost cost = mean_cost(audition, rank, leg);
    struct cost both =
        cost_add(mean_cost(audition, rank, before), mean_cost(audition, rank, after));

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

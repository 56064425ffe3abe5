#include "policy/energy/step.h"

#include <math.h>
#include <string.h>

struct step_parts step_parts_create(const struct graph *graph, struct arena *arena)
{
    return (struct step_parts){NEW(arena, double, graph->count), NEW(arena, double, graph->count),
                               graph_is_loop(graph) ? NEW(arena, struct op_load, graph->count)
                                                    : NULL,
                               NEW(arena, struct rank_step, graph->ranks)};
}

struct step step_clone(const struct graph *graph, const struct step *step, struct arena *arena)
{
    struct step copy = *step;

    copy.op_s = CLONE(arena, step->op_s, graph->count);
    copy.start_s = CLONE(arena, step->start_s, graph->count);
    copy.loads = step->loads ? CLONE(arena, step->loads, graph->count) : NULL;
    copy.ranks = CLONE(arena, step->ranks, graph->ranks);
    return copy;
}

enum { USUAL_GAPS = 9 };

#define LONGEST_GAP 2 /* times the usual one, which is more than the lowest probe makes of it */

void steps_close_gaps(const struct graph *graph, const struct step_parts *parts, int replicas,
                      struct window *gaps_s)
{
    for (int op = 1; op < graph->count; op++) {
        double gap_s = NAN;

        for (const struct step_parts *each = parts; each < parts + replicas; each++)
            gap_s = fmin(gap_s, each->start_s[op] - each->start_s[op - 1] - each->op_s[op - 1]);
        window_add(&gaps_s[op], fmax(gap_s, 0));
        gap_s = lesser(fmax(gap_s, 0), LONGEST_GAP * window_median(&gaps_s[op], USUAL_GAPS));
        for (const struct step_parts *each = parts; each < parts + replicas; each++) {
            each->start_s[op] -= gap_s;
            each->op_s[op] += gap_s;
        }
    }
}

#define ALIKE 0.01 /* sizes that differ by less */

bool values_differ(double value, double other, double share)
{
    return value > 0 && other > 0 && fabs(value / other - 1) > share;
}

bool steps_have_sizes(const struct graph *graph, const struct step *steps, int replicas)
{
    for (int i = 0; i < replicas; i++)
        for (int op = 0; op <= graph_last_pass(graph); op++)
            if (!(steps[i].loads[op].size.tokens > 0))
                return false;
    return true;
}

bool steps_differ_in_size(const struct graph *graph, const struct step *steps, int replicas,
                          double tokens)
{
    bool differs = values_differ(steps->loads->size.tokens, tokens, ALIKE);

    for (int op = 0; op < graph->count; op++)
        for (int i = 1; i < replicas; i++)
            differs |=
                values_differ(steps[i].loads[op].size.tokens, steps->loads[op].size.tokens, ALIKE);
    return differs;
}

double step_busy_s(const struct graph *graph, const struct step *step, int rank)
{
    double busy_s = 0;

    for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++)
        busy_s += step->op_s[op];
    return busy_s;
}

double replicas_energy_j(const struct step *steps, int replicas)
{
    double energy_j = 0;

    for (int i = 0; i < replicas; i++)
        energy_j += steps[i].energy_j;
    return energy_j;
}

bool step_stats_create(const struct graph *graph, struct arena *arena, struct step_stats *stats,
                       struct error *error)
{
    *stats = (struct step_stats){
        .graph = graph,
        .op_s = NEW(arena, struct tally, graph->count),
        .ranks = NEW(arena, struct rank_tally, graph->ranks),
    };
    return !arena->failed || fail_memory(error);
}

void step_stats_clear(struct step_stats *stats)
{
    memset(stats->op_s, 0, (size_t)stats->graph->count * sizeof *stats->op_s);
    memset(stats->ranks, 0, (size_t)stats->graph->ranks * sizeof *stats->ranks);
    stats->span_s = (struct tally){0};
    stats->least_variation = 0;
}

void step_stats_add(struct step_stats *stats, const struct step *step)
{
    for (int op = 0; op < stats->graph->count; op++)
        tally_add(&stats->op_s[op], step->op_s[op]);
    for (int rank = 0; rank < stats->graph->ranks; rank++) {
        struct rank_tally *tally = &stats->ranks[rank];
        tally_add(&tally->time_s, step->ranks[rank].time_s);
        tally_add(&tally->energy_j, step->ranks[rank].energy_j);
        tally_add(&tally->core_mhz, step->ranks[rank].core_mhz);
        tally_add(&tally->busy_s, step_busy_s(stats->graph, step, rank));
        tally_add(&tally->lead_s, fmin(step->start_s[stats->graph->first[rank]], LONGEST_SWITCH_S));
    }
    tally_add(&stats->span_s, step->span_s);
    stats->least_variation = step->scaling.variation;
}

long step_stats_steps_in(const struct step_stats *stats, struct step_stats_length length)
{
    return lround(clamp(ceil(length.seconds / step_stats_step_s(stats)), length.steps, 1000));
}

double step_stats_jitter(const struct step_stats *stats)
{
    double variance = 0, scale = 0;

    for (int op = 0; step_stats_steps(stats) > 1 && op < stats->graph->count; op++) {
        variance += square(tally_deviation(&stats->op_s[op]));
        scale += square(stats->op_s[op].mean);
    }
    return scale > 0 ? sqrt(variance / scale) : 0;
}

static double rank_variation(const struct step_stats *stats, int rank)
{
    const struct tally *busy_s = &stats->ranks[rank].busy_s;

    return tally_deviation(busy_s) / busy_s->mean;
}

double step_stats_variation(const struct step_stats *stats)
{
    double most = stats->least_variation;

    for (int rank = 0; rank < stats->graph->ranks; rank++)
        most = fmax(most, rank_variation(stats, rank));
    return most;
}

double step_stats_tolerance(const struct step_stats *stats, int rank, double least)
{
    return fmax(least, 4 * rank_variation(stats, rank));
}

bool step_stats_is_quicker(const struct step_stats *stats, const struct step_stats *other,
                           const struct step_stats *usual, double least)
{
    for (int rank = 0; rank < stats->graph->ranks; rank++)
        if (other->ranks[rank].busy_s.mean / stats->ranks[rank].busy_s.mean - 1 >
            step_stats_tolerance(usual, rank, least))
            return true;
    return false;
}

enum { WARM_UP_STEPS = 2, USUAL_STEPS = 9 };

#define INTERRUPTED 0.1 /* of a step, spent on something that steps do not usually hold */

/*
 * The passes' own times are taken out first, so a slow plan never looks like an interruption. But a
 * loop's first pass opens as the step before ends, and holds whatever comes between. It is judged
 * by the least that it could have taken on the GPU as found.
 */
static bool is_regular(struct outlier_filter *filter, const struct graph *graph,
                       const struct step *step, double clock_share, double *scratch_s)
{
    if (filter->seen++ < WARM_UP_STEPS || !step->op_s || !(step->ranks[0].time_s > 0))
        return false;

    double time_s = step->ranks[0].time_s, opening_s = graph_is_loop(graph) ? step->op_s[0] : 0;
    double unexplained_s = time_s - graph_run(graph, step->op_s, 0, scratch_s);
    window_add(&filter->unexplained_s, unexplained_s + opening_s);
    return unexplained_s + opening_s * clock_share <=
           window_median(&filter->unexplained_s, USUAL_STEPS) + INTERRUPTED * time_s;
}

/*
 * Ranks come out of an interruption at different times, so the step after one is left out as well.
 * That is not done twice running, or a job interrupted every other step would teach nothing.
 */
bool outlier_filter_passes(struct outlier_filter *filter, const struct graph *graph,
                           const struct step *step, double clock_share, double *scratch_s)
{
    bool regular = is_regular(filter, graph, step, clock_share, scratch_s),
         passes = regular && !filter->disturbed;

    filter->disturbed = !regular && (filter->last_passed || filter->disturbed);
    filter->last_passed = passes;
    return passes;
}

#include "policy/energy/outlier_filter.h"

enum { WARM_UP_STEPS = 2, USUAL_STEPS = 9 };

#define INTERRUPTED 0.1 /* of a step, spent on something that steps do not usually hold */

/*
 * The passes' own times are taken out first, so a slow plan never looks like an interruption. But a
 * loop's first pass opens as the step before ends, and holds whatever comes between. It is judged
 * by the least that it could have taken on the GPU as found.
 */
static bool is_regular(struct outlier_filter *outlier_filter, const struct graph *graph,
                       const struct step *step, double clock_share, double *scratch_s)
{
    if (outlier_filter->seen++ < WARM_UP_STEPS || !step->op_s || !(step->ranks[0].time_s > 0))
        return false;

    double time_s = step->ranks[0].time_s, opening_s = graph_is_loop(graph) ? step->op_s[0] : 0;
    double unexplained_s = time_s - graph_run(graph, step->op_s, 0, scratch_s);
    window_add(&outlier_filter->unexplained_s, unexplained_s + opening_s);
    return unexplained_s + opening_s * clock_share <=
           window_median(&outlier_filter->unexplained_s, USUAL_STEPS) + INTERRUPTED * time_s;
}

/*
 * Ranks come out of an interruption at different times, so the step after one is left out as well.
 * That is not done twice running, or a job interrupted every other step would teach nothing.
 */
bool outlier_filter_passes(struct outlier_filter *outlier_filter, const struct graph *graph,
                           const struct step *step, double clock_share, double *scratch_s)
{
    bool regular = is_regular(outlier_filter, graph, step, clock_share, scratch_s),
         passes = regular && !outlier_filter->disturbed;

    outlier_filter->disturbed =
        !regular && (outlier_filter->last_passed || outlier_filter->disturbed);
    outlier_filter->last_passed = passes;
    return passes;
}

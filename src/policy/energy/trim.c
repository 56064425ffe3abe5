#include "policy/energy/trim.h"

enum { LEAST_MEASURED = 3 };

#define BOLDNESS 0.012 /* beyond what is allowed: room for one more clock step */
#define MOST_SHARE 0.7 /* the guard watches the other steps */

bool trim_lay(struct trim *trim, const struct pipeline *pipeline, const struct plan *plan,
              double allowed, int *last_order, struct arena *arena, struct error *error)
{
    struct goal goal = {.deadline_s = plan->baseline.time_s * (1 + allowed + BOLDNESS)};
    struct clock_plan clock_plan;
    struct plan bolder;

    *trim = (struct trim){0};
    if (!plan_pipeline(pipeline, goal, arena, &bolder, error) ||
        !clock_plan_lay(pipeline, bolder.core_mhz, arena, &clock_plan, error))
        return false;
    if (clock_plan.cost.energy_j < plan->cost.energy_j &&
        clock_plan.cost.time_s > plan->cost.time_s) {
        trim->clock_plan = clock_plan;
        trim->clock_plan.directive.id = ++*last_order;
        trim->predicted_extra =
            (clock_plan.cost.time_s - plan->cost.time_s) / plan->baseline.time_s;
    }
    return true;
}

bool trim_is_due(struct trim *trim, double unused)
{
    double extra = trim->predicted_extra;

    if (!trim->clock_plan.directive.id)
        return false;
    if (trim->extra.count >= LEAST_MEASURED)
        extra = greater(trim->extra.mean, extra / 2);
    trim->credit += clamp(unused / extra, 0, MOST_SHARE);
    if (trim->credit < 1)
        return false;
    trim->credit--;
    return true;
}

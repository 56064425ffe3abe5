#include "policy/energy/capping.h"

#include "plan/planner.h"

static double power_of(struct point point)
{
    return point.energy_j / point.time_s;
}

struct power_range capping_range(const struct profile *profile)
{
    struct power_range range = {0};

    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            const struct curve *curve = &profile->curves[stage][pass];
            if (curve->count == 0)
                continue;
            range.lowest_w = greater(range.lowest_w, power_of(curve->points[curve->count - 1]));
            range.top_w = greater(range.top_w, power_of(curve->points[0]));
        }
    return range;
}

bool capping_trim(const struct profile *profile, double limit_w, struct arena *arena,
                  struct profile *capped, struct error *error)
{
    if (!profile_copy(profile, arena, capped, error))
        return false;
    for (int stage = 0; stage < capped->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            struct curve *curve = &capped->curves[stage][pass];
            for (; curve->count > 1 && power_of(curve->points[0]) > limit_w; curve->count--)
                curve->points++;
        }
    return true;
}

/* The GPU moves between those clocks by itself, and waits for no call. */
bool capping_predict(const struct pipeline *pipeline, double limit_w, struct cost *cost,
                     struct error *error)
{
    SCRATCH(scratch);
    struct profile profile;
    struct pipeline capped = {.graph = pipeline->graph, .profile = &profile};

    return capping_trim(pipeline->profile, limit_w, &scratch, &profile, error) &&
           plan_baseline(&capped, cost, error);
}

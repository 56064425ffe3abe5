#include "plan/profile.h"

#include <math.h>

bool profile_create(int stages, struct arena *arena, struct profile *profile, struct error *error)
{
    *profile = (struct profile){.stages = stages, .idle_w = NAN};
    profile->curves = arena_alloc(arena, (size_t)stages, sizeof *profile->curves);
    return profile->curves || fail_memory(error);
}

bool profile_covers(const struct profile *profile, const struct graph *graph, struct error *error)
{
    for (int i = 0; i < graph->count; i++) {
        struct op op = graph->ops[i];
        if (op.stage >= profile->stages || profile_curve(profile, op)->count == 0)
            return refuse(error, "there are no %s rows for stage %d", pass_names[op.pass],
                          op.stage);
    }
    return true;
}

double profile_top_power_w(const struct profile *profile)
{
    double time_s = 0, energy_j = 0;

    for (int stage = 0; stage < profile->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            const struct curve *curve = &profile->curves[stage][pass];
            if (curve->count) {
                time_s += curve->points[0].time_s;
                energy_j += curve->points[0].energy_j;
            }
        }
    return energy_j / time_s;
}

bool profile_copy(const struct profile *profile, struct arena *arena, struct profile *copy,
                  struct error *error)
{
    *copy = *profile;
    copy->curves = CLONE(arena, profile->curves, profile->stages);
    if (!copy->curves)
        return fail_memory(error);

    for (int stage = 0; stage < copy->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            struct curve *curve = &copy->curves[stage][pass];
            curve->points = CLONE(arena, curve->points, curve->count);
            if (!curve->points)
                return fail_memory(error);
        }
    return true;
}

bool profile_stretch(const struct profile *profile, double stretch, struct arena *arena,
                     struct profile *copy, struct error *error)
{
    if (!profile_copy(profile, arena, copy, error))
        return false;

    for (int stage = 0; stage < copy->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++) {
            const struct curve *curve = &copy->curves[stage][pass];
            struct point *points = curve->points;
            for (int i = 1; i < curve->count; i++) {
                double added_s = stretch * fabs(points[i].time_s - points[0].time_s);
                points[i].time_s += added_s;
                points[i].energy_j += added_s * profile->idle_w;
            }
        }
    return true;
}

#include "plan/profile.h"

#include <math.h>

bool profile_create(int stages, struct arena *arena, struct profile *profile, struct error *error)
{
    *profile = (struct profile){.stages = stages, .idle_w = NAN, .settling.time_s = NAN};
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

/* At each of `a`'s clocks, `share` of what `a` and `b` take together. */
static struct curve combine(const struct curve *a, const struct curve *b, double share,
                            struct arena *arena)
{
    struct curve sum = {CLONE(arena, a->points, a->count), a->count};

    for (int i = 0; sum.points && i < sum.count; i++) {
        struct point *point = &sum.points[i];
        struct point other = b ? curve_at_clock(b, point->core_mhz) : (struct point){0};
        point->time_s = share * (point->time_s + other.time_s);
        point->energy_j = share * (point->energy_j + other.energy_j);
    }
    return sum;
}

bool profile_adapt(struct profile *profile, const struct graph *graph, struct arena *arena,
                   struct warnings *warnings, struct error *error)
{
    for (const struct op *op = graph->ops; op < graph->ops + graph->count; op++) {
        if (op->stage >= profile->stages || profile_curve(profile, *op)->count)
            continue;
        struct curve *whole = &profile->curves[op->stage][BACKWARD];
        struct curve *input = &profile->curves[op->stage][BACKWARD_INPUT];
        struct curve *weight = &profile->curves[op->stage][BACKWARD_WEIGHT];

        if (op->pass == BACKWARD && input->count && weight->count) {
            *whole = combine(input, weight, 1, arena);
        } else if (op->pass == BACKWARD_INPUT && whole->count && !weight->count) {
            *input = combine(whole, NULL, 0.5, arena);
            *weight = combine(whole, NULL, 0.5, arena);
            warn(warnings, "the profile has no backward_input and backward_weight rows, so each is "
                           "assumed to be half of a backward pass");
        }
    }
    return arena->failed ? fail_memory(error) : profile_covers(profile, graph, error);
}

void profile_multiply(struct profile *profile, int gpus)
{
    profile->idle_w *= gpus;
    FOR_CURVES(profile, curve)
        for (int i = 0; i < curve->count; i++)
            curve->points[i].energy_j *= gpus;
}

double profile_top_power_w(const struct profile *profile)
{
    double time_s = 0, energy_j = 0;

    FOR_CURVES(profile, curve)
        if (curve->count) {
            time_s += curve->points[0].time_s;
            energy_j += curve->points[0].energy_j;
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

    FOR_CURVES(copy, curve)
        curve->points = CLONE(arena, curve->points, curve->count);
    return !arena->failed || fail_memory(error);
}

bool profile_scale_ops(const struct profile *profile, const struct graph *graph,
                       const double *scales, struct arena *arena, struct profile *copy,
                       struct error *error)
{
    *copy = *profile;
    copy->by_microbatch = true;
    copy->stages = graph->microbatches;
    copy->curves = arena_alloc(arena, (size_t)copy->stages, sizeof *copy->curves);
    for (int op = 0; copy->curves && op < graph->count; op++)
        *profile_curve(copy, graph->ops[op]) =
            combine(profile_curve(profile, graph->ops[op]), NULL, scales[op], arena);
    return !arena->failed || fail_memory(error);
}

void profile_assign_points(struct profile *profile, const struct profile *copy)
{
    for (int stage = 0; stage < copy->stages; stage++)
        for (int pass = 0; pass < PASS_COUNT; pass++)
            for (int i = 0; i < copy->curves[stage][pass].count; i++)
                profile->curves[stage][pass].points[i] = copy->curves[stage][pass].points[i];
}

bool profile_stretch(const struct profile *profile, double stretch, struct arena *arena,
                     struct profile *copy, struct error *error)
{
    if (!profile_copy(profile, arena, copy, error))
        return false;

    FOR_CURVES(copy, curve) {
        struct point *points = curve->points;
        for (int i = 1; i < curve->count; i++) {
            double added_s = stretch * fabs(points[i].time_s - points[0].time_s);
            points[i].time_s += added_s;
            points[i].energy_j += added_s * profile->idle_w;
        }
    }
    return true;
}

#include "policy/kernels/schedule_set.h"

#include <math.h>

#include "policy/kernels/schedule_builder.h"

bool schedule_set_open(struct book *set, struct kernel_profiler *profiler, bool with_memory,
                       struct error *error)
{
    struct arena *arena = &profiler->arena;
    int count = profiler->graph->stages * PASS_COUNT;

    *set = (struct book){.passes = NEW(arena, struct pass_schedules, count)};
    if (!set->passes)
        return fail_memory(error);
    for (int i = 0; i < count; i++) {
        struct pass_schedules *schedules = &set->passes[i];

        if (!pass_model_infer(profiler, &profiler->passes[i], with_memory, arena, &schedules->model,
                              error))
            return false;
        schedules->entries = NEW(arena, struct schedule_entry, schedules->model.curve.count);
    }
    set->count = arena->failed ? 0 : count;
    return !arena->failed || fail_memory(error);
}

/* A rank's working energy in a step at one clock, for each second of its kernels' work. */
static double find_working_w(const struct book *set, const struct kernel_profiler *profiler,
                             int rank, int core_mhz)
{
    double working_j = 0, active_s = 0;

    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;
        const struct timed_pass *pass = &profiler->passes[i];

        if (!model->count || profiler->graph->rank[pass->op] != rank)
            continue;
        struct point point = curve_at_clock(profile_curve(profiler->profile, model->op), core_mhz);
        working_j += pass->repeats * greater(point.energy_j - model->idle_w * point.time_s, 0);
        active_s += pass->repeats * model->active_s;
    }
    return working_j / active_s;
}

/*
 * Shares out each rank's energy among its passes and their kernels, at some activity. Calibration
 * gives all of a rank's passes one power, which overrates a lower clock for Adam.
 */
static void apportion_energy(struct book *set, const struct kernel_profiler *profiler,
                             double least_activity)
{
    for (int i = 0; i < set->count; i++)
        pass_model_set_activity(&set->passes[i].model, least_activity);
    for (int i = 0; i < set->count; i++) {
        struct pass_model *model = &set->passes[i].model;

        for (int at = 0; at < model->curve.count; at++) {
            struct point *point = &model->curve.points[at];
            int rank = profiler->graph->rank[profiler->passes[i].op];

            point->energy_j =
                model->idle_w * point->time_s +
                model->active_s * find_working_w(set, profiler, rank, point->core_mhz);
        }
    }
}

/* The top clock has no slack, and so no region schedule. */
static bool build_pass_schedules(struct pass_schedules *schedules, const struct timed_pass *pass,
                                 struct lags lags, int *last_id, struct arena *arena,
                                 struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct schedule_builder builder;
    struct region_schedule schedule = {0};

    if (!pass_model_tabulate(&schedules->model, &scratch, &sequence, error) ||
        !schedule_builder_prepare(&sequence, lags, &scratch, &builder, error))
        return false;
    timed_pass_signature(pass, &schedule.signature);
    for (int home = TOP_SETTING + 1; home < schedules->model.curve.count; home++) {
        struct schedule_entry *schedule_entry = &schedules->entries[home];

        if (!schedule_builder_build(&builder, home, &schedule, &schedule_entry->gain_j, error))
            return false;
        schedule.id = ++*last_id;
        schedule_entry->schedule = schedule_entry->gain_j > 0 ? CLONE(arena, &schedule, 1) : NULL;
    }
    return !arena->failed || fail_memory(error);
}

bool schedule_set_build(struct book *set, struct kernel_profiler *profiler, struct lags lags,
                        int *last_id, struct error *error)
{
    for (int i = 0; i < set->count; i++)
        if (set->passes[i].model.count &&
            !build_pass_schedules(&set->passes[i], &profiler->passes[i], lags, last_id,
                                  &profiler->arena, error))
            return false;
    return true;
}

void schedule_set_price(const struct book *set, struct profile *profile, bool with_schedules)
{
    for (const struct pass_schedules *schedules = set->passes; schedules < set->passes + set->count;
         schedules++)
        for (int i = 0; i < schedules->model.curve.count; i++)
            profile_curve(profile, schedules->model.op)->points[i].energy_j =
                schedules->model.curve.points[i].energy_j -
                with_schedules * schedules->entries[i].gain_j;
}

const struct region_schedule *schedule_set_find(const struct book *set, struct op op, int core_mhz)
{
    const struct pass_schedules *schedules = set->count ? &set->passes[pass_number(op)] : NULL;

    for (int i = 0; schedules && i < schedules->model.curve.count; i++)
        if (schedules->model.curve.points[i].core_mhz == core_mhz)
            return schedules->entries[i].schedule;
    return NULL;
}

/* The prior belief about the activity, and the relative error of a probe's mean energy. */
#define USUAL_ACTIVITY 0.5
#define ACTIVITY_DEVIATION 0.3
#define ENERGY_DEVIATION 0.003

#define LEAST_ACTIVITY 0.05

static bool build_selective(const struct pass_model *model, struct lags lags,
                            struct region_schedule *schedule, struct cost *excess,
                            struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct schedule_builder builder;

    if (!pass_model_tabulate(model, &scratch, &sequence, error) ||
        !schedule_builder_prepare(&sequence, lags, &scratch, &builder, error))
        return false;
    *excess = schedule_builder_selective(&builder, schedule);
    return true;
}

bool activity_probe_prepare(struct kernel_profiler *profiler, struct book *set, struct lags lags,
                            int *last_id, struct error *error)
{
    apportion_energy(set, profiler, USUAL_ACTIVITY);
    for (int i = 0; i < set->count; i++) {
        struct region_schedule schedule = {0};
        struct cost unused;

        if (set->passes[i].model.count &&
            !build_selective(&set->passes[i].model, lags, &schedule, &unused, error))
            return false;
        if (schedule.cue_count == 0)
            continue;
        schedule.id = ++*last_id;
        timed_pass_signature(&profiler->passes[i], &schedule.signature);
        profiler->passes[i].selective = CLONE(&profiler->arena, &schedule, 1);
    }
    return !profiler->arena.failed || fail_memory(error);
}

/* What the activity probe should add to a step's energy above idle power, at some activity. */
static bool predict(const struct kernel_profiler *profiler, struct book *set, struct lags lags,
                    double activity, double *excess_j, struct error *error)
{
    apportion_energy(set, profiler, activity);
    *excess_j = 0;
    for (int i = 0; i < set->count; i++) {
        const struct pass_model *model = &set->passes[i].model;
        struct cost excess = {0};
        struct region_schedule unused;

        if (model->count && profiler->passes[i].selective &&
            !build_selective(model, lags, &unused, &excess, error))
            return false;
        *excess_j +=
            profiler->passes[i].repeats * (excess.energy_j - model->idle_w * excess.time_s);
    }
    return true;
}

/* The prediction is nearly linear in the activity, so one Bayesian update is enough. */
bool activity_probe_apply(struct kernel_profiler *profiler, struct book *set, struct lags lags,
                          struct error *error)
{
    double measured_j = 0, step_j = 0, usual_j, lower_j;

    for (int rank = 0; rank < profiler->graph->ranks; rank++) {
        struct cost excess =
            kernel_profiler_excess(profiler, rank, ACTIVITY_PROBE, REST_PROBE, CLOSING_PROBE);

        measured_j += excess.energy_j - profiler->profile->idle_w * excess.time_s;
        step_j += profiler->probes[REST_PROBE].stats.ranks[rank].energy_j.mean;
    }
    if (!predict(profiler, set, lags, USUAL_ACTIVITY, &usual_j, error) ||
        !predict(profiler, set, lags, USUAL_ACTIVITY - ACTIVITY_DEVIATION, &lower_j, error))
        return false;

    double doubt_j = usual_j - lower_j;
    double deviations =
        doubt_j * (measured_j - usual_j) / (square(doubt_j) + square(ENERGY_DEVIATION * step_j));
    double activity = USUAL_ACTIVITY + (isnan(deviations) ? 0 : deviations * ACTIVITY_DEVIATION);
    apportion_energy(set, profiler, clamp(activity, LEAST_ACTIVITY, 1));
    return true;
}

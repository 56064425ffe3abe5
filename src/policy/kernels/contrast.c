#include "policy/kernels/contrast.h"

#include <math.h>

#include "policy/kernels/schedule_builder.h"

/* What is believed of the activity beforehand, and how far a leg's mean energy can be trusted. */
#define USUAL_ACTIVITY 0.5
#define ACTIVITY_DEVIATION 0.3
#define ENERGY_DEVIATION 0.003

#define LEAST_ACTIVITY 0.05

static bool write_contrast(const struct costing *costing, struct lags lags,
                           struct region_schedule *region_schedule, struct cost *excess,
                           struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct schedule_builder schedule_builder;

    if (!costing_tabulate(costing, &scratch, &sequence, error) ||
        !schedule_builder_prepare(&sequence, lags, &scratch, &schedule_builder, error))
        return false;
    *excess = compose_contrast(&schedule_builder, region_schedule);
    return true;
}

bool contrast_prepare(struct kernel_profiler *kernel_profiler, struct book *book, struct lags lags,
                      int *last_id, struct error *error)
{
    book_weigh(book, kernel_profiler, USUAL_ACTIVITY);
    for (int i = 0; i < book->count; i++) {
        struct region_schedule region_schedule = {0};
        struct cost unused;

        if (book->chapters[i].costing.count &&
            !write_contrast(&book->chapters[i].costing, lags, &region_schedule, &unused, error))
            return false;
        if (region_schedule.cue_count == 0)
            continue;
        region_schedule.id = ++*last_id;
        part_sign(&kernel_profiler->parts[i], &region_schedule.signature);
        kernel_profiler->parts[i].contrast = CLONE(&kernel_profiler->arena, &region_schedule, 1);
    }
    return !kernel_profiler->arena.failed || fail_memory(error);
}

/* What the contrast should add to a step's energy above idle power, at some activity. */
static bool predict(const struct kernel_profiler *kernel_profiler, struct book *book,
                    struct lags lags, double activity, double *excess_j, struct error *error)
{
    book_weigh(book, kernel_profiler, activity);
    *excess_j = 0;
    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;
        struct cost excess = {0};
        struct region_schedule unused;

        if (costing->count && kernel_profiler->parts[i].contrast &&
            !write_contrast(costing, lags, &unused, &excess, error))
            return false;
        *excess_j +=
            kernel_profiler->parts[i].repeats * (excess.energy_j - costing->idle_w * excess.time_s);
    }
    return true;
}

/* The prediction is nearly linear in the activity, so one step weighs belief against fact. */
bool contrast_weigh(struct kernel_profiler *kernel_profiler, struct book *book, struct lags lags,
                    struct error *error)
{
    double measured_j = 0, step_j = 0, usual_j, lower_j;

    for (int rank = 0; rank < kernel_profiler->graph->ranks; rank++) {
        struct cost excess =
            kernel_profiler_excess(kernel_profiler, rank, CONTRAST_LEG, REST_LEG, CLOSING_LEG);

        measured_j += excess.energy_j - kernel_profiler->profile->idle_w * excess.time_s;
        step_j += kernel_profiler->legs[REST_LEG].step_stats.ranks[rank].energy_j.mean;
    }
    if (!predict(kernel_profiler, book, lags, USUAL_ACTIVITY, &usual_j, error) ||
        !predict(kernel_profiler, book, lags, USUAL_ACTIVITY - ACTIVITY_DEVIATION, &lower_j, error))
        return false;

    double doubt_j = usual_j - lower_j;
    double deviations =
        doubt_j * (measured_j - usual_j) / (square(doubt_j) + square(ENERGY_DEVIATION * step_j));
    double activity = USUAL_ACTIVITY + (isnan(deviations) ? 0 : deviations * ACTIVITY_DEVIATION);
    book_weigh(book, kernel_profiler, clamp(activity, LEAST_ACTIVITY, 1));
    return true;
}

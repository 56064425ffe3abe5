#include "kernels/contrast.h"

#include <math.h>

#include "kernels/composer.h"

/* What is believed of the activity beforehand, and how far a leg's mean energy can be trusted. */
#define USUAL_ACTIVITY 0.5
#define ACTIVITY_DEVIATION 0.3
#define ENERGY_DEVIATION 0.003

#define LEAST_ACTIVITY 0.05

static bool write_contrast(const struct costing *costing, struct lags lags, struct score *score,
                           struct cost *excess, struct error *error)
{
    SCRATCH(scratch);
    struct sequence sequence;
    struct composer composer;

    if (!costing_tabulate(costing, &scratch, &sequence, error) ||
        !composer_prepare(&sequence, lags, &scratch, &composer, error))
        return false;
    *excess = compose_contrast(&composer, score);
    return true;
}

bool contrast_prepare(struct audition *audition, struct book *book, struct lags lags, int *last_id,
                      struct error *error)
{
    book_weigh(book, audition, USUAL_ACTIVITY);
    for (int i = 0; i < book->count; i++) {
        struct score score = {0};
        struct cost unused;

        if (book->chapters[i].costing.count &&
            !write_contrast(&book->chapters[i].costing, lags, &score, &unused, error))
            return false;
        if (score.cue_count == 0)
            continue;
        score.id = ++*last_id;
        part_sign(&audition->parts[i], &score.signature);
        audition->parts[i].contrast = CLONE(&audition->arena, &score, 1);
    }
    return !audition->arena.failed || fail_memory(error);
}

/* What the contrast should add to a step's energy above idle power, at some activity. */
static bool predict(const struct audition *audition, struct book *book, struct lags lags,
                    double activity, double *excess_j, struct error *error)
{
    book_weigh(book, audition, activity);
    *excess_j = 0;
    for (int i = 0; i < book->count; i++) {
        const struct costing *costing = &book->chapters[i].costing;
        struct cost excess = {0};
        struct score unused;

        if (costing->count && audition->parts[i].contrast &&
            !write_contrast(costing, lags, &unused, &excess, error))
            return false;
        *excess_j +=
            audition->parts[i].repeats * (excess.energy_j - costing->idle_w * excess.time_s);
    }
    return true;
}

/* The prediction is nearly linear in the activity, so one step weighs belief against fact. */
bool contrast_weigh(struct audition *audition, struct book *book, struct lags lags,
                    struct error *error)
{
    double measured_j = 0, step_j = 0, usual_j, lower_j;

    for (int rank = 0; rank < audition->graph->ranks; rank++) {
        struct cost excess = audition_excess(audition, rank, CONTRAST_LEG, REST_LEG, CLOSING_LEG);

        measured_j += excess.energy_j - audition->profile->idle_w * excess.time_s;
        step_j += audition->legs[REST_LEG].bout.ranks[rank].energy_j.mean;
    }
    if (!predict(audition, book, lags, USUAL_ACTIVITY, &usual_j, error) ||
        !predict(audition, book, lags, USUAL_ACTIVITY - ACTIVITY_DEVIATION, &lower_j, error))
        return false;

    double doubt_j = usual_j - lower_j;
    double deviations =
        doubt_j * (measured_j - usual_j) / (square(doubt_j) + square(ENERGY_DEVIATION * step_j));
    double activity = USUAL_ACTIVITY + (isnan(deviations) ? 0 : deviations * ACTIVITY_DEVIATION);
    book_weigh(book, audition, clamp(activity, LEAST_ACTIVITY, 1));
    return true;
}

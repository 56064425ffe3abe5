/*
 * Stopping when an interval is tight favours the moments at which it is too narrow by chance. So a
 * trial first runs for enough steps to know their spread, and the allowance for drift, which the
 * comparison adds, is wider than the margin that ends a quiet job's trial.
 */
#include "analysis/compare/trial.h"

#include <math.h>

#include "base/text.h"

#define USUAL_MARGIN 0.01
#define PATIENCE_S 20 /* of steady steps, after which the usual margin grows with their time */
#define LEAST_STEADY_S 5
#define LONG_STEADY_S 60

enum { LEAST_STEPS = 20, LEAST_LONG_STEPS = 8 };

double trial_margin(const struct step_series *series)
{
    if (series->steady < STEADY_STEPS_MIN)
        return NAN;

    struct step_cost cost = step_series_cost(series, best_unit(series->units));
    return fmax(cost.energy.margin, cost.time.margin);
}

/* After an irregular step it takes longer to see whether those are rare. */
static bool has_enough_steps(const struct step_series *series)
{
    if (series->steady_s >= LONG_STEADY_S && series->steady >= LEAST_LONG_STEPS)
        return true;
    return series->steady_s >= LEAST_STEADY_S &&
           series->steady >= LEAST_STEPS + RARE_STEP_ONE_IN * series->slow;
}

static bool is_tight(const struct step_series *series, double margin)
{
    if (isnan(margin))
        margin = USUAL_MARGIN * greater(1, series->steady_s / PATIENCE_S);
    return has_enough_steps(series) && trial_margin(series) <= margin;
}

/* Whether its losses reach as far as `goal`, or it has gone well past that without one. */
static bool has_logged_to(const struct step_series *series, enum work_unit unit, double goal,
                          const struct step_series *other)
{
    double logged = step_series_loss_span(series, unit).last;

    return logged >= goal || series->diverged ||
           (series->steps[series->count - 1].done[unit] >= 2 * goal &&
            (logged > 0 || series->marked >= 2 * other->marked));
}

/*
 * A variant runs as far as the first one's losses. One with much larger steps may log nothing until
 * later, so the first one's repeat runs as far as each variant's first loss.
 */
static bool has_enough_losses(const struct step_series *series, int variant,
                              const struct stopping_rule *rule)
{
    const struct trial_record *first = NULL;

    for (int i = 0; i < rule->earlier_count; i++) {
        const struct trial_record *other = rule->earlier[i];
        enum work_unit unit = best_unit(series->units & other->series.units);

        if (other->status != TRIAL_MEASURED || unit == WORK_UNITS)
            continue;
        first = first ? first : other;

        struct loss_span logged = step_series_loss_span(&other->series, unit);
        double goal = variant == first->variant ? logged.first : other == first ? logged.last : 0;
        if (!has_logged_to(series, unit, goal, &other->series))
            return false;
    }
    return first || !rule->needs_loss || series->steady_s >= LONG_STEADY_S ||
           step_series_loss_span(series, BY_STEP).last > 0;
}

bool trial_is_done(const struct step_series *series, int variant, const struct stopping_rule *rule)
{
    return is_tight(series, rule->margin) && has_enough_losses(series, variant, rule);
}

bool is_output_option(const char *word, size_t length)
{
    char name[32];
    size_t start = length;

    while (start > 0 && word[start - 1] != '.')
        start--;
    start += strspn(word + start, "-+");
    if (start > length ||
        !text_format(name, sizeof name, "%.*s", (int)(length - start), word + start))
        return false;
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return text_is_among(name, " output_dir out_dir outdir save_dir default_root_dir ", true);
}

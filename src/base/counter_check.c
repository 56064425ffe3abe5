/*
 * Readings are a poor measure of energy. Instant ones can fall in step with a periodic job, and
 * means over a second lag behind it. So a disagreement counts only if two comparisons both show it:
 *
 * - That of the intervals in which the power was steady, where it matters little when it was read.
 * - That of the totals, in which a mean's errors cancel apart from its lag at the ends.
 *
 * No job stays in step with the readings for minutes, so by then a large difference in the totals
 * is enough.
 */
#include "base/counter_check.h"

#include <math.h>

enum { STEADY_LEAST = 3, SPARSE_STREAK = 5, LATE_SPACINGS = 5 };

#define ACCURACY 0.05     /* of a power reading, as NVML states it */
#define STEADY_RANGE 0.08 /* of the readings in an interval */
#define MEAN_LAG_S 0.6
#define SPARSE_S 0.15 /* between samples, which then miss some of a sensor's readings */
#define LATE_S 2
#define LONG_RUN_S 120
#define SURE_MARGINS 1.5 /* of a 95% interval */

static void end_interval(struct counter_check *check, struct counter_sample sample)
{
    const struct counter_interval *interval = &check->interval;
    double excess_j = sample.rise_j - interval->read_j;
    bool steady =
        !interval->intermittent && interval->most_w <= (1 + STEADY_RANGE) * interval->least_w;

    check->counted_j += sample.rise_j;
    check->read_j += interval->read_j;
    check->last_w = sample.power_w;
    tally_add(&check->excess_j, excess_j);
    check->streak = steady ? min_int(check->streak + 1, SPARSE_STREAK) : 0;
    if (check->streak >= (check->spacing_s.mean > SPARSE_S ? SPARSE_STREAK : 1))
        tally_add(&check->steady, 2 * excess_j / (sample.rise_j + interval->read_j));
}

void counter_check_add(struct counter_check *check, struct counter_sample sample)
{
    struct counter_interval *interval = &check->interval;
    double elapsed_s = sample.at_s - check->latest.at_s;
    double read_j = elapsed_s * (check->latest.power_w + sample.power_w) / 2;
    bool late = check->spacing_s.count &&
                elapsed_s > greater(LATE_SPACINGS * check->spacing_s.mean, LATE_S);

    check->latest = sample;
    if (!(read_j > 0 && sample.rise_j >= 0) || late) {
        check->has_risen = false;
        return;
    }
    tally_add(&check->spacing_s, elapsed_s);
    interval->read_j += read_j;
    interval->least_w = lesser(interval->least_w, sample.power_w);
    interval->most_w = greater(interval->most_w, sample.power_w);
    interval->intermittent |= sample.intermittent;
    if (sample.rise_j == 0)
        return;
    if (check->has_risen)
        end_interval(check, sample);
    else if (check->counted_j == 0)
        check->first_w = sample.power_w;
    check->has_risen = true;
    *interval = (struct counter_interval){.least_w = sample.power_w, .most_w = sample.power_w};
}

/* By how much the totals differ in the direction of `ratio`, beyond what their ends explain. */
static double find_excess(const struct counter_check *check, double ratio)
{
    double sign = ratio > 1 ? 1 : -1;
    double lag_j = MEAN_LAG_S * greater(sign * (check->last_w - check->first_w), 0);
    double edges_j = check->spacing_s.mean * lesser(check->first_w, check->last_w);

    return (sign * (check->counted_j - check->read_j) - lag_j - edges_j) / check->read_j;
}

double counter_check_ratio(const struct counter_check *check)
{
    const struct tally *steady = &check->steady, *excess_j = &check->excess_j;
    double ratio = check->counted_j / check->read_j;
    double steady_ratio = (2 + steady->mean) / (2 - steady->mean);
    double noise = tally_margin(excess_j) * (double)excess_j->count / check->read_j;
    bool sparse = check->spacing_s.mean > SPARSE_S; /* so swings can pass for steady power */

    if (steady->count >= STEADY_LEAST &&
        fabs(steady->mean) > ACCURACY + SURE_MARGINS * tally_margin(steady) &&
        find_excess(check, steady_ratio) > ACCURACY + (sparse ? SURE_MARGINS * noise : 0))
        return steady_ratio;
    if (check->spacing_s.mean * (double)check->spacing_s.count > LONG_RUN_S &&
        find_excess(check, ratio) > ACCURACY + greater(SURE_MARGINS * noise, ACCURACY))
        return ratio;
    return 0;
}

bool counter_ratio_is_worse(double ratio, double other)
{
    return ratio > 0 && (other == 0 || fabs(ratio - 1) > fabs(other - 1));
}

struct error counter_ratio_describe(const char *gpu, double ratio)
{
    struct error trouble;

    error_set(&trouble, false,
              "the energy counter and the power readings of %.60s disagree: the counter gives "
              "%.0f%% %s, so every figure in joules is in doubt",
              gpu, 100 * fabs(ratio - 1), ratio > 1 ? "more" : "less");
    return trouble;
}

#include "doctor/samples.h"

#include <math.h>

#include "base/stats.h"

#define LEAST_SHIFT 0.04 /* in a kernel's time; a GPU's boost wanders by a per cent or two */
#define ARRIVAL 0.25     /* of a shift, within which a kernel counts as at the new pace */
#define LEAST_STEP 0.1   /* in power */

enum {
    NEIGHBOURS = 100,
    LATEST_STRIDES = 15,
    LATEST_GLANCES = 5,
    UPDATES_MIN = 3,
    UPDATES_MAX = 2048,
    PERIODS_MAX = 3,
    LATE_GLANCE = 4, /* usual intervals after the one before */
};

/*
 * Of many strides, one was seen almost as it ended, and that gives the offset of the GPU's timer.
 * Only near ones are used, since the two clocks drift apart.
 */
double tape_ended_s(const struct tape *tape, int stride)
{
    int end = min_int(stride + NEIGHBOURS, tape->stride_count);
    double offset_s = INFINITY;

    for (int i = max_int(stride - NEIGHBOURS, 0); i < end; i++)
        offset_s = lesser(offset_s, tape->strides[i].seen_s - tape->strides[i].ended_s);
    return tape->strides[stride].ended_s + offset_s;
}

static double median_before(const struct tape *tape, int end, enum load_kind kind)
{
    struct window latest = {0};

    for (int i = max_int(end - LATEST_STRIDES, 0); i < end; i++)
        if (tape->strides[i].kind == kind)
            window_add(&latest, tape->strides[i].seconds);
    return latest.added >= LATEST_STRIDES - 1 ? window_median(&latest, LATEST_STRIDES) : NAN;
}

double tape_kernel_s(const struct tape *tape, enum load_kind kind)
{
    return median_before(tape, tape->stride_count, kind);
}

double tape_level(const struct tape *tape, enum meter_kind meter)
{
    struct window latest = {0};
    int end = tape->glance_count;

    for (int i = max_int(end - LATEST_GLANCES, 0); i < end; i++)
        if (!isnan(tape->glances[i].values[meter]))
            window_add(&latest, tape->glances[i].values[meter]);
    return window_median(&latest, LATEST_GLANCES);
}

/*
 * The strides are cut in two where the fewest are on the wrong side, so a stray one moves nothing.
 * The last before the cut ran partly at each pace, and its time tells how much at the new one.
 */
struct shift tape_find_shift(const struct tape *tape, int first, enum load_kind kind,
                             double before_s)
{
    int end = tape->stride_count, cut = first, score = 0, best = 0;
    double after_s = median_before(tape, end, kind);

    if (first < 1 || end < 1 || !(fabs(after_s / before_s - 1) >= LEAST_SHIFT))
        return (struct shift){NAN, 0};
    for (int i = first; i < end; i++) {
        score +=
            fabs((tape->strides[i].seconds - after_s) / (before_s - after_s)) > ARRIVAL ? 1 : -1;
        if (score > best) {
            best = score;
            cut = i + 1;
        }
    }

    const struct stride *mixed = &tape->strides[cut - 1];
    double new_share = (mixed->seconds - before_s) / (after_s - before_s);
    double new_s = new_share > 0 && new_share < 1 ? new_share * after_s : 0;
    return (struct shift){tape_ended_s(tape, cut - 1) - new_s,
                          tape->strides[end - 1].ended_s - mixed->ended_s};
}

struct glances {
    const struct glance *first, *end;
};

/* Each of these has one before it. */
static struct glances glances_in(const struct tape *tape, struct spell spell)
{
    struct glances in = {tape->glances + 1, tape->glances + max_int(tape->glance_count, 1)};

    while (in.first < in.end && in.first->at_s < spell.from_s)
        in.first++;
    while (in.first < in.end && in.end[-1].at_s > spell.to_s)
        in.end--;
    return in;
}

static bool is_update(const struct glance *glance, enum meter_kind meter)
{
    return fabs(glance->values[meter] - glance[-1].values[meter]) > 0;
}

/* It came at some time since the glance before. */
static double updated_s(const struct glance *glance)
{
    return (glance[-1].at_s + glance->at_s) / 2;
}

double tape_interval_s(const struct tape *tape, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    struct window latest = {0};

    for (const struct glance *glance = in.first; glance < in.end; glance++)
        window_add(&latest, glance->at_s - glance[-1].at_s);
    return window_median(&latest, WINDOW_SIZE);
}

/* An update that repeats a value cannot be seen, so each gap is taken as some whole periods. */
double tape_period_s(const struct tape *tape, enum meter_kind meter, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    double gaps_s[UPDATES_MAX], last_s = NAN, total_s = 0, periods = 0;
    int count = 0;

    for (const struct glance *glance = in.first; glance < in.end && count < UPDATES_MAX; glance++) {
        if (!is_update(glance, meter))
            continue;
        if (!isnan(last_s))
            gaps_s[count++] = updated_s(glance) - last_s;
        last_s = updated_s(glance);
    }
    if (count < UPDATES_MIN)
        return NAN;
    sort_rising(gaps_s, count);
    for (int i = 0; i < count; i++) {
        double whole = round(gaps_s[i] / gaps_s[count / 4]);

        if (whole <= PERIODS_MAX) {
            total_s += gaps_s[i];
            periods += whole;
        }
    }
    return total_s / periods;
}

double tape_lag_s(const struct tape *tape, struct spell spell)
{
    struct glances in = glances_in(tape, spell);

    if (in.first == in.end)
        return NAN;
    double before_w = in.first[-1].values[POWER_W];
    double step_w = in.end[-1].values[POWER_W] - before_w;
    if (!(fabs(step_w) > LEAST_STEP * before_w))
        return NAN;
    while (!((in.first->values[POWER_W] - before_w) / step_w >= 0.5))
        in.first++;
    return greater(updated_s(in.first) - spell.from_s, 0);
}

/* From one step of the counter to another, both of them seen in good time. */
double tape_counter_ratio(const struct tape *tape, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    double late_s = LATE_GLANCE * tape_interval_s(tape, spell), integral_j = 0, ratio = NAN;
    const struct glance *start = NULL;
    int steps = 0;

    for (const struct glance *glance = in.first; glance < in.end; glance++) {
        double elapsed_s = glance->at_s - glance[-1].at_s;

        integral_j += start ? elapsed_s * glance[-1].values[POWER_W] : 0;
        if (!is_update(glance, ENERGY_J) || elapsed_s > late_s)
            continue;
        if (!start)
            start = glance;
        else if (++steps >= UPDATES_MIN)
            ratio = (glance->values[ENERGY_J] - start->values[ENERGY_J]) / integral_j;
    }
    return ratio;
}

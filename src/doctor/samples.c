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

static double value_of(const struct gpu_sample *sample, unsigned sensor)
{
    return sensor == SAMPLE_ENERGY         ? sample->counter_j
           : sensor == SAMPLE_POWER        ? sample->power_w
           : sensor == SAMPLE_CORE_CLOCK   ? sample->core_mhz
           : sensor == SAMPLE_MEMORY_CLOCK ? sample->memory_mhz
                                           : sample->limit_w;
}

double tape_level(const struct tape *tape, unsigned sensor)
{
    struct window latest = {0};
    int end = tape->glance_count;

    for (int i = max_int(end - LATEST_GLANCES, 0); i < end; i++)
        if (!isnan(value_of(&tape->glances[i], sensor)))
            window_add(&latest, value_of(&tape->glances[i], sensor));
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
    const struct gpu_sample *first, *end;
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

static bool is_update(const struct gpu_sample *glance, unsigned sensor)
{
    return fabs(value_of(glance, sensor) - value_of(glance - 1, sensor)) > 0;
}

/* It came at some time since the glance before. */
static double updated_s(const struct gpu_sample *glance)
{
    return (glance[-1].at_s + glance->at_s) / 2;
}

double tape_interval_s(const struct tape *tape, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    struct window latest = {0};

    for (const struct gpu_sample *glance = in.first; glance < in.end; glance++)
        window_add(&latest, glance->at_s - glance[-1].at_s);
    return window_median(&latest, WINDOW_SIZE);
}

/* An update that repeats a value cannot be seen, so each gap is taken as some whole periods. */
double tape_period_s(const struct tape *tape, unsigned sensor, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    double gaps_s[UPDATES_MAX], last_s = NAN, total_s = 0, periods = 0;
    int count = 0;

    for (const struct gpu_sample *glance = in.first; glance < in.end && count < UPDATES_MAX;
         glance++) {
        if (!is_update(glance, sensor))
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
    double before_w = in.first[-1].power_w;
    double step_w = in.end[-1].power_w - before_w;
    if (!(fabs(step_w) > LEAST_STEP * before_w))
        return NAN;
    while (!((in.first->power_w - before_w) / step_w >= 0.5))
        in.first++;
    return greater(updated_s(in.first) - spell.from_s, 0);
}

/* From one step of the counter to another, both of them seen in good time. */
double tape_counter_ratio(const struct tape *tape, struct spell spell)
{
    struct glances in = glances_in(tape, spell);
    double late_s = LATE_GLANCE * tape_interval_s(tape, spell), integral_j = 0, ratio = NAN;
    const struct gpu_sample *start = NULL;
    int steps = 0;

    for (const struct gpu_sample *glance = in.first; glance < in.end; glance++) {
        double elapsed_s = glance->at_s - glance[-1].at_s;

        integral_j += start ? elapsed_s * glance[-1].power_w : 0;
        if (!is_update(glance, SAMPLE_ENERGY) || elapsed_s > late_s)
            continue;
        if (!start)
            start = glance;
        else if (++steps >= UPDATES_MIN)
            ratio = (glance->counter_j - start->counter_j) / integral_j;
    }
    return ratio;
}

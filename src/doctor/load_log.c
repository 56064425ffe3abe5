#include "doctor/load_log.h"

#include <math.h>

#include "base/stats.h"

#define LEAST_CHANGE 0.04 /* in a kernel's time; a GPU's boost wanders by a per cent or two */
#define ARRIVAL 0.25      /* of a change, within which a kernel counts as at the new speed */
#define LEAST_STEP 0.1    /* in power */

enum {
    NEIGHBOURS = 100,
    LATEST_KERNELS = 15,
    LATEST_SAMPLES = 5,
    UPDATES_MIN = 3,
    UPDATES_MAX = 2048,
    PERIODS_MAX = 3,
    LATE_INTERVALS = 4, /* a sample is late after this many usual intervals */
};

/*
 * Of many kernels, one was seen almost as it ended, and that gives the offset of the GPU's timer.
 * Only near ones are used, since the two clocks drift apart.
 */
double load_log_ended_s(const struct load_log *log, int kernel)
{
    int end = min_int(kernel + NEIGHBOURS, log->kernel_count);
    double offset_s = INFINITY;

    for (int i = max_int(kernel - NEIGHBOURS, 0); i < end; i++)
        offset_s = lesser(offset_s, log->kernels[i].seen_s - log->kernels[i].ended_s);
    return log->kernels[kernel].ended_s + offset_s;
}

static double median_before(const struct load_log *log, int end, enum load_kind kind)
{
    struct window latest = {0};

    for (int i = max_int(end - LATEST_KERNELS, 0); i < end; i++)
        if (log->kernels[i].kind == kind)
            window_add(&latest, log->kernels[i].seconds);
    return latest.added >= LATEST_KERNELS - 1 ? window_median(&latest, LATEST_KERNELS) : NAN;
}

double load_log_kernel_s(const struct load_log *log, enum load_kind kind)
{
    return median_before(log, log->kernel_count, kind);
}

static double value_of(const struct gpu_sample *sample, unsigned sensor)
{
    return sensor == SAMPLE_ENERGY         ? sample->counter_j
           : sensor == SAMPLE_POWER        ? sample->power_w
           : sensor == SAMPLE_CORE_CLOCK   ? sample->core_mhz
           : sensor == SAMPLE_MEMORY_CLOCK ? sample->memory_mhz
                                           : sample->limit_w;
}

double load_log_level(const struct load_log *log, unsigned sensor)
{
    struct window latest = {0};
    int end = log->sample_count;

    for (int i = max_int(end - LATEST_SAMPLES, 0); i < end; i++)
        if (!isnan(value_of(&log->samples[i], sensor)))
            window_add(&latest, value_of(&log->samples[i], sensor));
    return window_median(&latest, LATEST_SAMPLES);
}

/*
 * The kernels are split where the fewest are on the wrong side, so an outlier has no effect. The
 * last before the cut ran partly at each speed, and its time tells how long at the new one.
 */
struct speed_change load_log_find_change(const struct load_log *log, int first, enum load_kind kind,
                                         double before_s)
{
    int end = log->kernel_count, cut = first, score = 0, best = 0;
    double after_s = median_before(log, end, kind);

    if (first < 1 || end < 1 || !(fabs(after_s / before_s - 1) >= LEAST_CHANGE))
        return (struct speed_change){NAN, 0};
    for (int i = first; i < end; i++) {
        score +=
            fabs((log->kernels[i].seconds - after_s) / (before_s - after_s)) > ARRIVAL ? 1 : -1;
        if (score > best) {
            best = score;
            cut = i + 1;
        }
    }

    const struct kernel_time *mixed = &log->kernels[cut - 1];
    double new_share = (mixed->seconds - before_s) / (after_s - before_s);
    double new_s = new_share > 0 && new_share < 1 ? new_share * after_s : 0;
    return (struct speed_change){load_log_ended_s(log, cut - 1) - new_s,
                                 log->kernels[end - 1].ended_s - mixed->ended_s};
}

struct sample_range {
    const struct gpu_sample *first, *end;
};

/* The first sample is left out, so each of these has one before it. */
static struct sample_range samples_in(const struct load_log *log, struct time_range range)
{
    struct sample_range in = {log->samples + 1, log->samples + max_int(log->sample_count, 1)};

    while (in.first < in.end && in.first->at_s < range.from_s)
        in.first++;
    while (in.first < in.end && in.end[-1].at_s > range.to_s)
        in.end--;
    return in;
}

static bool is_update(const struct gpu_sample *sample, unsigned sensor)
{
    return fabs(value_of(sample, sensor) - value_of(sample - 1, sensor)) > 0;
}

/* An update is taken to lie midway between the sample that shows it and the one before. */
static double updated_s(const struct gpu_sample *sample)
{
    return (sample[-1].at_s + sample->at_s) / 2;
}

double load_log_interval_s(const struct load_log *log, struct time_range range)
{
    struct sample_range in = samples_in(log, range);
    struct window latest = {0};

    for (const struct gpu_sample *sample = in.first; sample < in.end; sample++)
        window_add(&latest, sample->at_s - sample[-1].at_s);
    return window_median(&latest, WINDOW_SIZE);
}

/* An update that repeats a value cannot be seen, so each gap is taken as some whole periods. */
double load_log_period_s(const struct load_log *log, unsigned sensor, struct time_range range)
{
    struct sample_range in = samples_in(log, range);
    double gaps_s[UPDATES_MAX], last_s = NAN, total_s = 0, periods = 0;
    int count = 0;

    for (const struct gpu_sample *sample = in.first; sample < in.end && count < UPDATES_MAX;
         sample++) {
        if (!is_update(sample, sensor))
            continue;
        if (!isnan(last_s))
            gaps_s[count++] = updated_s(sample) - last_s;
        last_s = updated_s(sample);
    }
    if (count < UPDATES_MIN)
        return NAN;
    sort_ascending(gaps_s, count);
    for (int i = 0; i < count; i++) {
        double whole = round(gaps_s[i] / gaps_s[count / 4]);

        if (whole <= PERIODS_MAX) {
            total_s += gaps_s[i];
            periods += whole;
        }
    }
    return total_s / periods;
}

double load_log_lag_s(const struct load_log *log, struct time_range range)
{
    struct sample_range in = samples_in(log, range);

    if (in.first == in.end)
        return NAN;
    double before_w = in.first[-1].power_w;
    double step_w = in.end[-1].power_w - before_w;
    if (!(fabs(step_w) > LEAST_STEP * before_w))
        return NAN;
    while (!((in.first->power_w - before_w) / step_w >= 0.5))
        in.first++;
    return greater(updated_s(in.first) - range.from_s, 0);
}

/* From one step of the counter to another, both of them seen in good time. */
double load_log_counter_ratio(const struct load_log *log, struct time_range range)
{
    struct sample_range in = samples_in(log, range);
    double late_s = LATE_INTERVALS * load_log_interval_s(log, range), integral_j = 0, ratio = NAN;
    const struct gpu_sample *start = NULL;
    int steps = 0;

    for (const struct gpu_sample *sample = in.first; sample < in.end; sample++) {
        double elapsed_s = sample->at_s - sample[-1].at_s;

        integral_j += start ? elapsed_s * sample[-1].power_w : 0;
        if (!is_update(sample, SAMPLE_ENERGY) || elapsed_s > late_s)
            continue;
        if (!start)
            start = sample;
        else if (++steps >= UPDATES_MIN)
            ratio = (sample->counter_j - start->counter_j) / integral_j;
    }
    return ratio;
}

/*
 * A ramp is a budget that moves: each window may use the energy of the window before it, and a
 * fixed amount more. The job may start to work at any moment, and that is seen and answered only
 * about 0.35 s later. So the sum of the limits is always one at which every window that has begun
 * keeps its budget, even if the job draws all that it may from the latest count on. The limits
 * therefore fall during a dip, as far as the dip is long, and are in force before the job resumes.
 * They are at most one swing above what the job reached a window before, so the climb is even.
 *
 * A job whose GPUs take turns, or wait within each step, never draws the sum of its limits. That
 * slack is counted on only for the time after a cut could act, since a cut can then enforce it.
 * Each GPU's limit is its own recent peak plus a common margin, so idle GPUs leave their part of
 * the sum to those that work.
 */
#include "policy/ramp/ramp_governor.h"

#include <math.h>

#define DECISION_S 0.1
#define LIMIT_ACTS_S 0.175 /* of which 25 ms is for counts that are timed late */
#define COUNTER_STEP_S 0.1
#define PEAK_S (PEAK_READINGS * DECISION_S)
#define SLACK_S 3        /* for which slack must have lasted */
#define HOLD_S 0.5       /* since a reading can fall between two passes */
#define AT_LIMIT 0.9     /* of its limit, above which a GPU has reached it */
#define LEAST_RAISE 0.05 /* of a swing, that is worth a call to the driver */

enum { BISECTIONS = 16, EDGE_STEPS = 3 };

/* Of the decisions that have been in force since some time. */
struct extremes {
    double least_reached_w, most_limit_w, least_slack_w;
};

static struct extremes look_back(const struct ramp_governor *governor, double since_s)
{
    struct extremes found = {INFINITY, 0, INFINITY};

    for (long back = 1; back <= governor->decisions && back <= PAST_DECISIONS; back++) {
        struct ramp_decision past = governor->past[(governor->decisions - back) % PAST_DECISIONS];

        found.least_reached_w = lesser(found.least_reached_w, past.reached_w);
        found.most_limit_w = greater(found.most_limit_w, past.limit_w);
        found.least_slack_w = lesser(found.least_slack_w, past.slack_w);
        if (past.at_s <= since_s)
            break;
    }
    return found;
}

/* How far the power rose around some time, or with a `sign` of -1 fell. */
static double find_edge_w(const struct swing_meter *meter, double at_s, double sign)
{
    double before_w = INFINITY, after_w = -INFINITY;

    for (int step = 0; step < EDGE_STEPS; step++) {
        double early_s = at_s - step * SWING_STEP_S;
        double late_s = lesser(at_s + step * SWING_STEP_S + COUNTER_STEP_S, meter->known_s);
        double early_j = swing_meter_used_j(meter, early_s - COUNTER_STEP_S, early_s);
        double late_j = swing_meter_used_j(meter, late_s - COUNTER_STEP_S, late_s);

        before_w = lesser(before_w, sign * early_j / COUNTER_STEP_S);
        after_w = greater(after_w, sign * late_j / COUNTER_STEP_S);
    }
    return greater(after_w - before_w, 0);
}

/*
 * A counter does not say when within its step the power changed, so up to a quarter of that step's
 * change may belong on the other side of a window's start. That counts for both windows.
 */
static double find_doubt_j(const struct swing_meter *meter, double from_s)
{
    return COUNTER_STEP_S / 4 *
           (2 * find_edge_w(meter, from_s, 1) + find_edge_w(meter, from_s - meter->window_s, -1));
}

/*
 * The highest sum of limits at which no window that has begun can swing up by over `swing_w`. A cut
 * is taken to act late, and a raise at once.
 */
static double find_most_w(const struct ramp_governor *governor, const struct swing_meter *meter,
                          double now_s, double floor_w, double swing_w)
{
    double set_w = look_back(governor, meter->known_s - LIMIT_ACTS_S).most_limit_w;
    double slack_w = look_back(governor, now_s - SLACK_S).least_slack_w, most_w = INFINITY;
    double pending_s = now_s + LIMIT_ACTS_S - meter->known_s;

    for (int step = 0; meter->window_s - step * SWING_STEP_S > now_s - meter->known_s; step++) {
        double from_s = meter->known_s - step * SWING_STEP_S;
        double left_s = from_s + meter->window_s - meter->known_s;
        double left_j = swing_meter_left_j(meter, from_s, swing_w) - find_doubt_j(meter, from_s);
        double later_s = left_s - pending_s - DECISION_S; /* which a later decision can cut */

        if (later_s < 0) {
            most_w =
                lesser(most_w, greater(left_j / left_s, look_back(governor, now_s).most_limit_w));
            continue;
        }
        /* The first bound is a level that could stay, so that no raise needs a cut after it. */
        most_w = lesser(most_w, (left_j + slack_w * later_s) / left_s);
        left_j -= set_w * pending_s;
        most_w = lesser(most_w, (left_j + slack_w * later_s) / (DECISION_S + later_s));
        most_w = lesser(most_w, (left_j - floor_w * later_s) / DECISION_S);
    }
    return most_w;
}

static double find_limit_w(double need_w, double margin_w, struct setting_range range)
{
    return floor(clamp(need_w + margin_w, range.least_limit_w, range.found_limit_w));
}

/* The greatest margin over the GPUs' needs at which their limits add up to at most `sum_w`. */
static double find_margin_w(const double *needs_w, int gpus, struct setting_range range,
                            double sum_w)
{
    double low_w = -2.0 * range.found_limit_w, high_w = range.found_limit_w + 1;

    for (int i = 0; i < BISECTIONS; i++) {
        double margin_w = (low_w + high_w) / 2, limits_w = 0;

        for (int gpu = 0; gpu < gpus; gpu++)
            limits_w += find_limit_w(needs_w[gpu], margin_w, range);
        *(limits_w <= sum_w ? &low_w : &high_w) = margin_w;
    }
    return low_w;
}

/* Returns their sum. */
static double find_peaks(struct ramp_governor *governor, const struct gpu_readings *readings,
                         double *peaks_w)
{
    double sum_w = 0;

    for (int gpu = 0; gpu < readings->count; gpu++) {
        governor->readings_w[governor->decisions % PEAK_READINGS][gpu] =
            readings->gpus[gpu].power_w;
        peaks_w[gpu] = 0;
        for (int i = 0; i < PEAK_READINGS; i++)
            peaks_w[gpu] = fmax(peaks_w[gpu], governor->readings_w[i][gpu]);
        sum_w += peaks_w[gpu];
    }
    return sum_w;
}

/* A job is as slow as its slowest GPU, so all that reach their limits are to get the same one. */
static void find_needs(const struct ramp_governor *governor, const double *peaks_w, int gpus,
                       double *needs_w)
{
    double most_w = 0;

    for (int gpu = 0; gpu < gpus; gpu++)
        most_w = greater(most_w, peaks_w[gpu]);
    for (int gpu = 0; gpu < gpus; gpu++)
        needs_w[gpu] =
            peaks_w[gpu] > AT_LIMIT * governor->limits.each_w[gpu] ? most_w : peaks_w[gpu];
}

static void set_limits(struct ramp_limits *limits, const double *needs_w, int gpus,
                       struct setting_range range, double sum_w, double least_raise_w)
{
    double margin_w = find_margin_w(needs_w, gpus, range, sum_w);

    for (int gpu = 0; gpu < gpus; gpu++) {
        int limit_w = (int)find_limit_w(needs_w[gpu], margin_w, range), set_w = limits->each_w[gpu];

        if (!set_w || limit_w < set_w ||
            limit_w >= lesser(set_w + least_raise_w, range.found_limit_w))
            limits->each_w[gpu] = limit_w;
    }
}

static bool holds_any(const struct ramp_limits *limits, const struct gpu_readings *readings,
                      struct setting_range range)
{
    for (int gpu = 0; gpu < readings->count; gpu++) {
        int set_w = limits->each_w[gpu];

        if (readings->gpus[gpu].capped && set_w && set_w < range.found_limit_w &&
            readings->gpus[gpu].power_w > AT_LIMIT * set_w)
            return true;
    }
    return false;
}

static void remember(struct ramp_governor *governor, struct ramp_decision decision,
                     const double *peaks_w, int gpus)
{
    struct ramp_limits *limits = &governor->limits;

    governor->working_w = 0;
    for (int gpu = 0; gpu < gpus; gpu++) {
        decision.limit_w += limits->each_w[gpu];
        governor->working_w += lesser(peaks_w[gpu], limits->each_w[gpu]);
    }
    decision.reached_w = governor->holds ? decision.limit_w : governor->working_w;
    governor->past[governor->decisions++ % PAST_DECISIONS] = decision;
    governor->most_working_w = greater(governor->most_working_w, governor->working_w);
    limits->bind = governor->holds || decision.limit_w < governor->most_working_w;
}

void ramp_governor_decide(struct ramp_governor *governor, const struct swing_meter *meter,
                          const struct gpu_readings *readings, struct setting_range range,
                          double swing_w)
{
    struct ramp_limits *limits = &governor->limits;
    int gpus = readings->count;
    double now_s = readings->now_s, aim_w = RAMP_AIM * swing_w, sum_w = gpus * range.least_limit_w;
    double peaks_w[LIMITED_GPUS_MAX], needs_w[LIMITED_GPUS_MAX] = {0};
    double peak_w = find_peaks(governor, readings, peaks_w);
    struct ramp_decision decision = {.at_s = now_s};

    if (holds_any(limits, readings, range))
        governor->holds_until_s = now_s + HOLD_S;
    governor->holds = now_s < governor->holds_until_s;
    limits->safe_w = (int)find_limit_w(meter->idle_w / gpus, aim_w / gpus, range);
    if (isnan(meter->power_w)) {
        sum_w = lesser(gpus * limits->safe_w, look_back(governor, now_s).most_limit_w);
    } else if (governor->decisions > 0) {
        struct extremes window = look_back(governor, now_s - meter->window_s - DECISION_S / 2);

        sum_w = lesser(find_most_w(governor, meter, now_s, sum_w, aim_w),
                       window.least_reached_w + aim_w);
        decision.slack_w = greater(peak_w - swing_meter_mean_w(meter, PEAK_S), 0);
        find_needs(governor, peaks_w, gpus, needs_w);
    }
    set_limits(limits, needs_w, gpus, range, sum_w, LEAST_RAISE * swing_w / gpus);
    remember(governor, decision, peaks_w, gpus);
}

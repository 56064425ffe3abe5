/*
 * A power limit acts within a tenth of a second and slows only the work that needs it, so it is
 * used first. The safe settings are each GPU's even share as its limit, or a low clock where no
 * limit can hold it to that. Where GPUs take turns, or some are idle, they leave power unused, and
 * the settings are raised for as long as the total's peaks allow.
 *
 * The job may start to draw more at any moment, and may end just afterwards. So the settings are
 * above the safe ones only while the allowance that has been saved covers that overshoot, or while
 * a long window would absorb it.
 *
 * Cuts are immediate. A raise waits for a quiet period, which doubles whenever a raise has to be
 * undone, until it spans the job's slowest cycle of phases.
 *
 * Ranks that lower their own clocks to save energy make room, but that is gone at their next
 * baseline check, and a new limit spoils their profile. So while they do, a raise goes by the peak
 * that the job last had without them, and waits for longer than a profile takes to learn.
 * The next one waits for minutes.
 */
#include "policy/budget/governor.h"

#include <math.h>

/* As shares of the budget. */
#define CUT_ABOVE 0.997
#define AIM 0.99
#define CAREFUL_AIM 0.97 /* at the start, and while little of the allowance is left */
#define SAVING_AIM 0.95  /* of a cut while ranks save energy, so that it need not be repeated */
#define SAVING_RAISE_AIM 0.98 /* and of a raise, so that it need not be undone */

/* The most that a GPU is taken to draw at its lowest and top clocks, as shares of its own limit. */
#define LOW_CLOCK_DRAW 0.35
#define TOP_CLOCK_DRAW 1.25

#define SETTLE_S 0.35
#define LONG_WINDOW_S 5
#define LEAST_WAIT_S 2
#define LEAST_WAIT_WINDOWS 2
#define MOST_WAIT_S 300
#define WAIT_KEPT 0.8 /* after a raise that has held */
#define LARGE_EXCESS 1.1
#define MOST_RAISE 1.15
#define LEAST_SAVING_RAISE 1.025 /* that is worth a new profile */
#define PROFILE_STEPS 60

static double find_even_share_w(const struct governor *governor)
{
    return CAREFUL_AIM * governor->budget_w / governor->gpus;
}

static void set_limit(struct governor *governor, double limit_w)
{
    struct setting_range range = governor->range;

    governor->gpu_settings.limit_w = (int)clamp(limit_w, range.least_limit_w, range.found_limit_w);
}

static void set_clock(struct governor *governor, double mhz)
{
    struct setting_range range = governor->range;

    mhz = greater(mhz, range.low_mhz);
    governor->gpu_settings.core_mhz = mhz >= range.top_mhz ? 0 : (int)mhz;
}

static int clock_of(const struct governor *governor, struct gpu_settings settings)
{
    return settings.core_mhz ? settings.core_mhz : governor->range.top_mhz;
}

static double find_safe_mhz(const struct governor *governor)
{
    struct setting_range range = governor->range;
    double share_w = governor->budget_w / governor->gpus;

    if (range.least_limit_w > share_w)
        return range.low_mhz;
    if (governor->unlimited_w <= share_w)
        return range.top_mhz;
    return range.low_mhz + (range.top_mhz - range.low_mhz) *
                               (share_w / governor->unlimited_w - LOW_CLOCK_DRAW) /
                               (TOP_CLOCK_DRAW - LOW_CLOCK_DRAW);
}

/* How far the limit may be above the safe one, for a window to absorb an overshoot. */
static double find_headroom_w(const struct governor *governor, struct terms terms)
{
    double spare_j = (AIM - CAREFUL_AIM) * terms.budget_w * terms.window_s - governor->excess_j;

    if (terms.window_s < LONG_WINDOW_S || terms.violations == 0 || governor->safe.core_mhz)
        return 0;
    return greater(spare_j, 0) / REACTION_S / governor->gpus;
}

static bool is_above_safe(const struct governor *governor, double headroom_w)
{
    return governor->gpu_settings.limit_w > governor->safe.limit_w + headroom_w ||
           clock_of(governor, governor->gpu_settings) > clock_of(governor, governor->safe);
}

static void restart_observation(struct governor *governor)
{
    governor->quiet_s = governor->peak_w = 0;
    governor->throttled = governor->saving = false;
}

static void note_change(struct governor *governor, bool raised)
{
    governor->since_s = 0;
    governor->raised = raised;
    restart_observation(governor);
}

static double find_least_wait_s(struct terms terms)
{
    return greater(LEAST_WAIT_S, LEAST_WAIT_WINDOWS * terms.window_s);
}

void governor_open(struct governor *governor, int gpus, struct setting_range range, int unlimited_w,
                   struct terms terms)
{
    *governor = (struct governor){.gpus = gpus,
                                  .range = range,
                                  .unlimited_w = unlimited_w,
                                  .budget_w = terms.budget_w,
                                  .raise_wait_s = find_least_wait_s(terms)};
    set_limit(governor, find_even_share_w(governor));
    set_clock(governor, find_safe_mhz(governor));
    governor->safe = governor->gpu_settings;
}

static void note_cut(struct governor *governor)
{
    if (governor->raised)
        governor->raise_wait_s =
            greater(lesser(2 * governor->raise_wait_s, MOST_WAIT_S), governor->raise_wait_s);
    note_change(governor, false);
}

void governor_fall_back(struct governor *governor)
{
    struct gpu_settings settings = governor->gpu_settings;

    if (!is_above_safe(governor, 0))
        return;
    set_limit(governor, min_int(settings.limit_w, governor->safe.limit_w));
    set_clock(governor, min_int(clock_of(governor, settings), clock_of(governor, governor->safe)));
    note_cut(governor);
}

/* Half of the allowance is kept for the governor, whatever is spent on purpose. */
static bool must_be_careful(const struct allowance *allowance)
{
    double allowed = allowance->terms.violations * allowance->judged;

    return allowance_left(allowance) <= sqrt(allowed) &&
           allowance->over - allowance->excused >= allowed / 2;
}

/*
 * A large excess means that more GPUs have started working, so the limit heads for the even share.
 * Idle power does not fall with the clock, so the clock falls further than power must.
 * Settings that were taken to be safe, and needed a cut, were not.
 */
static void cut(struct governor *governor, double power_w, bool careful)
{
    struct gpu_settings settings = governor->gpu_settings;
    double aim = governor->has_plan ? SAVING_AIM : careful ? CAREFUL_AIM : AIM;
    double factor = aim * governor->budget_w / power_w;
    double even_w = find_even_share_w(governor), most_w = INFINITY;
    bool seemed_safe = !is_above_safe(governor, 0);

    if (power_w > LARGE_EXCESS * governor->budget_w || !governor->throttled)
        most_w = careful ? even_w : (settings.limit_w + even_w) / 2;
    if (settings.limit_w > governor->range.least_limit_w)
        set_limit(governor, lesser(factor * settings.limit_w, most_w));
    else if (clock_of(governor, settings) > governor->range.low_mhz)
        set_clock(governor, square(factor) * clock_of(governor, settings));
    else
        governor->exhausted = true;
    if (seemed_safe)
        governor->safe = governor->gpu_settings;
    note_cut(governor);
}

/* Near the top clock, power grows with about the clock's square. */
static void try_raise(struct governor *governor, const struct allowance *allowance)
{
    struct gpu_settings before = governor->gpu_settings;
    bool covered = allowance_covers_overshoot(allowance);
    double aim = !covered || must_be_careful(allowance) ? CAREFUL_AIM
                 : governor->saving                     ? SAVING_RAISE_AIM
                                                        : AIM;
    double factor = lesser(aim * governor->budget_w / governor->peak_w, MOST_RAISE);
    double most_mhz = covered ? INFINITY : (double)clock_of(governor, governor->safe);
    double most_w = covered
                        ? INFINITY
                        : governor->safe.limit_w + find_headroom_w(governor, allowance->terms) / 2;
    bool is_worthwhile =
        governor->throttled && factor > (governor->saving ? LEAST_SAVING_RAISE : 1);

    if (is_worthwhile && before.core_mhz)
        set_clock(governor, lesser(sqrt(factor) * before.core_mhz, most_mhz));
    else if (is_worthwhile && before.limit_w < most_w)
        set_limit(governor, lesser(factor * before.limit_w, most_w));
    if (governor->raised)
        governor->raise_wait_s =
            greater(WAIT_KEPT * governor->raise_wait_s, find_least_wait_s(allowance->terms));
    if (governor->gpu_settings.core_mhz != before.core_mhz ||
        governor->gpu_settings.limit_w != before.limit_w)
        note_change(governor, true);
    if (governor->raised && governor->has_plan)
        governor->raise_wait_s = greater(governor->raise_wait_s, MOST_WAIT_S);
    restart_observation(governor);
}

void governor_observe(struct governor *governor, const struct allowance *allowance, double seconds,
                      double level_w, bool capped)
{
    struct terms terms = allowance->terms;

    if (seconds > 0) {
        double above_w =
            power_history_mean_w(&allowance->history, seconds) - CAREFUL_AIM * terms.budget_w;
        governor->excess_j = greater(governor->excess_j + above_w * seconds, 0);
    }
    if (!allowance_covers_overshoot(allowance) &&
        is_above_safe(governor, find_headroom_w(governor, terms))) {
        governor_fall_back(governor);
        return;
    }
    if (seconds == 0) {
        note_change(governor, governor->raised);
        return;
    }
    governor->since_s += seconds;
    governor->quiet_s += seconds;
    governor->throttled |= capped || governor->gpu_settings.core_mhz;
    if (governor->since_s <= SETTLE_S)
        return;

    /* The window may still hold readings from before the change, which say nothing of it. */
    double span_s = greater(lesser(governor->since_s - SETTLE_S, terms.window_s), seconds);
    double recent_w = power_history_mean_w(&allowance->history, span_s);
    double known_w = isnan(level_w) ? recent_w : lesser(level_w, recent_w);

    double limit_w = max_int(governor->gpu_settings.limit_w, 1);

    governor->peak_w = greater(governor->peak_w, known_w);
    if (governor->saving)
        governor->peak_w = greater(governor->peak_w, governor->peak_ratio * limit_w);
    else if (governor->since_s >= SETTLE_S + terms.window_s)
        governor->peak_ratio = governor->peak_w / limit_w;
    if (known_w > CUT_ABOVE * terms.budget_w)
        cut(governor, known_w, must_be_careful(allowance));
    else if (governor->quiet_s >= greater(governor->raise_wait_s,
                                          governor->saving ? PROFILE_STEPS * governor->step_s : 0))
        try_raise(governor, allowance);
}

/*
 * A power limit acts within a tenth of a second and slows only the work that needs it, so it is
 * used first. It starts at each GPU's even share, which cannot break the budget. Where GPUs take
 * turns, or some are idle, that leaves power unused, and the limit is raised for as long as the
 * total's peaks allow. Below the lowest limit that the GPUs accept, the clock comes down.
 *
 * Cuts are immediate. A raise waits for a quiet period, which doubles whenever a raise has to be
 * undone, until it spans the job's slowest cycle of phases.
 *
 * Ranks that lower their own clocks to save energy make room, but that is gone at their next
 * baseline check, and a new limit spoils their profile. So while they do, a raise goes by the peak
 * that the job last had without them, and waits for longer than a profile takes to learn.
 */
#include "policy/budget/governor.h"

#include <math.h>

/* As shares of the budget. */
#define CUT_ABOVE 0.997
#define AIM 0.99
#define CAREFUL_AIM 0.97 /* at the start, and while little of the allowance is left */
#define CAUTIOUS_AIM 0.9 /* beyond the even share, until the allowance could cover a mistake */

#define SETTLE_S 0.25
#define LEAST_WAIT_S 2
#define LEAST_WAIT_WINDOWS 2
#define MOST_WAIT_S 300
#define WAIT_KEPT 0.8 /* after a raise that has held */
#define LARGE_EXCESS 1.1
#define MOST_RAISE 1.15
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

    governor->gpu_settings.core_mhz = mhz >= range.top_mhz ? 0 : (int)greater(mhz, range.low_mhz);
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

static void take_budget(struct governor *governor, struct terms terms)
{
    governor->budget_w = terms.budget_w;
    governor->raise_wait_s = find_least_wait_s(terms);
    governor->exhausted = false;
    set_limit(governor, find_even_share_w(governor));
    if (governor->gpu_settings.limit_w > governor->range.least_limit_w)
        governor->gpu_settings.core_mhz = 0;
    note_change(governor, false);
}

void governor_open(struct governor *governor, int gpus, struct setting_range range,
                   struct terms terms)
{
    *governor = (struct governor){.gpus = gpus, .range = range};
    take_budget(governor, terms);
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
 */
static void cut(struct governor *governor, double power_w, bool careful)
{
    struct gpu_settings settings = governor->gpu_settings;
    double factor = (careful ? CAREFUL_AIM : AIM) * governor->budget_w / power_w;
    double even_w = find_even_share_w(governor), most_w = INFINITY;

    if (power_w > LARGE_EXCESS * governor->budget_w || !governor->throttled)
        most_w = careful ? even_w : (settings.limit_w + even_w) / 2;
    if (settings.limit_w > governor->range.least_limit_w)
        set_limit(governor, lesser(factor * settings.limit_w, most_w));
    else if (settings.core_mhz != governor->range.low_mhz)
        set_clock(governor, square(factor) *
                                (settings.core_mhz ? settings.core_mhz : governor->range.top_mhz));
    else
        governor->exhausted = true;
    if (governor->raised)
        governor->raise_wait_s =
            greater(lesser(2 * governor->raise_wait_s, MOST_WAIT_S), governor->raise_wait_s);
    note_change(governor, false);
}

static bool can_afford_window(const struct allowance *allowance, double reading_s)
{
    return allowance_left(allowance) + allowance->excused >=
           1 + allowance->terms.window_s / reading_s;
}

/* Near the top clock, power grows with about the clock's square. */
static void try_raise(struct governor *governor, const struct allowance *allowance,
                      double reading_s)
{
    bool careful = must_be_careful(allowance);
    struct gpu_settings before = governor->gpu_settings;
    double room = governor->budget_w / governor->peak_w, most_w = find_even_share_w(governor);
    double factor = lesser((careful ? CAREFUL_AIM : AIM) * room, MOST_RAISE);

    if (!careful && can_afford_window(allowance, reading_s))
        most_w = INFINITY;
    else if (!careful)
        most_w = greater(most_w, CAUTIOUS_AIM * room * before.limit_w);

    if (governor->throttled && factor > 1 && before.core_mhz)
        set_clock(governor, sqrt(factor) * before.core_mhz);
    else if (governor->throttled && factor > 1 && before.limit_w < most_w)
        set_limit(governor, lesser(factor * before.limit_w, most_w));
    if (governor->raised)
        governor->raise_wait_s =
            greater(WAIT_KEPT * governor->raise_wait_s, find_least_wait_s(allowance->terms));
    if (governor->gpu_settings.core_mhz != before.core_mhz ||
        governor->gpu_settings.limit_w != before.limit_w)
        note_change(governor, true);
    restart_observation(governor);
}

void governor_observe(struct governor *governor, const struct allowance *allowance, double seconds,
                      double level_w, bool capped)
{
    struct terms terms = allowance->terms;

    if (terms.budget_w != governor->budget_w) {
        take_budget(governor, terms);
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
        try_raise(governor, allowance, seconds);
}

/*
 * Coordinate descent: each job in turn takes its best delay, given the others'. The peak alone is a
 * poor guide, since moving one job seldom lowers all of many equal peaks. So the first sweeps lower
 * the sum of exp(sharpness * power) instead, ever more sharply, and only the last lower the peak.
 * While work remains, the search starts again with some jobs or all of them moved at random.
 *
 * A job repeats, so the rest of the site matters to it only as folded onto one period: by sums for
 * the smooth measure, and by maxima for the peak. Trying a delay then costs a period, not a
 * horizon.
 */
#include "site/sizing/stagger.h"

#include <string.h>

#include "base/random.h"

enum { SMOOTH_SWEEPS = 12, PEAK_SWEEPS = 4, ROUNDS_MAX = 1000, TRIES_LEAST = 8 };

/* In array elements. The first round may use MOST_WORK; others start only below USUAL_WORK. */
#define MOST_WORK 8e9
#define USUAL_WORK 6e8
#define MOVE_WORK 4e5
#define EXP_WORK 16

/* Sharpness, times the height of the peak above the mean. */
#define SMOOTHEST 3.0
#define SHARPEST 60.0

/* These keep every exponential, and the products of several, well within a double. */
#define JOB_EXPONENT_MAX 150.0
#define SITE_EXPONENT_MAX 300.0

struct search {
    const struct mix *mix;
    struct stagger_goal goal;
    struct random random;
    long windows;
    double swing_w; /* the widest range of any one job */
    double work;
    int *delays_s;
    double *site;   /* for each window, its power or the exponential of that */
    double *levels; /* the same for one trace, from its longest delay on */
    double *folded;
};

/* One trace, as laid out in `levels`. */
struct view {
    long period; /* or the count of windows, if that is less */
    int max_delay_s, tries;
    long count;
};

static struct view view_of(const struct search *search, const struct job_trace *trace)
{
    struct view view = {
        .period = trace->ticks < search->windows ? trace->ticks : search->windows,
        .max_delay_s = min_int(search->goal.max_delay_s, job_trace_phases(trace) - 1),
    };

    view.tries =
        (int)lesser(greater(MOVE_WORK / (double)view.period, TRIES_LEAST), view.max_delay_s + 1);
    view.count = view.period + (long)view.max_delay_s * trace->rate;
    return view;
}

static const double *delayed(const struct search *search, struct view view, int delay_s)
{
    return search->levels + (long)(view.max_delay_s - delay_s) * search->mix->rate;
}

/* Tries every delay, or if that is too much work a sample. Only a real gain moves the job. */
static int choose_delay(struct search *search, struct view view, bool smooth, int delay_s)
{
    double least = INFINITY;
    int best_s = delay_s;

    for (int try = 0; try <= view.tries; try++) {
        const double *levels = delayed(search, view, delay_s);
        double cost = smooth ? series_dot(search->folded, levels, view.period)
                             : series_max_sum(search->folded, levels, view.period, least);
        if (cost < least * (1 - 1e-12)) {
            least = cost;
            best_s = delay_s;
        }
        delay_s = view.tries > view.max_delay_s
                      ? min_int(try, view.max_delay_s)
                      : random_below(&search->random, view.max_delay_s + 1);
    }
    return best_s;
}

static int move(struct search *search, struct view view, bool smooth, int delay_s)
{
    const double *before = delayed(search, view, delay_s);
    double *folded = search->folded;

    series_fold(folded, view.period, smooth ? SERIES_ADD : SERIES_MAX, search->site,
                search->windows);
    for (long i = 0; i < view.period; i++)
        folded[i] = smooth ? folded[i] / before[i] : folded[i] - before[i];

    int chosen_s = choose_delay(search, view, smooth, delay_s);
    if (chosen_s == delay_s)
        return delay_s;
    const double *after = delayed(search, view, chosen_s);
    for (long i = 0; i < view.period; i++)
        folded[i] = smooth ? after[i] / before[i] : after[i] - before[i];
    series_spread(search->site, search->windows, smooth ? SERIES_MULTIPLY : SERIES_ADD, folded,
                  view.period);
    return chosen_s;
}

static void exponentiate(double *values, long count, double sharpness)
{
    double most = series_max(values, count);

    for (long i = 0; i < count; i++)
        values[i] = exp(greater(sharpness * (values[i] - most), -SITE_EXPONENT_MAX));
}

/* Fills `site` with the power in each window, and returns the peak. */
static double compose(struct search *search)
{
    mix_compose(search->mix, search->delays_s, search->goal.horizon, search->site, search->folded);
    series_roll(search->site, search->goal.horizon, search->goal.window, search->site);
    return series_max(search->site, search->windows);
}

/* Moves each job once: by the smooth measure, or if `focus` is 0 by the peak. */
static bool sweep(struct search *search, double focus)
{
    const struct mix *mix = search->mix;
    double height_w = compose(search) - series_mean(search->site, search->windows);
    double sharpness = focus / greater(height_w, search->swing_w * focus / JOB_EXPONENT_MAX);
    int *delay_s = search->delays_s;
    bool smooth = focus > 0, moved = false;

    if (smooth)
        exponentiate(search->site, search->windows, sharpness);
    for (const struct job_trace *trace = mix->traces; trace < mix->traces + mix->trace_count;
         trace++) {
        struct view view = view_of(search, trace);

        job_trace_levels(trace, search->goal.window, view.period - view.count, view.count,
                         search->levels);
        if (smooth)
            exponentiate(search->levels, view.count, sharpness);
        for (int copy = 0; copy < trace->copies; copy++, delay_s++) {
            int before_s = *delay_s;
            *delay_s = move(search, view, smooth, before_s);
            moved |= *delay_s != before_s;
        }
    }
    return moved;
}

static void scatter(struct search *search, double share)
{
    const struct mix *mix = search->mix;
    int *delay_s = search->delays_s;

    for (int i = 0; i < mix->trace_count; i++) {
        int choices = view_of(search, &mix->traces[i]).max_delay_s + 1;

        for (int copy = 0; copy < mix->traces[i].copies; copy++, delay_s++)
            if (random_uniform(&search->random) < share)
                *delay_s = random_below(&search->random, choices);
    }
}

/* Makes room for the search, and finds the widest swing and the work of a sweep. */
static bool prepare(struct search *search, struct arena *arena)
{
    const struct mix *mix = search->mix;
    const struct job_trace *end = mix->traces + mix->trace_count;
    double windows = (double)search->windows, longest = 0;

    search->work = EXP_WORK * windows;
    for (const struct job_trace *trace = mix->traces; trace < end; trace++) {
        struct view view = view_of(search, trace);

        longest = greater(longest, (double)view.count);
        search->work += windows + EXP_WORK * (double)view.count +
                        trace->copies * (2 * windows + (view.tries + 8) * (double)view.period);
    }
    search->delays_s = NEW(arena, int, mix->copies);
    search->site = NEW(arena, double, search->goal.horizon);
    search->folded = NEW(arena, double, search->goal.horizon);
    search->levels = NEW(arena, double, longest);
    if (arena->failed)
        return false;

    for (const struct job_trace *trace = mix->traces; trace < end; trace++) {
        struct view view = view_of(search, trace);
        double *levels_w = search->levels;

        job_trace_levels(trace, search->goal.window, view.period - view.count, view.count,
                         levels_w);
        double most_w = series_max(levels_w, view.count);
        for (long i = 0; i < view.count; i++)
            search->swing_w = greater(search->swing_w, most_w - levels_w[i]);
    }
    return true;
}

/* Returns the number of sweeps made. A round that starts near the best skips the smoothest ones. */
static int descend(struct search *search, bool from_scratch)
{
    double share = lesser(MOST_WORK / search->work / (SMOOTH_SWEEPS + PEAK_SWEEPS), 1);
    int smooth = (int)ceil(share * SMOOTH_SWEEPS), peak = (int)ceil(share * PEAK_SWEEPS), made = 0;

    for (int i = from_scratch ? 0 : smooth / 2; i < smooth; i++, made++)
        sweep(search, SMOOTHEST * pow(SHARPEST / SMOOTHEST, (double)i / smooth));
    for (bool moved = true; moved && peak > 0; peak--, made++)
        moved = sweep(search, 0);
    return made;
}

bool stagger(const struct mix *mix, struct stagger_goal goal, int *delays_s, struct error *error)
{
    SCRATCH(scratch);
    struct search search = {mix, goal, random_stream(goal.seed, 0),
                            .windows = goal.horizon - goal.window + 1};
    size_t size = (size_t)mix->copies * sizeof *delays_s;

    if (!prepare(&search, &scratch))
        return fail_memory(error);
    double least_w = compose(&search), work = 0;
    memset(delays_s, 0, size);
    if (goal.max_delay_s == 0 || search.swing_w < 1e-9 * least_w || search.swing_w == 0)
        return true;

    for (int round = 0; round < ROUNDS_MAX && work < USUAL_WORK; round++) {
        bool from_scratch = round % 3 == 0;

        memcpy(search.delays_s, delays_s, size);
        scatter(&search, from_scratch ? 1 : greater(0.25, 2.0 / mix->copies));
        work += descend(&search, from_scratch) * search.work;

        double peak_w = compose(&search);
        if (peak_w < least_w * (1 - 1e-12)) {
            least_w = peak_w;
            memcpy(delays_s, search.delays_s, size);
        }
    }
    return true;
}

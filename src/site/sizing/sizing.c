#include "site/sizing/sizing.h"

#include "base/random.h"
#include "base/stats.h"
#include "site/sizing/stagger.h"

enum { HORIZON_TICKS_MAX = 1 << 25, STARTS_LEAST = 20, LEVELS = 1 << 16, HALVINGS = 40 };

/* A capacity is read from the random starts only if this many windows are expected above it. */
enum { TAIL_LEAST = 10 };

#define JOB_TICKS_MAX 2e10
#define STARTS_WORK 6e9 /* in array elements processed */
#define WINDOW_WORK 12
#define CUT_MAX 0.25 /* beyond this, a power limit may cost more work than it sheds power */

/* A short trace that is briefer than this, or stays below this share of its rating, shows no work.
 */
#define STARTUP_S 10
#define IDLE_SHARE 0.25

struct workspace {
    struct sizing *sizing;
    long horizon, windows[SIZING_WINDOWS_MAX]; /* in ticks */
    double *power_w, *levels_w;
    int *delays_s;
    double *counts; /* a histogram of the power in the random starts' windows */
};

bool sizing_terms_check(const struct sizing_terms *terms, struct error *error)
{
    for (int i = 0; i < terms->window_count; i++) {
        double ticks = terms->windows_s[i] * RATE_MAX;

        if (ticks < 0.5 || fabs(ticks - round(ticks)) > 1e-6 * ticks)
            return refuse(error, "a window of %g s cannot be composed (write a multiple of 10 ms)",
                          terms->windows_s[i]);
        if (terms->windows_s[i] > terms->horizon_s)
            return refuse(error, "the horizon, %g s, is shorter than the window of %g s",
                          terms->horizon_s, terms->windows_s[i]);
    }
    if (!(terms->risk > 0 && terms->risk <= RISK_MAX))
        return refuse(error, "the risk must be above zero and at most %g%% (write 0.1%%)",
                      100 * RISK_MAX);
    return terms->slowdown <= CUT_MAX ||
           refuse(error, "the slowdown may be at most %g%%", 100 * CUT_MAX);
}

/* Finds all that does not depend on when the jobs start. */
static void measure_traces(struct workspace *space)
{
    struct sizing *sizing = space->sizing;
    double shares[SIZING_WINDOWS_MAX] = {0};

    for (int i = 0; i < sizing->mix.trace_count; i++) {
        const struct job_trace *trace = &sizing->mix.traces[i];
        struct trace_stats stats = job_trace_stats(trace, space->windows[0], space->levels_w);

        sizing->trace_stats[i] = stats;
        sizing->gpus += (double)trace->copies * trace->gpus;
        sizing->nameplate_w += trace->copies * job_trace_rated_w(trace);
        sizing->mean_w += trace->copies * stats.mean_w;
        sizing->coincident_w += trace->copies * stats.peak_w;
        sizing->least_risk = greater(sizing->least_risk, stats.least_risk);
        for (int w = 0; w < sizing->terms.window_count; w++) {
            job_trace_levels(trace, space->windows[w], 0, trace->ticks, space->levels_w);
            double share = series_max(space->levels_w, trace->ticks) / job_trace_rated_w(trace);
            sizing->busiest = w == 0 && share > shares[0] ? i : sizing->busiest;
            shares[w] = greater(shares[w], share);
        }
    }
    sizing->energy_j = sizing->mean_w * sizing->terms.horizon_s;
    for (int w = 0; w < sizing->terms.window_count; w++)
        sizing->scenarios[SYNCHRONOUS].peaks_w[w] = shares[w] * sizing->nameplate_w;
}

/* Leaves the levels over the first window in `levels_w`, and returns how many there are. */
static long find_peaks(struct workspace *space, double *peaks_w)
{
    long count = 0;

    for (int w = space->sizing->terms.window_count; w-- > 0;) {
        count = series_roll(space->power_w, space->horizon, space->windows[w], space->levels_w);
        peaks_w[w] = series_max(space->levels_w, count);
    }
    return count;
}

static void arrange(struct workspace *space, enum arrangement arrangement, const int *delays_s,
                    struct band *band)
{
    mix_compose(&space->sizing->mix, delays_s, space->horizon, space->power_w, space->levels_w);
    long count = find_peaks(space, space->sizing->scenarios[arrangement].peaks_w);

    band->count = count < BAND_COLUMNS ? (int)count : BAND_COLUMNS;
    for (int i = 0; i < band->count; i++) {
        long first = i * count / band->count, end = (i + 1) * count / band->count;

        band->at_s[i] = (double)first / space->sizing->mix.rate;
        band->mean_w[i] = series_mean(space->levels_w + first, end - first);
        band->low_w[i] = band->high_w[i] = series_max(space->levels_w + first, end - first);
        for (long at = first; at < end; at++)
            band->low_w[i] = lesser(band->low_w[i], space->levels_w[at]);
    }
}

static int count_starts(const struct workspace *space)
{
    const struct mix *mix = &space->sizing->mix;
    double horizon = (double)space->horizon;
    double work = horizon * (mix->trace_count + WINDOW_WORK * space->sizing->terms.window_count);

    for (int i = 0; i < mix->trace_count; i++)
        work += mix->traces[i].copies * lesser((double)mix->traces[i].ticks, horizon);
    return (int)clamp(STARTS_WORK / work, STARTS_LEAST, STARTS_MAX);
}

/* Starts each job at any second of its trace, and returns the number of windows seen. */
static long start_at_random(struct workspace *space, int start, double *peaks_w)
{
    const struct sizing *sizing = space->sizing;
    struct random random = random_stream(sizing->terms.seed, 1 + (uint64_t)start);
    double scale = LEVELS / greater(sizing->coincident_w, 1e-9);
    int *delay_s = space->delays_s;

    for (int i = 0; i < sizing->mix.trace_count; i++) {
        const struct job_trace *trace = &sizing->mix.traces[i];
        for (int copy = 0; copy < trace->copies; copy++)
            *delay_s++ = random_below(&random, job_trace_phases(trace));
    }
    mix_compose(&sizing->mix, space->delays_s, space->horizon, space->power_w, space->levels_w);
    long count = find_peaks(space, peaks_w);
    for (long i = 0; i < count; i++)
        space->counts[(int)clamp(space->levels_w[i] * scale, 0, LEVELS - 1)]++;
    return count;
}

static void try_random_starts(struct workspace *space)
{
    struct sizing *sizing = space->sizing;
    struct scenario *scenario = &sizing->scenarios[AT_RANDOM];
    double peaks_w[STARTS_MAX][SIZING_WINDOWS_MAX] = {0}, tail = 0;
    int level = LEVELS - 1;

    sizing->starts = count_starts(space);
    for (int start = 0; start < sizing->starts; start++)
        tail += sizing->terms.risk * (double)start_at_random(space, start, peaks_w[start]);
    for (int w = 0; w < sizing->terms.window_count; w++) {
        double other_w[STARTS_MAX], *sorted_w = w == 0 ? sizing->random_peaks_w : other_w;

        for (int start = 0; start < sizing->starts; start++)
            sorted_w[start] = peaks_w[start][w];
        sort_ascending(sorted_w, sizing->starts);
        scenario->peaks_w[w] = sorted_w[sizing->starts / 2];
    }

    /* With too few windows to place so small a tail, only the worst case is safe. */
    for (double above = space->counts[level]; tail >= TAIL_LEAST && level > 0 && above <= tail;)
        above += space->counts[--level];
    scenario->capacity_w = sizing->tail_w = sizing->coincident_w * (level + 1) / LEVELS;
    for (int higher = level + 1; higher < LEVELS; higher++)
        sizing->tail_w +=
            sizing->coincident_w * (higher - level) / LEVELS * space->counts[higher] / tail;
}

static double share_above(const struct workspace *space, double limit_w)
{
    double all_w = 0, above_w = 0;

    for (long i = 0; i < space->horizon; i++) {
        all_w += space->power_w[i];
        above_w += greater(space->power_w[i] - limit_w, 0);
    }
    return all_w > 0 ? above_w / all_w : 0;
}

/* Clips `power_w` as low as the slowdown allows. Work is lost in proportion to the energy cut. */
static void control(struct workspace *space)
{
    struct sizing *sizing = space->sizing;
    double high_w = series_max(space->power_w, space->horizon), low_w = high_w * (1 - CUT_MAX);

    for (int halving = 0; halving < HALVINGS; halving++) {
        double limit_w = (low_w + high_w) / 2;
        *(share_above(space, limit_w) <= sizing->terms.slowdown ? &high_w : &low_w) = limit_w;
    }
    sizing->control_limit_w = high_w;
    sizing->control_loss = share_above(space, high_w);
    for (long i = 0; i < space->horizon; i++)
        space->power_w[i] = lesser(space->power_w[i], high_w);
    find_peaks(space, sizing->scenarios[CONTROLLED].peaks_w);
}

/* Fewer jobs smooth each other less, so a budget below the capacity goes by their own peaks. */
static double gpus_within(const struct sizing *sizing, double capacity_w)
{
    double budget_w = sizing->terms.budget_w;

    if (budget_w < capacity_w || capacity_w <= 0)
        capacity_w = greater(capacity_w, sizing->coincident_w);
    return floor(sizing->gpus * budget_w / capacity_w);
}

static void find_savings(struct sizing *sizing)
{
    bool supported = sizing_is_supported(sizing);

    for (enum arrangement each = 0; each < ARRANGEMENTS; each++) {
        struct scenario *scenario = &sizing->scenarios[each];

        if (each != AT_RANDOM)
            scenario->capacity_w = scenario->peaks_w[0];
        double saved_mw = (sizing->nameplate_w - scenario->capacity_w) / 1e6;
        scenario->capital = supported ? saved_mw * sizing->terms.capital_per_mw : NAN;
        scenario->gpus = supported ? gpus_within(sizing, scenario->capacity_w) : NAN;
    }
}

static enum counted_at count_job(const struct sizing *sizing, int index, double *job_w)
{
    const struct job_trace *trace = &sizing->mix.traces[index];
    const struct trace_stats *stats = &sizing->trace_stats[index];
    double highest_w = series_max(trace->power_w, trace->ticks), rated_w = job_trace_rated_w(trace);

    *job_w = stats->peak_w;
    if (stats->least_risk <= sizing->terms.risk)
        return AT_PEAK;
    if (job_trace_length_s(trace) < STARTUP_S || highest_w < IDLE_SHARE * rated_w) {
        *job_w = greater(rated_w, highest_w);
        return AT_RATING;
    }
    if (stats->least_risk < 1)
        return AT_PEAK;
    *job_w = highest_w;
    return AT_HIGHEST_READING;
}

/*
 * The aligned peak is one shift of the traces among many, so only the sum of their peaks is safe
 * without a risk. The level for a risk does not scale either: a rare spike that one mix stays
 * clear of becomes common among ten. The mean of the windows beyond that level does scale.
 */
static bool find_answer(struct sizing *sizing, struct arena *arena, struct error *error)
{
    SCRATCH(scratch);
    const struct mix *mix = &sizing->mix;
    struct answer *answer = &sizing->answer;
    double *rated_w = NEW(&scratch, double, mix->trace_count);
    double *peaks_w = NEW(&scratch, double, mix->trace_count);
    double budget_w = isnan(sizing->terms.budget_w) ? sizing->nameplate_w : sizing->terms.budget_w;

    *answer = (struct answer){budget_w, NEW(arena, enum counted_at, mix->trace_count),
                              .job_w = NEW(arena, double, mix->trace_count)};
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    for (int i = 0; i < mix->trace_count; i++) {
        rated_w[i] = job_trace_rated_w(&mix->traces[i]);
        peaks_w[i] = sizing->trace_stats[i].peak_w;
        answer->counted_at[i] = count_job(sizing, i, &answer->job_w[i]);
        answer->traces_at[answer->counted_at[i]]++;
        if (sizing_needed_s(sizing, i) > answer->pilot_s) {
            answer->pilot_s = sizing_needed_s(sizing, i);
            answer->slowest = i;
        }
    }

    struct mix_needs at_risk = {peaks_w, sizing->scenarios[AT_RANDOM].capacity_w, sizing->tail_w};
    answer->by_rating = fit_jobs(mix, (struct mix_needs){.job_w = rated_w}, budget_w, arena);
    answer->by_peaks = fit_jobs(mix, (struct mix_needs){.job_w = answer->job_w}, budget_w, arena);
    answer->by_risk = fit_jobs(mix, at_risk, budget_w, arena);
    return !arena->failed || fail_memory(error);
}

struct phrase phrase_of_pilot(double length_s)
{
    bool in_days = length_s > 2 * DAY_S;
    double count = ceil(length_s / (in_days ? DAY_S : HOUR_S));

    return phrase_format("%s %s%s", phrase_of_count(count).text, in_days ? "day" : "hour",
                         plural(count));
}

static void warn_of_short_traces(const struct sizing *sizing, struct warnings *warnings)
{
    const struct job_trace *slowest = &sizing->mix.traces[sizing->answer.slowest];

    warnings->count = min_int(warnings->count, WARNINGS_MAX - 1); /* this one matters most */
    warn(warnings,
         "the traces are too short for a risk of %g%%, so all jobs are taken to peak at once: "
         "%.200s has %s, and would need about %s",
         100 * sizing->terms.risk, slowest->name, phrase_of_time(job_trace_length_s(slowest)).text,
         phrase_of_pilot(sizing->answer.pilot_s).text);
}

bool sizing_make(const struct mix *mix, const struct sizing_terms *terms, struct arena *arena,
                 struct sizing *sizing, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    double horizon = floor(terms->horizon_s * mix->rate + 1e-3);
    const struct job_trace *longest = mix->traces;
    struct workspace space = {.sizing = sizing};

    if (horizon > HORIZON_TICKS_MAX || horizon * mix->copies > JOB_TICKS_MAX)
        return refuse(error, "%d jobs over %g s are too many to compose (shorten the horizon)",
                      mix->copies, terms->horizon_s);
    space.horizon = (long)horizon;
    for (int w = 0; w < terms->window_count; w++)
        space.windows[w] = lround(clamp(terms->windows_s[w] * mix->rate, 1, horizon));
    for (int i = 0; i < mix->trace_count; i++)
        longest = mix->traces[i].ticks > longest->ticks ? &mix->traces[i] : longest;

    *sizing = (struct sizing){*mix, *terms,
                              .trace_stats = NEW(arena, struct trace_stats, mix->trace_count),
                              .delays_s = NEW(arena, int, mix->copies)};
    space.power_w = NEW(&scratch, double, space.horizon);
    space.levels_w = NEW(&scratch, double, greater(horizon, (double)longest->ticks));
    space.delays_s = NEW(&scratch, int, mix->copies);
    space.counts = NEW(&scratch, double, LEVELS);
    if (scratch.failed || arena->failed)
        return fail_memory(error);

    measure_traces(&space);
    if (sizing->mean_w <= 0)
        return refuse(error, "the traces show no power at all");
    arrange(&space, ALIGNED, space.delays_s, &sizing->aligned);
    try_random_starts(&space);

    struct stagger_goal goal = {space.windows[0], space.horizon,
                                (int)lesser(terms->max_delay_s, 1e9), terms->seed};
    if (!stagger(mix, goal, sizing->delays_s, error))
        return false;
    arrange(&space, STAGGERED, sizing->delays_s, &sizing->staggered);
    control(&space);
    find_savings(sizing);
    if (!find_answer(sizing, arena, error))
        return false;
    if (!sizing_is_supported(sizing))
        warn_of_short_traces(sizing, warnings);
    if (longest->ticks > space.horizon)
        warn(warnings,
             "the horizon is shorter than %.200s, so the aligned and staggered peaks miss part of "
             "it",
             longest->name);
    return true;
}

/*
 * Three fits, each on the measured operation times. An operation's time is a smoothing spline in
 * 1/clock, which follows a clock more closely the more samples it has. Where the noise is known, it
 * is the stiffest spline that the samples allow, and so a line unless they show a bend. The step
 * time that the graph does not explain is fitted as a delay for each transfer and one fixed
 * overhead. Power is inferred from whole steps, which is all that energy counters resolve.
 */
#include "plan/calibrate.h"

#include <math.h>

#include "base/least_squares.h"
#include "base/stats.h"
#include "plan/timeline.h"

/* Adds that the line through the points (`at[i]`, x[i]) changes slope by about `deviation`. */
static void least_squares_smooth(struct least_squares *problem, const double *at, int count,
                                 double deviation)
{
    for (int i = 1; i + 1 < count; i++) {
        double row[UNKNOWNS_MAX] = {0};

        row[i - 1] = 1 / (at[i] - at[i - 1]);
        row[i + 1] = 1 / (at[i + 1] - at[i]);
        row[i] = -row[i - 1] - row[i + 1];
        least_squares_add(problem, row, 0, deviation);
    }
}

/* Adds `weight` to `row`, shared between the knots on each side of `x`. Knots are ascending. */
static void spread_over_knots(const double *knots, int count, double x, double weight, double *row)
{
    int left = 0;

    if (count == 1) {
        row[0] += weight;
        return;
    }
    while (left + 2 < count && knots[left + 1] <= x)
        left++;
    double share = (x - knots[left]) / (knots[left + 1] - knots[left]);
    row[left] += weight * (1 - share);
    row[left + 1] += weight * share;
}

/* The value at `x` of the line through the points (`knots[i]`, `values[i]`). */
static double read_between_knots(const double *knots, int count, double x, const double *values)
{
    double row[UNKNOWNS_MAX] = {0}, value = 0;

    spread_over_knots(knots, count, x, 1, row);
    for (int i = 0; i < count; i++)
        value += row[i] * values[i];
    return value;
}

/*
 * The power fit takes a rank's energy in a step as its scale times the curve's power over each
 * operation, plus idle power while it waits. That is linear in the curve and linear in the scales,
 * so the two are fitted alternately. Waiting takes much the same share of every trial, which leaves
 * idle power poorly determined; a weak prior holds it near the typical value.
 */

enum { POWER_KNOTS = 12 };

/* One piecewise-linear curve of working power against clock, scaled for each rank. */
struct power_fit {
    int knots;
    double top_mhz;
    double knot_at[POWER_KNOTS]; /* as shares of the top clock */
    double knot_w[POWER_KNOTS];
    double *scale; /* of each rank */
    double idle_w;
};

enum { ALTERNATIONS = 30 };

/* Deviations: of a step's energy, relative to it; of the others, relative to working power. */
#define ENERGY_DEVIATION 0.005
#define IDLE_DEVIATION 0.05
#define POWER_BEND_DEVIATION 0.5

/* One rank in one trial. */
struct sample {
    int rank;
    double working_s[POWER_KNOTS], waiting_s, energy_j, deviation_j;
};

static struct sample take_sample(const struct graph *graph, const struct trial *trial, int rank,
                                 const struct power_fit *fit)
{
    struct sample sample = {rank, .waiting_s = trial->step_s[rank],
                            .energy_j = trial->energy_j[rank]};

    sample.deviation_j = sample.energy_j * hypot(ENERGY_DEVIATION, trial->metering_error);
    for (int op = graph->first[rank]; op < graph->first[rank + 1]; op++) {
        double working_s = pass_activity(graph->ops[op].pass) * trial->op_s[op];

        spread_over_knots(fit->knot_at, fit->knots, trial->core_mhz[op] / fit->top_mhz, working_s,
                          sample.working_s);
        sample.waiting_s -= working_s;
    }
    sample.waiting_s = greater(sample.waiting_s, 0);
    return sample;
}

static bool fit_power_curve(const struct sample *samples, int count, struct power_fit *fit)
{
    struct least_squares problem = {.unknowns = fit->knots + 1};
    int idle = fit->knots, top = fit->knots - 1;
    double top_w = fit->knot_w[top], x[UNKNOWNS_MAX];

    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        double row[UNKNOWNS_MAX];
        for (int k = 0; k < fit->knots; k++)
            row[k] = fit->scale[sample->rank] * sample->working_s[k];
        row[idle] = sample->waiting_s;
        least_squares_add(&problem, row, sample->energy_j, sample->deviation_j);
    }
    double typical[UNKNOWNS_MAX] = {0};
    typical[idle] = 1;
    typical[top] = -TYPICAL_IDLE_SHARE;
    least_squares_add(&problem, typical, 0, IDLE_DEVIATION * top_w);
    least_squares_smooth(&problem, fit->knot_at, fit->knots, POWER_BEND_DEVIATION * top_w);
    if (!least_squares_solve(&problem, x))
        return false;

    for (int k = 0; k < fit->knots; k++) {
        if (!(x[k] > 0))
            return false;
        fit->knot_w[k] = x[k];
    }
    fit->idle_w = greater(x[idle], 0);
    return true;
}

static bool fit_scales(const struct sample *samples, int count, int ranks, struct power_fit *fit)
{
    double total = 0;

    for (int rank = 0; rank < ranks; rank++) {
        double measured_j = 0, modelled_j = 0;
        for (int i = rank; i < count; i += ranks) {
            measured_j += samples[i].energy_j - fit->idle_w * samples[i].waiting_s;
            for (int k = 0; k < fit->knots; k++)
                modelled_j += fit->knot_w[k] * samples[i].working_s[k];
        }
        if (!(measured_j > 0))
            return false;
        fit->scale[rank] = measured_j / modelled_j;
        total += fit->scale[rank];
    }
    /* Only the products matter, so the scales are held to a mean of one. */
    for (int rank = 0; rank < ranks; rank++)
        fit->scale[rank] *= ranks / total;
    for (int k = 0; k < fit->knots; k++)
        fit->knot_w[k] *= total / ranks;
    return true;
}

static bool power_fit(const struct trials *trials, int low_mhz, int top_mhz, struct arena *arena,
                      struct power_fit *fit, struct error *error)
{
    SCRATCH(scratch);
    int ranks = trials->graph->ranks, count = trials->count * ranks;
    struct sample *samples = NEW(&scratch, struct sample, count);
    double low = (double)low_mhz / top_mhz;

    *fit = (struct power_fit){.knots = low < 1 ? POWER_KNOTS : 1, .top_mhz = top_mhz};
    fit->scale = NEW(arena, double, ranks);
    if (!samples || !fit->scale)
        return fail_memory(error);
    for (int k = 0; k < fit->knots; k++) {
        fit->knot_at[k] = low + (1 - low) * k / (POWER_KNOTS - 1);
        fit->knot_w[k] = trials->items[0].energy_j[0] / trials->items[0].step_s[0];
    }
    for (int i = 0; i < count; i++) {
        samples[i] = take_sample(trials->graph, &trials->items[i / ranks], i % ranks, fit);
        fit->scale[i % ranks] = 1;
    }
    for (int i = 0; i < ALTERNATIONS; i++)
        if (!fit_power_curve(samples, count, fit) || !fit_scales(samples, count, ranks, fit))
            return refuse(error, "no positive power fits the steps' energy (is it for one step of "
                                 "each stage, in joules?)");
    return true;
}

static double power_fit_at(const struct power_fit *fit, int rank, enum pass pass, int core_mhz)
{
    double working_w = fit->scale[rank] * read_between_knots(fit->knot_at, fit->knots,
                                                             core_mhz / fit->top_mhz, fit->knot_w);

    return working_w - (1 - pass_activity(pass)) * (working_w - fit->idle_w);
}

enum { CLOCK_STEP_MHZ = 15, CLOCK_LIMIT_MHZ = 10000, BISECTIONS = 30, STIFFENINGS = 9 };

#define LEAST_EXPLAINED 0.8
#define FAR_BELOW 0.85 /* of a stage's lowest measured clock */
#define POOR_FIT 0.03
#define TIME_DEVIATION 0.01 /* of one sample, relative */
#define BEND_DEVIATION 0.3  /* in slope, which is 1 if compute-bound and 0 if memory-bound */

bool trial_create(const struct graph *graph, struct arena *arena, struct trial *trial,
                  struct error *error)
{
    *trial = (struct trial){
        .core_mhz = NEW(arena, int, graph->count),
        .op_s = NEW(arena, double, graph->count),
        .step_s = NEW(arena, double, graph->ranks),
        .energy_j = NEW(arena, double, graph->ranks),
        .span_s = NAN,
        .steps = 1,
    };
    return !arena->failed || fail_memory(error);
}

static void find_clock_range(const struct trials *trials, int *low_mhz, int *top_mhz)
{
    *low_mhz = *top_mhz = trials->items[0].core_mhz[0];
    for (int t = 0; t < trials->count; t++)
        for (int op = 0; op < trials->graph->count; op++) {
            *low_mhz = min_int(*low_mhz, trials->items[t].core_mhz[op]);
            *top_mhz = max_int(*top_mhz, trials->items[t].core_mhz[op]);
        }
}

bool trials_guess_clocks(const struct trials *trials, struct arena *arena, struct clocks *clocks,
                         struct error *error)
{
    bool used[CLOCK_LIMIT_MHZ + 1] = {0}, regular = true;
    int low_mhz, top_mhz;

    find_clock_range(trials, &low_mhz, &top_mhz);
    if (top_mhz > CLOCK_LIMIT_MHZ)
        return refuse(error, "%d MHz is not a GPU's clock", top_mhz);
    int *core_mhz = NEW(arena, int, top_mhz - low_mhz + 1);
    if (!core_mhz)
        return fail_memory(error);

    for (int t = 0; t < trials->count; t++)
        for (int op = 0; op < trials->graph->count; op++) {
            used[trials->items[t].core_mhz[op]] = true;
            regular &= (top_mhz - trials->items[t].core_mhz[op]) % CLOCK_STEP_MHZ == 0;
        }
    *clocks = (struct clocks){.mhz = core_mhz};
    for (int mhz = top_mhz; mhz >= low_mhz; mhz--)
        if (used[mhz] || (regular && (top_mhz - mhz) % CLOCK_STEP_MHZ == 0))
            core_mhz[clocks->count++] = mhz;
    return true;
}

/* The time of one kind of operation, against its top clock over the clock. */
struct time_fit {
    int top_mhz;
    int knots;
    double knot_at[UNKNOWNS_MAX], knot_s[UNKNOWNS_MAX];
};

/*
 * The times of one kind of operation at each offered clock, or at the nearest one above. Returns
 * the relative deviation of one sample, in which the noise that a step's samples share counts for
 * each.
 */
static double gather_times(const struct trials *trials, struct op kind, struct clocks offered,
                           struct tally *times)
{
    int ops = 0;

    for (int i = 0; i < offered.count; i++)
        times[i] = (struct tally){0};
    for (kind.microbatch = 0; kind.microbatch < trials->graph->microbatches; kind.microbatch++) {
        int op = graph_find(trials->graph, kind);

        ops += op >= 0;
        for (int t = 0; op >= 0 && t < trials->count; t++) {
            const struct trial *trial = &trials->items[t];
            int at = 0;

            while (at + 1 < offered.count && offered.mhz[at + 1] >= trial->core_mhz[op])
                at++;
            tally_merge(&times[at], &(struct tally){trial->steps, .mean = trial->op_s[op]});
        }
    }
    return sqrt(square(trials->op_noise) + ops * square(trials->rank_noise));
}

static bool fit_spline(const struct tally *times, struct clocks offered, double bend_s,
                       struct time_fit *fit)
{
    struct least_squares problem = {.unknowns = fit->knots};

    for (int i = 0; i < offered.count; i++) {
        if (times[i].count == 0)
            continue;
        double row[UNKNOWNS_MAX] = {0};
        spread_over_knots(fit->knot_at, fit->knots, (double)fit->top_mhz / offered.mhz[i], 1, row);
        least_squares_add(&problem, row, times[i].mean,
                          TIME_DEVIATION * times[i].mean / sqrt((double)times[i].count));
    }
    least_squares_smooth(&problem, fit->knot_at, fit->knots, bend_s);
    return least_squares_solve(&problem, fit->knot_s);
}

/* Whether a fit misses the times by no more than their noise, in the mean of the squares. */
static bool is_within_noise(const struct tally *times, struct clocks offered, double noise,
                            const struct time_fit *fit)
{
    struct tally misses = {0};

    for (int i = 0; i < offered.count; i++) {
        if (times[i].count == 0)
            continue;
        double time_s = read_between_knots(fit->knot_at, fit->knots,
                                           (double)fit->top_mhz / offered.mhz[i], fit->knot_s);
        tally_add(&misses, square(time_s / times[i].mean - 1) * (double)times[i].count);
    }
    return misses.mean <= square(noise);
}

static bool fit_times(const struct tally *times, struct clocks offered, double noise,
                      struct time_fit *fit)
{
    int top = 0, low = offered.count - 1;

    while (times[top].count == 0)
        top++;
    while (times[low].count == 0)
        low--;
    *fit = (struct time_fit){.top_mhz = offered.mhz[top]};

    /* With a knot at each clock, as far as there is room, smoothing makes the curve a spline. */
    double gap = ((double)fit->top_mhz / offered.mhz[low] - 1) / (UNKNOWNS_MAX - 2);
    for (int i = top; i <= low; i++) {
        double at = (double)fit->top_mhz / offered.mhz[i];
        if (i == top || i == low || at - fit->knot_at[fit->knots - 1] > gap)
            fit->knot_at[fit->knots++] = at;
    }

    for (int halvings = noise > 0 ? STIFFENINGS : 0; halvings > 0; halvings--)
        if (fit_spline(times, offered, BEND_DEVIATION / (1 << halvings) * times[top].mean, fit) &&
            is_within_noise(times, offered, noise, fit))
            return true;
    return fit_spline(times, offered, BEND_DEVIATION * times[top].mean, fit);
}

/* Below the measured clocks the last slope goes on; with no slope, work counts as compute-bound. */
static double time_fit_at(const struct time_fit *fit, int core_mhz)
{
    double at = (double)fit->top_mhz / core_mhz;

    if (fit->knots == 1)
        return fit->knot_s[0] * at;
    double time_s = read_between_knots(fit->knot_at, fit->knots, at, fit->knot_s);
    return at > fit->knot_at[fit->knots - 1] ? greater(time_s, fit->knot_s[fit->knots - 1])
                                             : time_s;
}

static bool fit_curves(const struct trials *trials, struct clocks offered, struct arena *arena,
                       struct profile *profile, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct graph *graph = trials->graph;
    struct tally *times = NEW(&scratch, struct tally, offered.count);
    struct power_fit power;
    int low_mhz, top_mhz;

    if (!times)
        return fail_memory(error);
    find_clock_range(trials, &low_mhz, &top_mhz);
    if (!power_fit(trials, low_mhz, top_mhz, &scratch, &power, error))
        return false;
    profile->idle_w = power.idle_w;

    for (int op = 0; op < graph->count; op++) {
        struct curve *curve = profile_curve(profile, graph->ops[op]);
        struct time_fit fit;

        if (curve->points)
            continue;
        curve->points = NEW(arena, struct point, offered.count);
        if (!curve->points)
            return fail_memory(error);
        double noise = gather_times(trials, graph->ops[op], offered, times);
        if (!fit_times(times, offered, noise, &fit))
            return refuse(error, "no curve fits the times of stage %d", graph->ops[op].stage);
        if (low_mhz * fit.knot_at[fit.knots - 1] < FAR_BELOW * fit.top_mhz)
            warn(warnings, "stage %d never ran near %d MHz, so its low clocks are extrapolated",
                 graph->ops[op].stage, low_mhz);
        for (int i = 0; i < offered.count; i++) {
            int mhz = offered.mhz[i];
            if (mhz > fit.top_mhz || (mhz < low_mhz && mhz != fit.top_mhz))
                continue;
            double time_s = time_fit_at(&fit, mhz);
            double energy_j =
                time_s * power_fit_at(&power, graph->rank[op], graph->ops[op].pass, mhz);
            if (time_s > 0 && energy_j > 0)
                curve->points[curve->count++] = (struct point){time_s, energy_j, mhz};
        }
    }
    return profile_covers(profile, graph, error);
}

/* The transfer delay that makes the graph's span on rank 0 the measured one. */
static double transfer_from_span(const struct graph *graph, const struct trial *trial,
                                 double *finish_s)
{
    double low_s = 0, high_s = graph->ranks > 1 ? trial->span_s / graph->ranks : 0;

    for (int i = 0; i < BISECTIONS; i++) {
        double middle_s = (low_s + high_s) / 2;
        graph_run(graph, trial->op_s, middle_s, finish_s);
        *(finish_s[graph->first[1] - 1] < trial->span_s ? &low_s : &high_s) = middle_s;
    }
    return low_s;
}

static struct tally leftover_times(const struct trials *trials, double transfer_s, double *finish_s)
{
    struct tally left = {0};

    for (const struct trial *trial = trials->items; trial < trials->items + trials->count; trial++)
        tally_add(&left,
                  trial->step_s[0] - graph_run(trials->graph, trial->op_s, transfer_s, finish_s));
    return left;
}

/*
 * Without spans, transfers show only because a tighter plan has more of them on its longest path.
 * The delay is the one that leaves the most even overhead, if it does clearly better than none.
 */
static double transfer_from_steps(const struct trials *trials, double *finish_s)
{
    enum { LEAST_TRIALS = 4, TRIED = 50 };
    struct tally left = leftover_times(trials, 0, finish_s);
    double most_s = left.mean / (2 * trials->graph->ranks);
    double best_s = 0, least = left.squares / 2;

    for (int i = 1; trials->count >= LEAST_TRIALS && most_s > 0 && i <= TRIED; i++) {
        left = leftover_times(trials, most_s * i / TRIED, finish_s);
        if (left.mean >= 0 && left.squares < least) {
            least = left.squares;
            best_s = most_s * i / TRIED;
        }
    }
    return best_s;
}

static void fit_leftovers(const struct trials *trials, double *finish_s, struct profile *profile)
{
    struct window delays = {0};

    for (int t = 0; t < trials->count; t++)
        if (!isnan(trials->items[t].span_s))
            window_add(&delays, transfer_from_span(trials->graph, &trials->items[t], finish_s));
    profile->transfer_s =
        delays.added ? window_median(&delays, WINDOW_SIZE) : transfer_from_steps(trials, finish_s);
    profile->overhead_s = greater(leftover_times(trials, profile->transfer_s, finish_s).mean, 0);
}

static struct fit measure_fit(const struct trials *trials, const struct profile *profile,
                              struct timeline *timeline)
{
    const struct pipeline pipeline = {.graph = trials->graph, .profile = profile};
    struct fit fit = {.explained = INFINITY};

    for (const struct trial *trial = trials->items; trial < trials->items + trials->count;
         trial++) {
        struct cost cost = timeline_run(timeline, &pipeline, trial->core_mhz, NULL);
        double graph_s = graph_run(trials->graph, trial->op_s, 0, timeline->finish_s), energy_j = 0;

        for (int rank = 0; rank < trials->graph->ranks; rank++)
            energy_j += trial->energy_j[rank];
        fit.explained = lesser(fit.explained, graph_s / trial->step_s[0]);
        fit.time_error += fabs(cost.time_s / trial->step_s[0] - 1) / trials->count;
        fit.energy_error += fabs(cost.energy_j / energy_j - 1) / trials->count;
    }
    return fit;
}

static void warn_of_fit(const struct fit *fit, struct warnings *warnings)
{
    if (fit->explained < LEAST_EXPLAINED)
        warn(warnings,
             "the passes explain only %.0f%% of the step time; the rest is unexplained (data "
             "loading or communication?), so predictions may be poor",
             100 * fit->explained);
    else if (fit->explained > 1 + POOR_FIT)
        warn(warnings,
             "the passes need %.0f%% of the measured step time; check the units, and that the job "
             "uses this schedule",
             100 * fit->explained);
    else if (greater(fit->time_error, fit->energy_error) > POOR_FIT)
        warn(warnings, "the profile misses its own runs by %.1f%% in time and %.1f%% in energy",
             100 * fit->time_error, 100 * fit->energy_error);
}

bool calibrate(const struct trials *trials, struct clocks offered, struct arena *arena,
               struct profile *profile, struct fit *fit, struct warnings *warnings,
               struct error *error)
{
    SCRATCH(scratch);
    struct timeline timeline;

    if (!timeline_create(trials->graph, &scratch, &timeline, error) ||
        !profile_create(trials->graph->stages, arena, profile, error) ||
        !fit_curves(trials, offered, arena, profile, warnings, error))
        return false;
    fit_leftovers(trials, timeline.finish_s, profile);
    *fit = measure_fit(trials, profile, &timeline);
    warn_of_fit(fit, warnings);
    return true;
}

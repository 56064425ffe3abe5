/*
 * A step is expected to take time in proportion to its size, at the median rate of the run's second
 * half. What it takes beyond that is its excess.
 *
 * A step with a far larger excess than the others is irregular, as when it compiles or evaluates.
 * Those are left out if they come early or are rare. Otherwise they are part of what the job costs.
 *
 * The rest of the warm-up ends where the later steps' mean excess has its least standard error,
 * which is White's marginal standard error rule.
 *
 * Intervals are by the method of batch means. Two runs that drew the same batches are compared step
 * for step, which takes the luck of the draw out of their difference.
 */
#include "analysis/compare/steady.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/recording.h"

#define COUNT_LAG_S 0.02    /* by which a count may arrive after the end of its step */
#define LOSS_LAG 0.3        /* the same for a loss, as a share of the step */
#define COUNTER_LAG_S 0.1   /* for which an irregular step's power shows in the next ones' */
#define LEAST_EXCESS 0.5    /* of an irregular step, as a share of a typical step's time */
#define MEDIAN_DISTANCES 12 /* and in these, which make eight deviations of normal noise */
#define CLEAR_GAIN 0.8      /* in squared error, for which more steps count as warm-up */
#define LEAST_COVERED 0.99

enum { BATCHES = 10, MATCHED_STEPS_MIN = 8, STEPS_FOR_A_COUNT_MAX = 20 };

enum work_unit best_unit(unsigned units)
{
    static const enum work_unit order[] = {BY_TOKEN, BY_SAMPLE, BY_PADDED_TOKEN, BY_STEP, BY_RUN};

    for (int i = 0; i < COUNT_OF(order); i++)
        if (units & UNIT(order[i]))
            return order[i];
    return WORK_UNITS;
}

void job_history_add(void *self, const struct event *event)
{
    struct job_history *history = self;
    struct event kept = *event;

    if (event->kind == EVENT_LABEL && strcmp(event->key, "loss") == 0) {
        char *rest;

        kept.number = strtod(event->text, &rest);
        if (rest == event->text || *rest)
            return;
    } else if (event->kind != EVENT_STEP && event->kind != EVENT_TOKENS) {
        return;
    }

    struct event *events = arena_grow(history->arena, history->events, history->count,
                                      &history->capacity, sizeof *events);
    if (!events)
        return;
    kept.key = kept.text = NULL;
    events[history->count++] = kept;
    history->events = events;
}

/* The first event of a kind from `at` on, or the history's count. */
static int find_event(const struct job_history *history, int at, enum event_kind kind)
{
    while (at < history->count && history->events[at].kind != kind)
        at++;
    return at;
}

/* A step's end is seen late when the host is busy, and the next step's length then shows that. */
static void take_marked_steps(const struct job_history *history, int most,
                              struct step_series *series)
{
    struct timed_step *steps = series->steps;

    for (int at = 0; series->count < most && at < history->count; at++) {
        const struct event *event = &history->events[at];

        if (event->kind == EVENT_STEP && event->number > 0)
            steps[series->count++] =
                (struct timed_step){.end_s = event->time_s, .time_s = event->number};
    }
    for (int i = series->count - 1; i > 0; i--)
        steps[i - 1].end_s = lesser(steps[i - 1].end_s, steps[i].end_s - steps[i].time_s);
}

/* In a job that marks no steps, they run from one count of its first process to the next. */
static void take_counted_steps(const struct job_history *history, int most,
                               struct step_series *series)
{
    const struct event *before = NULL;

    for (int at = 0; series->count < most && at < history->count; at++) {
        const struct event *event = &history->events[at];

        if (event->kind != EVENT_TOKENS || (before && event->source != before->source))
            continue;
        if (before && event->time_s > before->time_s)
            series->steps[series->count++] = (struct timed_step){
                .end_s = event->time_s, .time_s = event->time_s - before->time_s};
        before = event;
    }
}

static unsigned find_counted_units(const struct job_history *history, int steps)
{
    unsigned units = 0;

    for (int unit = 0; unit < COUNT_UNITS; unit++) {
        long counts = 0;

        for (int at = 0; at < history->count; at++)
            counts += history->events[at].work.in[unit] > 0;
        units |= counts > 0 && counts * STEPS_FOR_A_COUNT_MAX >= steps ? UNIT(unit) : 0;
    }
    return units;
}

/* A stretch of time over which a GPU's energy is known. */
struct stretch {
    double from_s, to_s, power_w;
};

/*
 * The counter moves less often than it is read, and each rise is the energy since the one before.
 * Returns false at the end of the readings.
 */
static bool take_stretch(struct walk *walk, struct stretch *stretch)
{
    double from_s = INFINITY;

    while (walk_next(walk)) {
        struct power_reading reading = walk->reading;
        double to_s = reading.time_s + walk->holds_s;

        from_s = lesser(from_s, reading.time_s);
        if (reading.counted_j > 0)
            *stretch = (struct stretch){from_s, to_s, reading.counted_j / (to_s - from_s)};
        else if (isnan(reading.counted_j))
            *stretch = (struct stretch){from_s, to_s, reading.power_w};
        else
            continue;
        if (to_s > from_s && to_s - from_s <= LEAST_GAP_S)
            return true;
        from_s = INFINITY;
    }
    return false;
}

static void add_energy(const struct track *track, struct step_series *series)
{
    struct walk walk = {.track = track};
    struct stretch stretch;
    bool has_more = take_stretch(&walk, &stretch);

    for (struct timed_step *step = series->steps; step < series->steps + series->count; step++) {
        double from_s = step->end_s - step->time_s, covered_s = 0;

        for (; has_more; has_more = take_stretch(&walk, &stretch)) {
            double shared_s =
                greater(lesser(stretch.to_s, step->end_s) - greater(stretch.from_s, from_s), 0);

            covered_s += shared_s;
            step->energy_j += shared_s * stretch.power_w;
            if (stretch.to_s > step->end_s)
                break;
        }
        if (covered_s < LEAST_COVERED * step->time_s)
            step->energy_j = NAN;
    }
}

static void meter_steps(const struct event_totals *totals, const struct recording *recording,
                        struct step_series *series)
{
    struct timed_step *end = series->steps + series->count;
    int gpus = 0;

    for (int gpu = 0; gpu < recording->gpus.count; gpu++)
        if (job_counts_gpu(totals, recording->gpus.items[gpu])) {
            add_energy(&recording->tracks[gpu], series);
            gpus++;
        }
    for (struct timed_step *step = series->steps; step < end; step++) {
        if (gpus < job_count_gpus(totals) || !(step->energy_j > 0))
            step->energy_j = NAN;
        series->unmetered_s = isnan(step->energy_j) ? series->unmetered_s + step->time_s : 0;
    }
}

/* A step that has no count yet is joined to the next. `batch` stands in for counts of samples. */
static void count_work(const struct job_history *history, double batch, struct step_series *series)
{
    struct timed_step sum = {0};
    int count = 0, at = find_event(history, 0, EVENT_TOKENS);

    for (int i = 0; i < series->count; i++) {
        struct timed_step step = series->steps[i];
        double until_s = step.end_s + lesser(COUNT_LAG_S, step.time_s / 4);

        for (; at < history->count && history->events[at].time_s <= until_s;
             at = find_event(history, at + 1, EVENT_TOKENS))
            for (int unit = 0; unit < COUNT_UNITS; unit++)
                sum.work[unit] += history->events[at].work.in[unit];
        sum.work[BY_SAMPLE] += batch;
        sum.work[BY_STEP]++;
        sum.end_s = step.end_s;
        sum.time_s += step.time_s;
        sum.energy_j += step.energy_j;
        if (!(sum.work[best_unit(series->units)] > 0))
            continue;
        for (int unit = 0; unit < WORK_UNITS; unit++)
            sum.done[unit] = sum.work[unit] + (count ? series->steps[count - 1].done[unit] : 0);
        series->steps[count++] = sum;
        sum = (struct timed_step){0};
    }
    series->count = count;
}

static void add_losses(const struct job_history *history, struct step_series *series)
{
    struct timed_step *step = series->steps, *end = step + series->count;

    for (int at = 0; (at = find_event(history, at, EVENT_LABEL)) < history->count; at++) {
        const struct event *event = &history->events[at];

        while (step < end && event->time_s > step->end_s + LOSS_LAG * step[step + 1 < end].time_s)
            step++;
        if (step == end)
            return;
        series->diverged = !isfinite(event->number);
        if (!series->diverged)
            step->loss += (event->number - step->loss) / ++step->losses;
    }
}

/* Gives each step's excess, or NAN if it is irregular. Returns a typical step's time. */
static double find_excesses(const struct step_series *series, double *excesses_s)
{
    enum work_unit size =
        series->units & UNIT(BY_PADDED_TOKEN) ? BY_PADDED_TOKEN : best_unit(series->units);
    const struct timed_step *later = series->steps + series->count / 2;
    int count = series->count - series->count / 2;
    double *values = excesses_s; /* until those are known */

    for (int i = 0; i < count; i++)
        values[i] = later[i].time_s;
    double typical_s = sort_for_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = later[i].work[size] > 0 ? later[i].time_s / later[i].work[size] : 0;
    double each_s = sort_for_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = fabs(later[i].time_s - each_s * later[i].work[size]);
    double most_s =
        greater(LEAST_EXCESS * typical_s, MEDIAN_DISTANCES * sort_for_median(values, count));

    for (int i = 0; i < series->count; i++) {
        double excess_s = series->steps[i].time_s - each_s * series->steps[i].work[size];

        excesses_s[i] = fabs(excess_s) <= most_s ? excess_s : NAN;
    }
    return typical_s;
}

/* The first step is never steady, and its work includes that of any steps before the marks. */
static int find_warm_up(const double *excesses_s, int count, double *errors)
{
    struct tally later = {0};
    int start = 1;

    for (int i = count - 1; i > 0; i--) {
        tally_add(&later, excesses_s[i]);
        errors[i] = later.squares / square((double)later.count);
    }
    for (int i = 2; i <= count / 2 && count - i > STEADY_STEPS_MIN; i++)
        if (errors[i] < CLEAR_GAIN * errors[start])
            start = i;
    while (start < count && isnan(excesses_s[start]))
        start++;
    return start;
}

/* The first step from which irregular ones are rare, if that is in the run's first half; or -1. */
static int find_regular_part(const double *excesses_s, int start, int count)
{
    int irregular = 0;

    for (int i = start; i < count; i++)
        irregular += isnan(excesses_s[i]) != 0;
    for (int i = start; i <= max_int(start, count / 2); i++) {
        if (irregular <= max_int(1, (count - i) / RARE_STEP_ONE_IN))
            return i;
        irregular -= isnan(excesses_s[i]) != 0;
    }
    return -1;
}

static bool mark_steady_steps(struct step_series *series)
{
    SCRATCH(scratch);
    double *excesses_s = NEW(&scratch, double, series->count);
    double *errors = NEW(&scratch, double, series->count), settled_s = 0;

    if (scratch.failed)
        return false;

    double typical_s = find_excesses(series, excesses_s);
    int warm = find_warm_up(excesses_s, series->count, errors);
    int regular = find_regular_part(excesses_s, warm, series->count);
    int start = max_int(warm, regular);
    for (int i = 0; i < series->count; i++) {
        struct timed_step *step = &series->steps[i];
        bool left_out = isnan(excesses_s[i]) && (i < start || regular >= 0);

        if (left_out)
            settled_s = step->end_s + COUNTER_LAG_S;
        step->steady = i >= start && step->end_s - step->time_s / 2 > settled_s && !left_out &&
                       !isnan(step->energy_j);
        series->steady += step->steady;
        series->slow += left_out && i >= start;
    }
    series->steady_s = series->steady * typical_s;
    return true;
}

static void drop_ignored_counts(struct job_history *history, const struct event_totals *totals)
{
    int kept = 0;

    for (int at = 0; at < history->count; at++)
        if (!job_ignores_count(totals, &history->events[at]))
            history->events[kept++] = history->events[at];
    history->count = kept;
}

bool step_series_make(struct job_history *history, const struct event_totals *totals,
                      const struct recording *recording, int most, struct arena *arena,
                      struct step_series *series)
{
    /* The hooks count tokens for each microbatch, and from before they mark the first step. */
    bool marks_steps = totals->step_count > 0 || totals->hooks_count;
    double batch = label_number(job_label(totals, "batch"));

    *series = (struct step_series){.steps = NEW(arena, struct timed_step, history->count + 1),
                                   .units = marks_steps ? UNIT(BY_STEP) : 0};
    if (arena->failed || history->arena->failed)
        return false;
    drop_ignored_counts(history, totals);
    (marks_steps ? take_marked_steps : take_counted_steps)(history, most, series);
    series->marked = series->count;
    if (job_owns_tokens(totals))
        series->units |= find_counted_units(history, series->count);
    if (!job_knows_real_tokens(totals))
        series->units &= ~UNIT(BY_TOKEN);
    if (!series->units)
        series->count = 0;

    bool uses_batch = series->units == UNIT(BY_STEP) && batch > 0 && !job_is_partial(totals);
    series->units |= uses_batch ? UNIT(BY_SAMPLE) : 0;
    meter_steps(totals, recording, series);
    count_work(history, uses_batch ? batch : 0, series);
    add_losses(history, series);
    return series->count == 0 || mark_steady_steps(series);
}

/* Sums for the ratio of `y` to `x`, over a known number of steps. */
struct ratio {
    int steps, added;
    double x[BATCHES], y[BATCHES];
};

static void ratio_add(struct ratio *ratio, double y, double x)
{
    long batch = (long)ratio->added++ * min_int(ratio->steps, BATCHES) / ratio->steps;

    ratio->x[batch] += x;
    ratio->y[batch] += y;
}

/* A trend hides in the batches' spread, so the margin also covers the gap between the halves. */
static struct estimate ratio_estimate(const struct ratio *ratio)
{
    int batches = min_int(ratio->steps, BATCHES);
    struct tally errors = {0}, halves[2] = {{0}};
    double x = 0, y = 0;

    for (int i = 0; i < batches; i++) {
        x += ratio->x[i];
        y += ratio->y[i];
    }
    for (int i = 0; i < batches; i++) {
        double error = batches * (ratio->y[i] / y - ratio->x[i] / x);

        tally_add(&errors, error);
        tally_add(&halves[2 * i >= batches], error);
    }
    return (struct estimate){
        y / x, fmax(tally_margin(&errors), fabs(tally_mean(halves) - tally_mean(halves + 1)))};
}

struct step_cost step_series_cost(const struct step_series *series, enum work_unit unit)
{
    struct ratio energy = {.steps = series->steady}, time = energy;

    for (const struct timed_step *at = series->steps; at < series->steps + series->count; at++)
        if (at->steady) {
            ratio_add(&energy, at->energy_j, at->work[unit]);
            ratio_add(&time, at->time_s, at->work[unit]);
        }
    return (struct step_cost){ratio_estimate(&energy), ratio_estimate(&time)};
}

/* Counts the steps that are the same work and steady in both, and adds them to any ratios given. */
static int match_steps(const struct step_series *from, const struct step_series *to,
                       enum work_unit unit, struct ratio *energy, struct ratio *time)
{
    const struct timed_step *a = from->steps, *b = to->steps;
    int count = 0;

    while (a < from->steps + from->count && b < to->steps + to->count) {
        int order = COMPARE(a->done[unit], b->done[unit]);
        bool same = order == 0 && a->work[unit] == b->work[unit] && a->steady && b->steady;

        if (same && energy) {
            ratio_add(energy, b->energy_j, a->energy_j);
            ratio_add(time, b->time_s, a->time_s);
        }
        count += same;
        a += order <= 0;
        b += order >= 0;
    }
    return count;
}

static struct estimate divide(struct estimate top, struct estimate bottom)
{
    return (struct estimate){top.value / bottom.value, hypot(top.margin, bottom.margin)};
}

/* Matching is used only where it helps more than chance would make it seem to. */
struct step_cost step_series_compare(const struct step_series *from, const struct step_series *to,
                                     enum work_unit unit)
{
    struct step_cost first = step_series_cost(from, unit), second = step_series_cost(to, unit);
    struct step_cost whole = {divide(second.energy, first.energy), divide(second.time, first.time)};
    struct ratio energy = {.steps = match_steps(from, to, unit, NULL, NULL)}, time = energy;

    if (energy.steps < MATCHED_STEPS_MIN)
        return whole;
    match_steps(from, to, unit, &energy, &time);

    struct step_cost matched = {ratio_estimate(&energy), ratio_estimate(&time)};
    return matched.time.margin < whole.time.margin / 2 &&
                   matched.energy.margin < whole.energy.margin
               ? matched
               : whole;
}

/* The work done by the last loss that is within `most`, or 0; and how many losses those are. */
static double find_loss(const struct step_series *series, enum work_unit unit, double most,
                        int *count)
{
    double done = 0;

    *count = 0;
    for (const struct timed_step *at = series->steps; at < series->steps + series->count; at++)
        if (at->losses && at->done[unit] <= most) {
            done = at->done[unit];
            ++*count;
        }
    return done;
}

struct loss_span step_series_loss_span(const struct step_series *series, enum work_unit unit)
{
    struct loss_span span = {0};

    for (const struct timed_step *at = series->steps; at < series->steps + series->count; at++)
        if (at->losses)
            span = (struct loss_span){span.first > 0 ? span.first : at->done[unit], at->done[unit]};
    return span;
}

/* Each loss stands for the work since the one before, as it does in the Trainer's logs. */
static double mean_loss(const struct step_series *series, enum work_unit unit, double from,
                        double to)
{
    double sum = 0, before = 0;

    for (const struct timed_step *at = series->steps; at < series->steps + series->count; at++)
        if (at->losses) {
            sum += at->loss * greater(lesser(at->done[unit], to) - greater(before, from), 0);
            before = at->done[unit];
        }
    return sum / (to - from);
}

/* It covers the second half of what both have logged, between losses of the one that logs less. */
struct loss_match step_series_match_loss(const struct step_series *from,
                                         const struct step_series *to, enum work_unit unit)
{
    double shared =
        lesser(step_series_loss_span(from, unit).last, step_series_loss_span(to, unit).last);
    int from_count, to_count, unused;
    double from_end = find_loss(from, unit, shared, &from_count);
    double to_end = find_loss(to, unit, shared, &to_count);
    double end = from_count < to_count ? from_end : to_end;
    double start = find_loss(from_count < to_count ? from : to, unit, end / 2, &unused);

    if (!(end > 0))
        return (struct loss_match){NAN, NAN, NAN};
    return (struct loss_match){end, mean_loss(from, unit, start, end),
                               mean_loss(to, unit, start, end)};
}

/*
 * Each variant is set against the first, which has run before and after the others.
 *
 * The margin of a difference has two parts. One is the noise of the steps. The other is drift
 * between runs, which no run can show by itself. That is the usual allowance, or more if the first
 * variant's repeat has moved further than noise explains. Margins are then widened so that all the
 * variants' intervals, of energy and of time, hold together 19 times in 20.
 */
#include <math.h>

#include "analysis/compare/comparison.h"
#include "base/text.h"

#define DRIFT_FACTOR 1.5 /* the repeat gives one draw of the drift, and another may be larger */

/* How far apart the speeds of two starts of one job are assumed to be, 19 times in 20. */
#define RESTART_DRIFT 0.01

/* How far past --slowdown the interval of a variant that is measured within it may reach. */
#define SLOWDOWN_DOUBT 0.03

struct judge {
    struct comparison *comparison;
    const struct run_result *runs, *end;
    double energy_drift, time_drift; /* as margins between two runs */
    double widening;
};

static bool is_same_variant(const struct run_result *a, const struct run_result *b)
{
    return a->trial->variant == b->trial->variant;
}

/* The first run of this one's variant. */
static const struct run_result *first_of(const struct judge *judge, const struct run_result *run)
{
    const struct run_result *first = judge->runs;

    while (!is_same_variant(first, run))
        first++;
    return first;
}

static int count_repeats(const struct judge *judge, const struct run_result *run)
{
    int count = 0;

    for (const struct run_result *other = judge->runs; other < judge->end; other++)
        count += is_same_variant(other, run);
    return count;
}

static struct step_cost compare_runs(const struct run_result *from, const struct run_result *to)
{
    return step_series_compare(&from->trial->series, &to->trial->series, from->unit);
}

/* From a ratio and its margin as a share of it. */
static struct estimate change_of(double ratio, double margin)
{
    return (struct estimate){ratio - 1, ratio * margin};
}

static double doubt_of(const struct run_result *run)
{
    return run->performance.counter_ratio > 0 ? fabs(run->performance.counter_ratio - 1) : 0;
}

static struct difference compare_variants(const struct judge *judge, const struct run_result *from,
                                          const struct run_result *to)
{
    struct tally energy = {0}, time = {0}, energy_margin = {0}, time_margin = {0};
    double doubt = 0;

    for (const struct run_result *a = judge->runs; a < judge->end; a++)
        for (const struct run_result *b = judge->runs; b < judge->end; b++) {
            if (!is_same_variant(a, from) || !is_same_variant(b, to))
                continue;

            struct step_cost cost = compare_runs(a, b);
            tally_add(&energy, log(cost.energy.value));
            tally_add(&time, log(cost.time.value));
            tally_add(&energy_margin, cost.energy.margin);
            tally_add(&time_margin, cost.time.margin);
            doubt = greater(doubt, doubt_of(a) + doubt_of(b));
        }

    /* A repeat halves its variant's share of the drift. It may well draw the same batches again. */
    double share = sqrt(0.5 / count_repeats(judge, from) + 0.5 / count_repeats(judge, to));
    return (struct difference){
        change_of(exp(energy.mean),
                  doubt + judge->widening * hypot(energy_margin.mean, share * judge->energy_drift)),
        change_of(exp(-time.mean),
                  judge->widening * hypot(time_margin.mean, share * judge->time_drift)),
    };
}

/* What is left of a change beyond the noise's deviation, which is half its margin. */
static double find_drift(struct estimate ratio)
{
    return DRIFT_FACTOR * sqrt(greater(square(log(ratio.value)) - square(ratio.margin / 2), 0));
}

static void measure_drift(struct judge *judge)
{
    struct comparison *comparison = judge->comparison;

    for (const struct run_result *run = judge->runs + 1; run < judge->end; run++) {
        if (!is_same_variant(run, judge->runs))
            continue;

        struct step_cost cost = compare_runs(judge->runs, run);
        judge->energy_drift = greater(judge->energy_drift, find_drift(cost.energy));
        judge->time_drift = greater(judge->time_drift, find_drift(cost.time));
        comparison->repeat = run;
        comparison->drift = (struct difference){
            change_of(cost.energy.value, hypot(cost.energy.margin, POWER_DRIFT)),
            change_of(1 / cost.time.value, hypot(cost.time.margin, RESTART_DRIFT))};
    }
}

/* Bonferroni's correction. The normal quantile is within 1.5% of this, up to 200 intervals. */
static double find_widening(int intervals)
{
    return sqrt(1 + 0.48 * log(intervals));
}

/* It is matched with the run of the first variant whose losses go furthest. */
static struct loss_match match_loss(const struct judge *judge, const struct run_result *run)
{
    struct loss_match best = {NAN, NAN, NAN};

    for (const struct run_result *first = judge->runs; first < judge->end; first++) {
        if (!is_same_variant(first, judge->runs))
            continue;

        struct loss_match match =
            step_series_match_loss(&first->trial->series, &run->trial->series, run->unit);
        best = isnan(best.done) || match.done > best.done ? match : best;
    }
    return best;
}

/* With nothing counted, only a setting's name or the GPUs can show that steps are other work. */
static bool has_other_steps(const struct run_result *first, const struct run_result *run)
{
    const struct trial_record *a = first->trial, *b = run->trial;

    for (int i = 0; i < min_int(a->setting_count, b->setting_count); i++) {
        const char *name = a->settings[i].name;

        if (strcmp(a->settings[i].value, b->settings[i].value) != 0 &&
            (strcasestr(name, "batch") || strcasestr(name, "accum") ||
             text_is_among(name, " bs mbs gbs ", false)))
            return true;
    }
    return first->performance.job_gpus != run->performance.job_gpus;
}

static enum obstacle find_obstacle(const struct judge *judge, const struct assessment *assessment)
{
    const struct run_result *run = assessment->run;
    struct constraints limits = judge->comparison->constraints;
    struct estimate time = time_change(assessment->change);
    bool is_first = is_same_variant(run, judge->runs);

    if (run->trial->series.diverged)
        return LOSS_DIVERGED;
    if (run->unit == BY_STEP && has_other_steps(judge->runs, run))
        return OTHER_WORK;
    if (run_throughput(run) < judge->comparison->least_throughput)
        return TOO_SLOW;
    if (is_first)
        return NO_OBSTACLE;
    if (time.value > limits.slowdown)
        return change_direction(time) > 0 ? TOO_SLOW : SPEED_UNKNOWN;
    if (assessment->quality_loss > variant_loss_limit(limits))
        return LOSS_TOO_HIGH;
    if (!isnan(limits.quality_loss) && isnan(assessment->quality_loss))
        return LOSS_UNKNOWN;
    return time.value + time.margin > limits.slowdown + SLOWDOWN_DOUBT ? SPEED_UNKNOWN
                                                                       : NO_OBSTACLE;
}

static void assess(const struct judge *judge, struct assessment *assessment)
{
    const struct run_result *run = assessment->run;
    struct loss_match loss = match_loss(judge, run);

    assessment->loss = loss;
    assessment->quality_loss = loss.to == loss.from ? 0 : (loss.to - loss.from) / fabs(loss.from);
    if (!is_same_variant(run, judge->runs))
        assessment->change = compare_variants(judge, judge->runs, run);
    assessment->obstacle = find_obstacle(judge, assessment);
    assessment->meets = assessment->obstacle == NO_OBSTACLE;
    if (!isnan(loss.done))
        judge->comparison->quality = "loss";
}

static bool is_candidate(const struct judge *judge, const struct assessment *assessment)
{
    return assessment->meets && first_of(judge, assessment->run) == assessment->run;
}

/* The first variant stays unless another is clearly cheaper. */
static void recommend(const struct judge *judge)
{
    struct comparison *comparison = judge->comparison;
    const struct assessment *first = comparison->assessments, *best = first->meets ? first : NULL;
    const struct assessment *end = first + comparison->runs->count;
    double least = INFINITY;

    for (const struct assessment *at = first + 1; at < end; at++)
        if (is_candidate(judge, at) && (!first->meets || change_direction(at->change.energy) < 0) &&
            (!best || at->change.energy.value < best->change.energy.value))
            best = at;
    comparison->recommended = comparison->model_bests[0] = best;
    comparison->model_count = best != NULL;
    for (const struct assessment *at = first; best && at < end; at++) {
        if (at == best || !is_candidate(judge, at))
            continue;

        struct estimate lead = compare_variants(judge, best->run, at->run).energy;
        if (lead.value - lead.margin < least) {
            least = lead.value - lead.margin;
            comparison->rival = at->run;
            comparison->lead = lead;
        }
    }
}

bool judge_variants(struct comparison *comparison, struct arena *arena, struct error *error)
{
    const struct run_results *runs = comparison->runs;
    struct judge judge = {comparison,  runs->items,   runs->items + runs->count,
                          POWER_DRIFT, RESTART_DRIFT, 1};
    struct pairing *pairing = &comparison->pairing;
    int others = 0;

    pairing->pairs = NEW(arena, struct pair, runs->count);
    if (!pairing->pairs)
        return fail_memory(error);
    for (const struct run_result *run = judge.runs + 1; run < judge.end; run++)
        others += first_of(&judge, run) == run;
    judge.widening = find_widening(max_int(2 * others, 1));
    measure_drift(&judge);
    for (int i = 0; i < runs->count; i++) {
        struct assessment *at = &comparison->assessments[i];

        assess(&judge, at);
        if (i > 0 && first_of(&judge, at->run) == at->run)
            pairing->pairs[pairing->pair_count++] =
                (struct pair){VARIANTS, judge.runs, at->run, at->change};
    }
    recommend(&judge);
    return true;
}

/*
 * To find pairs, for each factor the configurations are sorted so that those which agree in
 * everything else stand together. Within such a group each has one partner at most, so pairs never
 * outnumber runs by more than the number of factors.
 */
#include "analysis/compare/comparison.h"

#include <math.h>
#include <stdlib.h>

/* A dense model and a mixture of experts are alike if their sizes are within this ratio. */
#define SIZE_RATIO_MAX 1.5

/* All the runs of one configuration. */
struct setup {
    const struct run_result *run;
    int runs;
    double tokens_per_s, power_w; /* sums */
};

struct search {
    struct setup *setups;
    int count;
    struct pairing *pairing;
    struct warnings *warnings;
};

static int order_setups(const void *left, const void *right, void *leading_traits)
{
    const struct run_result *a = ((const struct setup *)left)->run;
    const struct run_result *b = ((const struct setup *)right)->run;
    unsigned leading = *(const unsigned *)leading_traits;
    int order = run_result_order(a, b, leading);

    order = order ? order : run_result_order(a, b, ~leading);
    return order ? order : COMPARE(a, b);
}

static void sort_setups(struct search *search, unsigned leading_traits)
{
    qsort_r(search->setups, (size_t)search->count, sizeof *search->setups, order_setups,
            &leading_traits);
}

static void merge_repeats(struct search *search)
{
    struct setup *last = search->setups;

    sort_setups(search, ALL_TRAITS);
    for (const struct setup *next = last + 1; next < search->setups + search->count; next++)
        if (run_result_order(last->run, next->run, ALL_TRAITS)) {
            *++last = *next;
        } else {
            last->runs++;
            last->tokens_per_s += next->tokens_per_s;
            last->power_w += next->power_w;
        }
    search->count = (int)(last + 1 - search->setups);
}

static double number_of(const struct setup *setup, enum trait_name trait)
{
    return setup->run->traits[trait].number;
}

static void add_pair(struct search *search, enum trait_name factor, const struct setup *from,
                     const struct setup *to)
{
    double energy = (to->power_w / to->tokens_per_s) / (from->power_w / from->tokens_per_s);
    double throughput = (to->tokens_per_s / to->runs) / (from->tokens_per_s / from->runs);

    search->pairing->pairs[search->pairing->pair_count++] =
        (struct pair){factor, from->run, to->run, energy - 1, throughput - 1};
    if (from->runs > 1 || to->runs > 1)
        warn(search->warnings, "some runs repeat a configuration, so pairs use their mean (if they "
                               "differ in some other way, give them different names)");
    if (factor != ARCHITECTURE && !*run_trait_label(to->run, MODEL))
        warn(search->warnings, "runs without a name are taken to be of the same model");
}

/* Each precision against the one of lowest rank, and each batch against the next smaller. */
static void pair_settings(struct search *search, enum trait_name factor, const struct setup *group,
                          const struct setup *end)
{
    group += number_of(group, factor) == 0;
    for (const struct setup *to = group + 1; to < end; to++)
        add_pair(search, factor, factor == BATCH ? to - 1 : group, to);
}

static const struct setup *find_dense(const struct setup *at, const struct setup *end)
{
    while (at < end && number_of(at, ARCHITECTURE) != DENSE)
        at++;
    return at;
}

/* How many times larger one model is than the other; INFINITY if that is unknown. */
static double size_ratio(const struct setup *dense, const struct setup *other)
{
    if (!dense)
        return INFINITY;
    if (!run_result_order(dense->run, other->run, TRAIT(MODEL)))
        return 1;
    double a = number_of(dense, MODEL), b = number_of(other, MODEL);
    return a > 0 && b > 0 ? greater(a / b, b / a) : INFINITY;
}

/*
 * Each mixture of experts against the dense model that is nearest in size; the group is in order of
 * size. Where the names give no sizes, there must be only one dense model to choose.
 */
static void pair_architectures(struct search *search, const struct setup *group,
                               const struct setup *end)
{
    const struct setup *below = NULL, *above = find_dense(group, end);
    const struct setup *only = above < end && find_dense(above + 1, end) == end ? above : NULL;

    for (const struct setup *to = group; to < end; to++) {
        if (to == above) {
            below = above;
            above = find_dense(above + 1, end);
        }
        if (number_of(to, ARCHITECTURE) != MIXTURE_OF_EXPERTS)
            continue;
        bool upward = above < end && size_ratio(above, to) < size_ratio(below, to);
        const struct setup *nearest = upward ? above : below;
        if (nearest && size_ratio(nearest, to) <= SIZE_RATIO_MAX)
            add_pair(search, ARCHITECTURE, nearest, to);
        else if (only && number_of(only, MODEL) == 0 && number_of(to, MODEL) == 0)
            add_pair(search, ARCHITECTURE, only, to);
    }
}

static int order_contrasts(const struct pair *a, const struct pair *b)
{
    int order = run_result_order(a->to, b->to, ~TRAIT(BATCH));

    return order ? order : run_result_order(a->from, b->from, ~TRAIT(BATCH));
}

static int order_pairs(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    int order = order_contrasts(a, b);

    return order ? order : run_result_order(a->to, b->to, TRAIT(BATCH));
}

static void gather_contrasts(struct pairing *pairing, int first)
{
    struct pair *start = pairing->pairs + first, *end = pairing->pairs + pairing->pair_count;

    qsort(start, (size_t)(end - start), sizeof *start, order_pairs);
    for (const struct pair *pair = start; pair < end; pair++) {
        if (pair == start || order_contrasts(pair - 1, pair))
            pairing->contrasts[pairing->contrast_count++] =
                (struct contrast){pair->factor, 0, pair};
        pairing->contrasts[pairing->contrast_count - 1].count++;
    }
}

static void pair_by(struct search *search, enum trait_name factor)
{
    unsigned alike = ~(TRAIT(factor) | (factor == ARCHITECTURE ? TRAIT(MODEL) : 0));
    const struct setup *end = search->setups + search->count;
    int first = search->pairing->pair_count;

    sort_setups(search, alike);
    for (const struct setup *group = search->setups, *next = group; group < end; group = next) {
        while (next < end && !run_result_order(group->run, next->run, alike))
            next++;
        if (factor == ARCHITECTURE)
            pair_architectures(search, group, next);
        else
            pair_settings(search, factor, group, next);
    }
    gather_contrasts(search->pairing, first);
}

static bool pairs_find(const struct run_results *runs, struct arena *arena, struct pairing *pairing,
                       struct warnings *warnings, struct error *error)
{
    static const enum trait_name factors[] = {PRECISION, ARCHITECTURE, BATCH};
    SCRATCH(scratch);
    struct search search = {NEW(&scratch, struct setup, runs->count), runs->count, pairing,
                            warnings};
    size_t most = (size_t)runs->count * COUNT_OF(factors);

    *pairing = (struct pairing){.pairs = NEW(arena, struct pair, most),
                                .contrasts = NEW(arena, struct contrast, most)};
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    for (int i = 0; i < runs->count; i++) {
        const struct run_result *run = &runs->items[i];
        search.setups[i] = (struct setup){run, 1, run->tokens_per_s, run->power_w};
    }
    merge_repeats(&search);
    for (int i = 0; i < COUNT_OF(factors); i++)
        pair_by(&search, factors[i]);
    return true;
}

/* So that a run which is exactly at a limit is not lost to rounding. */
#define TOLERANCE 1e-9

static int order_by_energy(const void *left, const void *right)
{
    const struct run_result *a = (*(const struct assessment *const *)left)->run;
    const struct run_result *b = (*(const struct assessment *const *)right)->run;
    int order = COMPARE(run_token_j(a), run_token_j(b));

    order = order ? order : COMPARE(b->tokens_per_s, a->tokens_per_s);
    return order ? order : COMPARE(a, b);
}

static int order_models(const struct assessment *a, const struct assessment *b)
{
    return run_result_order(a->run, b->run, TRAIT(MODEL) | TRAIT(ARCHITECTURE));
}

static int order_by_model(const void *left, const void *right)
{
    int order = order_models(*(const struct assessment *const *)left,
                             *(const struct assessment *const *)right);

    return order ? order : order_by_energy(left, right);
}

static void mark_eligible(struct comparison *comparison, struct warnings *warnings)
{
    const struct run_results *runs = comparison->runs;
    int simulated = 0;

    for (int i = 0; i < runs->count; i++)
        simulated += run_result_is_simulated(&runs->items[i]);
    for (int i = 0; i < runs->count; i++) {
        bool eligible = simulated == runs->count || !run_result_is_simulated(&runs->items[i]);
        comparison->assessments[i] =
            (struct assessment){&runs->items[i], NAN, .eligible = eligible};
        comparison->ranked[i] = &comparison->assessments[i];
    }
    comparison->simulated = simulated > 0;
    if (simulated > 0 && simulated < runs->count)
        warn(warnings,
             "simulated runs (%d of %d) are listed, but never recommended, in the Pareto set or "
             "paired with measured ones",
             simulated, runs->count);
}

/* Measures quality by loss or by score, whichever more runs carry. Returns how many lack it. */
static int measure_quality(struct comparison *comparison)
{
    struct assessment *start = comparison->assessments, *end = start + comparison->runs->count;
    double least_loss = NAN, best_score = NAN;
    int losses = 0, scores = 0, eligible = 0;

    for (const struct assessment *at = start; at < end; at++)
        if (at->eligible) {
            eligible++;
            losses += !isnan(at->run->loss);
            scores += !isnan(at->run->score);
            least_loss = fmin(least_loss, at->run->loss);
            best_score = fmax(best_score, at->run->score);
        }
    bool by_loss = losses > scores;
    double best = by_loss ? least_loss : best_score;
    for (struct assessment *at = start; at < end; at++)
        if (at->eligible) {
            double gap = by_loss ? at->run->loss - best : best - at->run->score;
            at->quality_loss = gap == 0 ? 0 : gap / fabs(best);
        }
    comparison->quality = by_loss ? "loss" : scores ? "score" : NULL;
    return eligible - max_int(losses, scores);
}

static void check_quality(struct comparison *comparison, struct warnings *warnings)
{
    int unknown = measure_quality(comparison);

    if (isnan(comparison->constraints.quality_loss) || !unknown)
        return;
    if (comparison->quality) {
        warn(warnings, "runs without a %s (%d of them) cannot be shown to meet --max-quality-loss",
             comparison->quality, unknown);
    } else {
        warn(warnings, "no run carries a loss or a score, so --max-quality-loss is not applied");
        comparison->constraints.quality_loss = NAN;
    }
}

/* In order of energy per token, the Pareto set is the runs that are faster than all before them. */
static void mark_pareto(struct comparison *comparison)
{
    struct constraints constraints = comparison->constraints;
    const struct run_result *record = NULL;

    for (int i = 0; i < comparison->runs->count; i++) {
        struct assessment *at =
            &comparison->assessments[comparison->ranked[i] - comparison->assessments];
        const struct run_result *run = at->run;

        if (!at->eligible)
            continue;
        if (!record || run->tokens_per_s > record->tokens_per_s)
            record = run;
        at->pareto =
            run->tokens_per_s == record->tokens_per_s && run_token_j(run) == run_token_j(record);
        if (!isnan(constraints.quality_loss) &&
            !(at->quality_loss <= constraints.quality_loss + TOLERANCE))
            continue;
        if (!comparison->fastest || run->tokens_per_s > comparison->fastest->run->tokens_per_s)
            comparison->fastest = at;
        at->meets = !(run->tokens_per_s < constraints.tokens_per_s * (1 - TOLERANCE));
    }
}

static void choose(struct comparison *comparison)
{
    const struct assessment **bests = comparison->model_bests;
    int count = 0, models = 0;

    for (int i = 0; i < comparison->runs->count; i++)
        if (comparison->assessments[i].meets)
            bests[count++] = &comparison->assessments[i];
    qsort(bests, (size_t)count, sizeof(struct assessment *), order_by_model);
    for (int i = 0; i < count; i++)
        if (i == 0 || order_models(bests[models - 1], bests[i]))
            bests[models++] = bests[i];
    qsort(bests, (size_t)models, sizeof(struct assessment *), order_by_energy);
    comparison->model_count = models;
    comparison->recommended = models ? bests[0] : NULL;
}

bool comparison_make(const struct run_results *runs, struct constraints constraints,
                     struct tariff tariff, struct arena *arena, struct comparison *comparison,
                     struct warnings *warnings, struct error *error)
{
    *comparison = (struct comparison){
        .runs = runs,
        .tariff = tariff,
        .constraints = constraints,
        .assessments = NEW(arena, struct assessment, runs->count),
        .ranked = NEW(arena, const struct assessment *, runs->count),
        .model_bests = NEW(arena, const struct assessment *, runs->count),
    };
    if (arena->failed)
        return fail_memory(error);

    mark_eligible(comparison, warnings);
    check_quality(comparison, warnings);
    qsort(comparison->ranked, (size_t)runs->count, sizeof(struct assessment *), order_by_energy);
    mark_pareto(comparison);
    choose(comparison);
    if (comparison->model_count > 1 && isnan(comparison->constraints.quality_loss))
        warn(warnings,
             "the recommendation is among different models, and ignores how good each is "
             "(%sset --max-quality-loss)",
             comparison->quality ? "" : "give the runs a loss or a score, and ");
    return pairs_find(runs, arena, &comparison->pairing, warnings, error);
}

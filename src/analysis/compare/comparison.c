#include "analysis/compare/comparison.h"

#include <math.h>
#include <stdlib.h>

/* So that a run which is exactly at a limit is not lost to rounding. */
#define TOLERANCE 1e-9

static int order_by_energy(const void *left, const void *right)
{
    const struct candidate *a = (*(const struct standing *const *)left)->run;
    const struct candidate *b = (*(const struct standing *const *)right)->run;
    int order = COMPARE(candidate_token_j(a), candidate_token_j(b));

    order = order ? order : COMPARE(b->tokens_per_s, a->tokens_per_s);
    return order ? order : COMPARE(a, b);
}

static int order_models(const struct standing *a, const struct standing *b)
{
    return candidate_order(a->run, b->run, TRAIT(MODEL) | TRAIT(ARCHITECTURE));
}

static int order_by_model(const void *left, const void *right)
{
    int order =
        order_models(*(const struct standing *const *)left, *(const struct standing *const *)right);

    return order ? order : order_by_energy(left, right);
}

static void admit(struct comparison *comparison, struct warnings *warnings)
{
    const struct candidates *runs = comparison->runs;
    int simulated = 0;

    for (int i = 0; i < runs->count; i++)
        simulated += candidate_is_simulated(&runs->items[i]);
    for (int i = 0; i < runs->count; i++) {
        bool competes = simulated == runs->count || !candidate_is_simulated(&runs->items[i]);
        comparison->standings[i] = (struct standing){&runs->items[i], NAN, .competes = competes};
        comparison->ranked[i] = &comparison->standings[i];
    }
    comparison->simulated = simulated > 0;
    if (simulated > 0 && simulated < runs->count)
        warn(warnings,
             "simulated runs (%d of %d) are listed, but never recommended, in the Pareto set or "
             "paired with measured ones",
             simulated, runs->count);
}

/* Judges by loss or by score, whichever more runs carry. Returns how many runs lack it. */
static int judge_quality(struct comparison *comparison)
{
    struct standing *start = comparison->standings, *end = start + comparison->runs->count;
    double least_loss = NAN, best_score = NAN;
    int losses = 0, scores = 0, rivals = 0;

    for (const struct standing *at = start; at < end; at++)
        if (at->competes) {
            rivals++;
            losses += !isnan(at->run->loss);
            scores += !isnan(at->run->score);
            least_loss = fmin(least_loss, at->run->loss);
            best_score = fmax(best_score, at->run->score);
        }
    bool by_loss = losses > scores;
    double best = by_loss ? least_loss : best_score;
    for (struct standing *at = start; at < end; at++)
        if (at->competes) {
            double gap = by_loss ? at->run->loss - best : best - at->run->score;
            at->quality_loss = gap == 0 ? 0 : gap / fabs(best);
        }
    comparison->quality = by_loss ? "loss" : scores ? "score" : NULL;
    return rivals - max_int(losses, scores);
}

static void settle_quality(struct comparison *comparison, struct warnings *warnings)
{
    int unjudged = judge_quality(comparison);

    if (isnan(comparison->demands.quality_loss) || !unjudged)
        return;
    if (comparison->quality) {
        warn(warnings, "runs without a %s (%d of them) cannot be shown to meet --max-quality-loss",
             comparison->quality, unjudged);
    } else {
        warn(warnings, "no run carries a loss or a score, so --max-quality-loss is not applied");
        comparison->demands.quality_loss = NAN;
    }
}

/* Going from the most frugal run to the least, the Pareto set is those that set a speed record. */
static void mark_standings(struct comparison *comparison)
{
    struct demands demands = comparison->demands;
    const struct candidate *record = NULL;

    for (int i = 0; i < comparison->runs->count; i++) {
        struct standing *at = &comparison->standings[comparison->ranked[i] - comparison->standings];
        const struct candidate *run = at->run;

        if (!at->competes)
            continue;
        if (!record || run->tokens_per_s > record->tokens_per_s)
            record = run;
        at->pareto = run->tokens_per_s == record->tokens_per_s &&
                     candidate_token_j(run) == candidate_token_j(record);
        if (!isnan(demands.quality_loss) && !(at->quality_loss <= demands.quality_loss + TOLERANCE))
            continue;
        if (!comparison->fastest || run->tokens_per_s > comparison->fastest->run->tokens_per_s)
            comparison->fastest = at;
        at->meets = !(run->tokens_per_s < demands.tokens_per_s * (1 - TOLERANCE));
    }
}

static void choose(struct comparison *comparison)
{
    const struct standing **bests = comparison->model_bests;
    int count = 0, models = 0;

    for (int i = 0; i < comparison->runs->count; i++)
        if (comparison->standings[i].meets)
            bests[count++] = &comparison->standings[i];
    qsort(bests, (size_t)count, sizeof(struct standing *), order_by_model);
    for (int i = 0; i < count; i++)
        if (i == 0 || order_models(bests[models - 1], bests[i]))
            bests[models++] = bests[i];
    qsort(bests, (size_t)models, sizeof(struct standing *), order_by_energy);
    comparison->model_count = models;
    comparison->recommended = models ? bests[0] : NULL;
}

bool comparison_make(const struct candidates *runs, struct demands demands, struct tariff tariff,
                     struct arena *arena, struct comparison *comparison, struct warnings *warnings,
                     struct error *error)
{
    *comparison = (struct comparison){
        .runs = runs,
        .tariff = tariff,
        .demands = demands,
        .standings = NEW(arena, struct standing, runs->count),
        .ranked = NEW(arena, const struct standing *, runs->count),
        .model_bests = NEW(arena, const struct standing *, runs->count),
    };
    if (arena->failed)
        return fail_memory(error);

    admit(comparison, warnings);
    settle_quality(comparison, warnings);
    qsort(comparison->ranked, (size_t)runs->count, sizeof(struct standing *), order_by_energy);
    mark_standings(comparison);
    choose(comparison);
    if (comparison->model_count > 1 && isnan(comparison->demands.quality_loss))
        warn(warnings,
             "the recommendation is among different models, and ignores how good each is "
             "(%sset --max-quality-loss)",
             comparison->quality ? "" : "give the runs a loss or a score, and ");
    return pairs_find(runs, arena, &comparison->pairing, warnings, error);
}

/*
 * The differences between runs, and the pairs of them that differ in one trait.
 *
 * To find pairs, for each factor the configurations are sorted so that those which agree in
 * everything else stand together. Within such a group each has one partner at most, so pairs never
 * outnumber runs by more than the number of factors.
 *
 * A configuration's margins come from the spread of its repeats, or from that within its runs,
 * whichever is wider.
 */
#include <math.h>
#include <stdlib.h>

#include "analysis/compare/comparison.h"

/* A dense model and a mixture of experts are alike if their sizes are within this ratio. */
#define SIZE_RATIO_MAX 1.5

/* All the runs of one configuration. */
struct setup {
    const struct run_result *run;
    bool meets; /* any of them meets the constraints */
    struct tally throughput, power_w, unit_j;
    struct tally time_margin, energy_margin; /* of the runs that have their own */
    double doubt; /* the most that a counter disagrees with its readings */
};

static struct setup setup_of(const struct run_result *run, bool meets)
{
    struct work_rate rate = run->performance.rates[run->unit];
    double ratio = run->performance.counter_ratio;
    struct setup setup = {.run = run, .meets = meets, .doubt = ratio > 0 ? fabs(ratio - 1) : 0};

    tally_add(&setup.throughput, rate.per_s);
    tally_add(&setup.power_w, rate.power_w);
    tally_add(&setup.unit_j, run_unit_j(run));
    tally_add(&setup.time_margin, rate.time_margin > 0 ? rate.time_margin : NAN);
    tally_add(&setup.energy_margin, rate.energy_margin > 0 ? rate.energy_margin : NAN);
    return setup;
}

static void add_repeat(struct setup *setup, const struct setup *repeat)
{
    setup->meets |= repeat->meets;
    setup->doubt = greater(setup->doubt, repeat->doubt);
    tally_merge(&setup->throughput, &repeat->throughput);
    tally_merge(&setup->power_w, &repeat->power_w);
    tally_merge(&setup->unit_j, &repeat->unit_j);
    tally_merge(&setup->time_margin, &repeat->time_margin);
    tally_merge(&setup->energy_margin, &repeat->energy_margin);
}

/* As a share. Rows that agree to the last digit are copies, and show nothing of the noise. */
static double margin_of(const struct tally *repeats, const struct tally *own_margins)
{
    return fmax(repeats->squares > 0 ? tally_margin(repeats) / repeats->mean : NAN,
                tally_mean(own_margins) / sqrt((double)repeats->count));
}

static struct difference compare_setups(const struct setup *from, const struct setup *to)
{
    double throughput = to->throughput.mean / from->throughput.mean;
    double energy = to->run->unit == BY_RUN ? to->unit_j.mean / from->unit_j.mean
                                            : to->power_w.mean / from->power_w.mean / throughput;
    double doubt = from->doubt + to->doubt;
    double energy_margin = hypot(margin_of(&from->unit_j, &from->energy_margin),
                                 margin_of(&to->unit_j, &to->energy_margin));

    return (struct difference){
        {energy - 1, doubt > 0 ? greater(energy, 1) * (doubt + fmax(energy_margin, LEAST_CHANGE))
                               : energy * energy_margin},
        {throughput - 1, throughput * hypot(margin_of(&from->throughput, &from->time_margin),
                                            margin_of(&to->throughput, &to->time_margin))},
    };
}

struct difference difference_between(const struct run_result *from, const struct run_result *to)
{
    struct setup first = setup_of(from, true), second = setup_of(to, true);

    return compare_setups(&first, &second);
}

static double margin_or_least(struct estimate change)
{
    return isnan(change.margin) ? LEAST_CHANGE : change.margin;
}

int change_direction(struct estimate change)
{
    return fabs(change.value) > margin_or_least(change) ? COMPARE(change.value, 0) : 0;
}

struct search {
    struct setup *setups;
    int count;
    trait_set varying, leading; /* the second come first in the order */
    struct pairing *pairing;
    struct warnings *warnings;
};

static int order_setups(const void *left, const void *right, void *context)
{
    const struct run_result *a = ((const struct setup *)left)->run;
    const struct run_result *b = ((const struct setup *)right)->run;
    const struct search *search = context;
    int order = run_result_order(a, b, search->varying & search->leading);

    order = order ? order : run_result_order(a, b, search->varying & ~search->leading);
    return order ? order : COMPARE(a, b);
}

static void sort_setups(struct search *search, trait_set leading)
{
    search->leading = leading;
    qsort_r(search->setups, (size_t)search->count, sizeof *search->setups, order_setups, search);
}

static void merge_repeats(struct search *search)
{
    struct setup *last = search->setups;

    sort_setups(search, ALL_TRAITS);
    for (const struct setup *next = last + 1; next < search->setups + search->count; next++)
        if (run_result_order(last->run, next->run, ALL_TRAITS))
            *++last = *next;
        else
            add_repeat(last, next);
    search->count = (int)(last + 1 - search->setups);
}

static double number_of(const struct setup *setup, int trait)
{
    return run_trait(setup->run, trait)->number;
}

static void add_pair(struct search *search, int factor, const struct setup *from,
                     const struct setup *to)
{
    search->pairing->pairs[search->pairing->pair_count++] =
        (struct pair){factor, from->run, to->run, compare_setups(from, to)};
    if (from->unit_j.count > 1 || to->unit_j.count > 1)
        warn(search->warnings, "some runs repeat a configuration, so pairs use their mean (if they "
                               "differ in some other way, give them a column or label for it)");
    if (factor != ARCHITECTURE && !*run_trait_label(to->run, MODEL))
        warn(search->warnings, "runs without a name are taken to be of the same model");
}

/* A batch, or a setting that is a number, is set against the next smaller; any other, the first. */
static void pair_settings(struct search *search, int factor, const struct setup *group,
                          const struct setup *end)
{
    group += factor < TRAITS && number_of(group, factor) == 0;
    for (const struct setup *to = group + 1; to < end; to++) {
        bool is_amount = factor != PRECISION && number_of(to, factor) < FIRST_WORD;

        add_pair(search, factor, is_amount ? to - 1 : group, to);
    }
}

/* Each against the one that was given first. */
static void pair_names(struct search *search, const struct setup *group, const struct setup *end)
{
    const struct setup *first = group;

    for (const struct setup *at = group; at < end; at++)
        first = at->run < first->run ? at : first;
    for (const struct setup *to = group; to < end; to++)
        if (to != first)
            add_pair(search, MODEL, first, to);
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
                (struct pair_series){pair->factor, 0, pair};
        pairing->contrasts[pairing->contrast_count - 1].count++;
    }
}

static void pair_by(struct search *search, int factor)
{
    trait_set alike =
        search->varying & ~(TRAIT(factor) | (factor == ARCHITECTURE ? TRAIT(MODEL) : 0));
    const struct setup *end = search->setups + search->count;
    int first = search->pairing->pair_count;

    sort_setups(search, alike);
    for (const struct setup *group = search->setups, *next = group; group < end; group = next) {
        while (next < end && !run_result_order(group->run, next->run, alike))
            next++;
        if (factor == ARCHITECTURE)
            pair_architectures(search, group, next);
        else if (factor == MODEL)
            pair_names(search, group, next);
        else
            pair_settings(search, factor, group, next);
    }
    gather_contrasts(search->pairing, first);
    if (factor >= TRAITS && search->pairing->pair_count == first)
        warn(search->warnings,
             "no two runs differ in \"%.60s\" alone, so it only prevents pairs (if it is no "
             "setting, leave it out with --ignore)",
             run_trait_name(search->setups->run, factor));
}

static bool holds_run(const struct setup *setup, const struct run_result *run, bool merged)
{
    return merged ? !run_result_order(setup->run, run, ALL_TRAITS) : setup->run == run;
}

static void find_rival(const struct search *search, bool merged, struct comparison *comparison)
{
    const struct setup *chosen = search->setups, *end = search->setups + search->count;
    double least = INFINITY;

    if (!comparison->recommended)
        return;
    while (chosen + 1 < end && !holds_run(chosen, comparison->recommended->run, merged))
        chosen++;
    for (const struct setup *other = search->setups; other < end; other++) {
        struct estimate lead = compare_setups(chosen, other).energy;

        if (other != chosen && other->meets && lead.value - margin_or_least(lead) < least) {
            least = lead.value - margin_or_least(lead);
            comparison->rival = other->run;
            comparison->lead = lead;
        }
    }
}

/* Runs that nothing tells apart are each other's rivals, and otherwise they are repeats. */
bool find_differences(struct comparison *comparison, struct arena *arena, struct warnings *warnings,
                      struct error *error)
{
    const struct run_results *runs = comparison->runs;
    struct pairing *pairing = &comparison->pairing;
    SCRATCH(scratch);
    struct search search = {NEW(&scratch, struct setup, runs->count), runs->count,
                            comparison->varying_traits, .pairing = pairing, .warnings = warnings};
    size_t most = (size_t)runs->count * (size_t)run_trait_count(runs->items);

    *pairing = (struct pairing){.pairs = NEW(arena, struct pair, most),
                                .contrasts = NEW(arena, struct pair_series, most)};
    if (scratch.failed || arena->failed)
        return fail_memory(error);
    for (int i = 0; i < runs->count; i++)
        search.setups[i] = setup_of(&runs->items[i], comparison->assessments[i].meets);
    if (comparison->alike)
        find_rival(&search, false, comparison);
    merge_repeats(&search);
    if (!comparison->alike)
        find_rival(&search, true, comparison);
    for (int i = 0; i < run_trait_count(runs->items); i++)
        if (comparison->factors & TRAIT(factor_in_order(i)))
            pair_by(&search, factor_in_order(i));
    return true;
}

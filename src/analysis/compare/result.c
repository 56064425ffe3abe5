#include "analysis/compare/result.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/phrase.h"
#include "base/quantity.h"
#include "base/text.h"

#define SEPARATORS " -_/,:()[]"

const char *const work_unit_keys[WORK_UNITS] = {[BY_TOKEN] = "tokens",
                                                [BY_PADDED_TOKEN] = "padded_tokens",
                                                [BY_SAMPLE] = "samples",
                                                [BY_STEP] = "steps",
                                                [BY_RUN] = "runs"};

/* In order of rank, from 1. Each alias is a key, with a blank on both sides. */
static const struct {
    const char *label, *aliases;
} precisions[] = {
    {"BF16", " bf16 bfloat16 "},
    {"FP16", " fp16 f16 float16 half "},
    {"FP32", " fp32 f32 float32 float single "},
    {"TF32", " tf32 tensorfloat32 "},
    {"FP8", " fp8 f8 float8 mxfp8 e4m3 e4m3fn e5m2 fp8e4m3 fp8e4m3fn fp8e5m2 float8e4m3 "
            "float8e4m3fn float8e4m3fnuz float8e5m2 "},
    {"INT8", " int8 "},
    {"FP4", " fp4 f4 float4 nvfp4 mxfp4 e2m1 fp4e2m1 float4e2m1 float4e2m1fn float4e2m1fnx2 "},
    {"INT4", " int4 "},
};

const char *trait_key(const char *text, struct arena *arena)
{
    char *key = NEW(arena, char, strlen(text) + 1), *end = key;

    if (!key)
        return "";
    while (*text) {
        size_t gap = strspn(text, SEPARATORS);
        if (!gap)
            *end++ = (char)tolower((unsigned char)*text++);
        else if (end > key && is_digit(end[-1]) && is_digit(text[gap]))
            *end++ = ' ';
        text += gap;
    }
    return key;
}

/* The rank of the precision that the first `length` bytes of `word` spell, or 0. */
static int rank_of(const char *word, size_t length)
{
    char padded[24];

    if (length == 0 || length >= sizeof padded ||
        !text_format(padded, sizeof padded, " %.*s ", (int)length, word))
        return 0;
    for (int i = 0; i < COUNT_OF(precisions); i++)
        if (strcasestr(precisions[i].aliases, padded))
            return i + 1;
    return 0;
}

/* In a name, words such as "half" and "single" may mean anything. */
static int rank_in_name(const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (is_digit(word[i]))
            return rank_of(word, length);
    return 0;
}

/* Moves to the start of the next word, and returns its length. */
static size_t find_word(const char **at)
{
    *at += strspn(*at, SEPARATORS);
    return strcspn(*at, SEPARATORS);
}

/* If `text` is empty, a word of the run's name may give it. Pairs start from the lowest rank. */
static struct trait parse_precision(const char *text, const char *name, struct arena *arena)
{
    const char *key = trait_key(text, arena);
    const char *bare = text_starts_with(key, "torch.") ? key + strlen("torch.") : key;
    size_t length = strlen(bare), suffix = strlen("mixed");

    if (length > suffix && strcmp(bare + length - suffix, "mixed") == 0)
        length -= suffix;
    int rank = rank_of(bare, length);
    for (; !*key && !rank && (length = find_word(&name)); name += length)
        rank = rank_in_name(name, length);
    if (rank)
        return (struct trait){rank, "", precisions[rank - 1].label};
    return (struct trait){*key ? COUNT_OF(precisions) + 1 : 0, key, text};
}

/* The parameters that a word such as "1.5B", "350M" or "8x7B" counts, or 0. */
static double size_of(const char *word, size_t length)
{
    const char *unit = word + strspn(word, "0123456789.");
    double experts = 1;

    if (tolower((unsigned char)*unit) == 'x' && is_digit(*word)) {
        experts = strtod(word, NULL);
        length -= (size_t)(unit + 1 - word);
        word = unit + 1;
        unit = word + strspn(word, "0123456789.");
    }
    if (!is_digit(*word) || unit + 1 != word + length || length > 16 || experts > 1e6)
        return 0;
    int letter = tolower((unsigned char)*unit);
    return experts * strtod(word, NULL) *
           (letter == 'm'   ? 1e6
            : letter == 'b' ? 1e9
            : letter == 't' ? 1e12
                            : 0);
}

/* A model is a run's name without the words for its precision, so "Llama-8B-FP8" is "Llama 8B". */
static struct trait parse_model(const char *name, struct trait precision, struct arena *arena)
{
    char *label = NEW(arena, char, strlen(name) + 1), *end = label;
    double size = 0;

    if (!label)
        return (struct trait){0, "", ""};
    for (const char *word = name; *name; name = word) {
        size_t length = find_word(&word);
        int rank = rank_in_name(word, length);

        size = size > 0 ? size : size_of(word, length);
        word += length;
        if (rank && rank == precision.number)
            word += strspn(word, ")]");
        else
            end = mempcpy(end, name, (size_t)(word - name));
    }
    return (struct trait){size, trait_key(label, arena), label + strspn(label, " -_/,:")};
}

static struct trait parse_architecture(const char *text, struct arena *arena)
{
    const char *key = trait_key(text, arena);

    if (text_starts_with(key, "dense"))
        return (struct trait){DENSE, "", "dense"};
    if (strstr(key, "moe") || strstr(key, "mixtureofexperts"))
        return (struct trait){MIXTURE_OF_EXPERTS, "", "MoE"};
    return (struct trait){0, key, text};
}

/* Only the maker's name is dropped: an H100 PCIe differs from an H100 SXM. */
static struct trait parse_gpu(const char *text, struct arena *arena)
{
    static const char *const makers[] = {"NVIDIA", "GeForce", "Tesla", "AMD", "Instinct"};

    for (int i = 0; i < COUNT_OF(makers); i++) {
        const char *rest = text + strnlen(text, strlen(makers[i]));
        if (strncasecmp(text, makers[i], strlen(makers[i])) == 0 && find_word(&rest))
            text = rest;
    }
    return (struct trait){0, trait_key(text, arena), text};
}

/* A whole run may take weeks, which no step or token does. */
static bool is_plausible(struct work_rate rate, enum work_unit unit)
{
    return rate.per_s >= (unit == BY_RUN ? 1e-9 : 1e-6) && rate.per_s <= 1e15 &&
           rate.power_w >= 1e-6 && rate.power_w <= 1e15;
}

static struct trait trait_of_count(int count, struct arena *arena)
{
    char digits[16];

    text_format(digits, sizeof digits, "%.0d", count);
    return (struct trait){count, "", printable_copy(digits, arena)};
}

bool describe_by_labels(struct description *run, struct error *error)
{
    const char *batch = labels_take(&run->labels, "batch");
    struct error fault;
    double number = 0;

    run->name = labels_take(&run->labels, "name");
    run->architecture = labels_take(&run->labels, "architecture");
    run->precision = labels_take(&run->labels, "precision");
    if (*batch && !quantity_parse(batch, WHOLE, &number, &fault))
        return refuse(error, "the label batch %s", fault.text);
    run->batch = (int)number;
    return true;
}

bool run_results_add(struct run_results *list, const struct description *run, struct arena *arena,
                     struct error *error)
{
    for (enum work_unit unit = 0; unit < WORK_UNITS; unit++) {
        struct work_rate rate = run->performance.rates[unit];
        if (rate.per_s != 0 && !is_plausible(rate, unit))
            return refuse(error, "%s: %g %s/s at %g W cannot be right", run->source, rate.per_s,
                          work_unit_keys[unit], rate.power_w);
    }
    struct run_result *items =
        arena_grow(arena, list->items, list->count, &list->capacity, sizeof *items);

    if (!items)
        return fail_memory(error);
    list->items = items;

    const char *source = printable_copy(run->source, arena);
    const char *name = printable_copy(run->name, arena);
    const char *architecture = printable_copy(run->architecture, arena);
    const char *written_precision = printable_copy(run->precision, arena);
    const char *gpu = printable_copy(run->gpu, arena);
    if (arena->failed)
        return fail_memory(error);

    struct trait precision = parse_precision(written_precision, name, arena);
    list->items[list->count++] = (struct run_result){
        .name = *name ? name : source,
        .source = source,
        .traits[BASIS] = {run->simulated, "", basis_name(run->simulated)},
        .traits[MODEL] = parse_model(name, precision, arena),
        .traits[ARCHITECTURE] = parse_architecture(architecture, arena),
        .traits[PRECISION] = precision,
        .traits[GPU] = parse_gpu(gpu, arena),
        .traits[GPUS] = trait_of_count(run->gpus, arena),
        .traits[BATCH] = trait_of_count(run->batch, arena),
        .labels = run->labels,
        .performance = run->performance,
    };
    return !arena->failed || fail_memory(error);
}

/* Like any run's, its margins allow for its half of the drift between two runs. */
static struct work_rate rate_of_steps(const struct step_series *series, enum work_unit unit)
{
    struct step_cost cost = step_series_cost(series, unit);

    if (!(series->units & UNIT(unit)) || !isfinite(cost.time.value))
        return (struct work_rate){0};
    return (struct work_rate){1 / cost.time.value, cost.energy.value / cost.time.value,
                              hypot(cost.time.margin, SPEED_DRIFT / M_SQRT2),
                              hypot(cost.energy.margin, POWER_DRIFT / M_SQRT2)};
}

bool run_results_add_trial(struct run_results *list, struct trial_record *trial,
                           struct description *run, struct arena *arena, struct error *error)
{
    struct trial_record **trials = arena_grow(arena, list->trials, list->trial_count,
                                              &list->trial_capacity, sizeof(struct trial_record *));

    if (!trials)
        return fail_memory(error);
    list->trials = trials;
    trial->index = list->trial_count;
    trial->run = -1;
    trials[list->trial_count++] = trial;
    if (trial->status != TRIAL_MEASURED)
        return true;
    if (trial->series.steady < STEADY_STEPS_MIN)
        return refuse(error, "%s: its steady steps or their readings are missing", run->source);
    for (enum work_unit unit = 0; unit < WORK_UNITS; unit++)
        run->performance.rates[unit] = rate_of_steps(&trial->series, unit);
    run->performance.includes_startup = run->performance.tokens_include_padding = false;
    if (!run_results_add(list, run, arena, error))
        return false;
    trial->run = list->count - 1;
    list->items[trial->run].trial = trial;
    return true;
}

int run_result_order(const struct run_result *a, const struct run_result *b, trait_set traits)
{
    int order = 0;

    for (traits &= TRAIT(run_trait_count(a)) - 1; traits && !order; traits &= traits - 1) {
        const struct trait *first = run_trait(a, __builtin_ctzll(traits));
        const struct trait *second = run_trait(b, __builtin_ctzll(traits));

        order = COMPARE(first->number, second->number);
        order = order || first->key == second->key ? order : strcmp(first->key, second->key);
    }
    return order;
}

const char *run_trait_name(const struct run_result *run, int trait)
{
    static const char *const names[TRAITS] = {"basis",     "name", "architecture", "precision",
                                              "gpu_model", "gpus", "batch"};

    return trait < TRAITS ? names[trait] : run->settings[trait - TRAITS]->name;
}

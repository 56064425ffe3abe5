#include "report/comparison_words.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

enum { LABEL_MAX = 36, STRETCHES_MAX = 4 };

const struct factor report_factors[FACTORS] = {
    {PRECISION, "Precision", "the same model, GPUs and batch"},
    {ARCHITECTURE, "Architecture", "models of like size, and the same precision, GPUs and batch"},
    {BATCH, "Batch size", "the same model, precision and GPUs"},
};

/* Long names tend to differ at their ends, so it is the middle that gives way. */
static struct phrase shorten(const char *label)
{
    const char *head_end = label, *tail = label + strlen(label);
    struct phrase phrase;

    for (int kept = 0; *head_end && kept < LABEL_MAX / 2;)
        kept += (*++head_end & 0xc0) != 0x80;
    for (int kept = 0; tail > head_end && kept < LABEL_MAX / 2;)
        kept += (*--tail & 0xc0) != 0x80;
    text_format(phrase.text, sizeof phrase.text, "%.*s%s%s", (int)(head_end - label), label,
                tail > head_end ? "\u2026" : "", tail);
    return phrase;
}

static struct phrase label_of(const struct candidate *run, enum trait_name trait)
{
    const char *label = candidate_label(run, trait);

    return shorten(trait == MODEL && !*label ? run->name : label);
}

static struct sentence say_gpus(const struct candidate *run)
{
    const char *count = candidate_label(run, GPUS);
    struct sentence said = {""};

    if (*count)
        TEXT_APPEND(said.text, "%s \u00d7 ", count);
    TEXT_APPEND(said.text, "%s",
                *count && !*candidate_label(run, GPU) ? "GPU" : label_of(run, GPU).text);
    return said;
}

static void add_part(struct sentence *said, const char *prefix, const char *part)
{
    if (*part)
        TEXT_APPEND(said->text, "%s%s%s", *said->text ? ", " : "", prefix, part);
}

struct sentence say_run(const struct candidate *run, unsigned traits)
{
    struct sentence said = {""};

    if (traits & TRAIT(MODEL))
        add_part(&said, "", label_of(run, MODEL).text);
    if (traits & TRAIT(PRECISION))
        add_part(&said, "", label_of(run, PRECISION).text);
    if (traits & TRAIT(GPU))
        add_part(&said, "", say_gpus(run).text);
    if (traits & TRAIT(BATCH))
        add_part(&said, "batch ", candidate_label(run, BATCH));
    if ((traits & TRAIT(BASIS)) && candidate_is_simulated(run))
        add_part(&said, "", "simulated");
    return said;
}

static struct sentence say_demands(const struct comparison *comparison)
{
    struct demands demands = comparison->demands;
    struct sentence said = {""};

    if (!isnan(demands.tokens_per_s))
        TEXT_APPEND(said.text, "reaches %.10g tokens/s", demands.tokens_per_s);
    if (!isnan(demands.quality_loss))
        TEXT_APPEND(said.text, "%sis within %g%% of the best %s", *said.text ? " and " : "",
                    100 * demands.quality_loss, comparison->quality);
    return said;
}

struct sentence say_comparison(const struct comparison *comparison)
{
    const struct standing *chosen = comparison->recommended;
    const struct candidate *run = (chosen ? chosen : comparison->fastest)->run;
    struct sentence demands = say_demands(comparison), said = {""};

    if (chosen)
        TEXT_APPEND(said.text, "The cheapest run%s%s", *demands.text ? " that " : "", demands.text);
    else
        TEXT_APPEND(said.text, "No run %s. The fastest%s", demands.text,
                    isnan(comparison->demands.quality_loss) ? "" : " that is good enough");
    TEXT_APPEND(said.text, " is %s: %s tokens/J at %s tokens/s (%s).",
                say_run(run, ~TRAIT(BASIS)).text, phrase_of_number(1 / candidate_token_j(run)).text,
                phrase_of_number(run->tokens_per_s).text, candidate_label(run, BASIS));
    return said;
}

struct sentence say_factor(const struct comparison *comparison, enum trait_name factor)
{
    static const char *const changes[TRAITS] = {[PRECISION] = "Changing the precision",
                                                [ARCHITECTURE] = "MoE",
                                                [BATCH] = "The next larger batch"};
    const struct pairing *pairing = &comparison->pairing;
    const struct pair *first = NULL;
    int count = 0, dearer = 0, cheaper = 0;
    bool uniform = factor == PRECISION, simulated = false;
    struct sentence said = {""};

    for (const struct pair *at = pairing->pairs; at < pairing->pairs + pairing->pair_count; at++)
        if (at->factor == factor) {
            first = first ? first : at;
            uniform &= !candidate_order(first->to, at->to, TRAIT(PRECISION));
            simulated |= candidate_is_simulated(at->to);
            count++;
            dearer += at->energy_change > 0;
            cheaper += at->energy_change < 0;
        }
    if (!first)
        return (struct sentence){"No two runs differ in this alone."};
    TEXT_APPEND(said.text, "%s takes less energy per token in %d of %d pair%s, and more in %d%s.",
                uniform ? label_of(first->to, PRECISION).text : changes[factor], cheaper, count,
                count == 1 ? "" : "s", dearer, simulated ? " (with simulated runs)" : "");
    return said;
}

struct sentence say_subject(const struct contrast *contrast)
{
    const struct candidate *from = contrast->pairs->from, *to = contrast->pairs->to;
    enum trait_name changed = contrast->factor == PRECISION ? PRECISION : MODEL;
    struct sentence said = {""};

    if (contrast->factor == BATCH)
        return say_run(to, ~TRAIT(BATCH));
    TEXT_APPEND(said.text, "%s against %s", label_of(to, changed).text,
                label_of(from, changed).text);
    add_part(&said, "", say_run(to, ~(TRAIT(changed) | TRAIT(BATCH))).text);
    return said;
}

static struct phrase phrase_of_change(double change)
{
    struct phrase phrase;

    text_format(phrase.text, sizeof phrase.text, "%+.1f%%", 100 * change);
    return phrase;
}

/* Successive pairs whose energy moves the same way. */
static void add_stretch(struct sentence *said, const struct pair *first, const struct pair *last)
{
    const char *to_batch = candidate_label(last->to, BATCH);
    double low = INFINITY, high = -INFINITY, compound = 1;

    for (const struct pair *pair = first; pair <= last; pair++) {
        low = lesser(low, pair->energy_change);
        high = greater(high, pair->energy_change);
        compound *= 1 + pair->energy_change;
    }
    TEXT_APPEND(said->text, "%s energy", high > 0 ? "more" : high < 0 ? "less" : "the same");
    if (first->factor == BATCH)
        TEXT_APPEND(said->text, " from batch %s to %s (%s)", candidate_label(first->from, BATCH),
                    to_batch, phrase_of_change(compound - 1).text);
    else if (first == last)
        TEXT_APPEND(said->text, "%s%s (%s)", *to_batch ? " at batch " : "", to_batch,
                    phrase_of_change(high).text);
    else
        TEXT_APPEND(said->text, " at batch %s to %s (%s to %s)",
                    first->to->traits[BATCH].number > 0 ? candidate_label(first->to, BATCH) : "?",
                    to_batch, phrase_of_change(low).text, phrase_of_change(high).text);
}

struct sentence say_finding(const struct contrast *contrast)
{
    const struct pair *first = contrast->pairs, *end = first + contrast->count;
    struct sentence said = {""};

    for (int stretches = 0; first < end && stretches < STRETCHES_MAX; stretches++) {
        const struct pair *last = first;
        while (last + 1 < end &&
               COMPARE(last[1].energy_change, 0) == COMPARE(first->energy_change, 0))
            last++;
        add_stretch(&said, first, last);
        first = last + 1;
        TEXT_APPEND(said.text, "%s", first < end ? "; " : "");
    }
    if (first < end)
        TEXT_APPEND(said.text, "and %d more pairs", (int)(end - first));
    return said;
}

static bool look_alike(const struct candidate *one, const struct candidate *other)
{
    for (enum trait_name trait = 0; trait < TRAITS; trait++)
        if (strcmp(label_of(one, trait).text, label_of(other, trait).text) != 0)
            return false;
    return true;
}

/* Whether some of the cheapest runs can be told apart only by where they came from. */
static bool has_lookalikes(const struct comparison *comparison)
{
    enum { EXAMINED_MAX = 8 };

    for (int i = 1; i < min_int(comparison->runs->count, EXAMINED_MAX); i++)
        for (int j = 0; j < i; j++)
            if (look_alike(comparison->ranked[i]->run, comparison->ranked[j]->run))
                return true;
    return false;
}

const char *field_heading(const struct comparison *comparison, enum field field)
{
    static const char *const headings[FIELDS] = {
        "Model", "Kind",     "Precision",       "GPUs",        "Batch",        "Tokens/s",
        "W",     "Tokens/J", "Tokens/s per MW", "Cost per 1M", "g CO2 per 1M", "Quality loss",
        "Basis", "Run",
    };
    bool absent = (field == FIELD_COST && isnan(comparison->tariff.price)) ||
                  (field == FIELD_CARBON && isnan(comparison->tariff.carbon_g)) ||
                  (field == FIELD_QUALITY && !comparison->quality) ||
                  (field == FIELD_BASIS && !comparison->simulated) ||
                  (field == FIELD_SOURCE && !has_lookalikes(comparison));

    return absent ? NULL : headings[field];
}

struct sentence say_field(const struct comparison *comparison, const struct standing *standing,
                          enum field field)
{
    static const enum trait_name traits[FIELDS] = {
        [FIELD_NAME] = MODEL,          [FIELD_ARCHITECTURE] = ARCHITECTURE,
        [FIELD_PRECISION] = PRECISION, [FIELD_BATCH] = BATCH,
        [FIELD_BASIS] = BASIS,
    };
    const struct candidate *run = standing->run;
    struct sentence said;
    struct phrase cell;

    switch (field) {
    case FIELD_GPUS:
        return say_gpus(run);
    case FIELD_SOURCE:
        TEXT_COPY(said.text, run->source);
        return said;
    case FIELD_THROUGHPUT:
        cell = phrase_of_number(run->tokens_per_s);
        break;
    case FIELD_POWER:
        cell = phrase_of_number(run->power_w);
        break;
    case FIELD_EFFICIENCY:
        cell = phrase_of_number(1 / candidate_token_j(run));
        break;
    case FIELD_MEGAWATT:
        cell = phrase_of_number(megawatt_tokens_per_s(run));
        break;
    case FIELD_COST:
        cell = phrase_of_number(tariff_cost(comparison->tariff, million_tokens_j(run)));
        break;
    case FIELD_CARBON:
        cell = phrase_of_number(tariff_carbon_g(comparison->tariff, million_tokens_j(run)));
        break;
    case FIELD_QUALITY:
        cell = phrase_of_percent(standing->quality_loss);
        break;
    default:
        cell = label_of(run, traits[field]);
    }
    TEXT_COPY(said.text, cell.text);
    return said;
}

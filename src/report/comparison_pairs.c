/* What the pairs of a comparison show about precision, architecture and batch size. */
#include "base/text.h"
#include "report/comparison_parts.h"

enum { PAGE_CONTRASTS = 40, TRENDS_MAX = 4, LINE_POINTS_MAX = 100 };

static const struct factor {
    enum trait_name trait;
    const char *heading, *change, *rule;
} factors[] = {
    {PRECISION, "Precision", "Changing the precision", "the same model, GPUs and batch"},
    {ARCHITECTURE, "Architecture", "MoE",
     "models of like size, and the same precision, GPUs and batch"},
    {BATCH, "Batch size", "The next larger batch", "the same model, precision and GPUs"},
};

static int direction_of(const struct pair *pair)
{
    return change_direction(pair->change.energy);
}

/* How many of one factor's pairs use less energy, and how many more. */
static void add_pair_counts(struct document *document, const struct pairing *pairing,
                            const struct factor *factor)
{
    const struct pair *first = NULL;
    int count = 0, costlier = 0, cheaper = 0;
    bool uniform = factor->trait == PRECISION, simulated = false;

    for (const struct pair *at = pairing->pairs; at < pairing->pairs + pairing->pair_count; at++)
        if (at->factor == factor->trait) {
            first = first ? first : at;
            uniform &= !run_result_order(first->to, at->to, TRAIT(PRECISION));
            simulated |= run_result_is_simulated(at->to);
            count++;
            costlier += direction_of(at) > 0;
            cheaper += direction_of(at) < 0;
        }
    if (first)
        document_paragraph(document,
                           "%s takes less energy per %s in %d of %d pair%s, and more in %d%s.",
                           uniform ? label_of(first->to, PRECISION).text : factor->change,
                           wording_of(first->to)->unit, cheaper, count, plural(count), costlier,
                           simulated ? " (with simulated runs)" : "");
    else
        document_paragraph(document, "No two runs differ in this alone.");
    document_append(document, " A pair has %s.", factor->rule);
}

/* What a contrast compares. */
static struct sentence contrast_name(const struct pair_series *contrast)
{
    const struct run_result *from = contrast->pairs->from, *to = contrast->pairs->to;
    enum trait_name changed = contrast->factor == PRECISION ? PRECISION : MODEL;
    struct sentence name = {""};

    if (contrast->factor == BATCH)
        return run_name(to, ~TRAIT(BATCH));
    TEXT_APPEND(name.text, "%s against %s", label_of(to, changed).text,
                label_of(from, changed).text);
    add_part(&name, "", run_name(to, ~(TRAIT(changed) | TRAIT(BATCH))).text);
    return name;
}

/* Successive pairs whose energy moves the same way. */
static void add_trend(struct sentence *finding, const struct pair *first, const struct pair *last)
{
    const char *to_batch = run_trait_label(last->to, BATCH);
    static const char *const words[] = {"less energy", "no clear change", "more energy"};
    struct estimate low = first->change.energy, high = low;
    double compound = 1, squares = 0;

    for (const struct pair *pair = first; pair <= last; pair++) {
        struct estimate change = pair->change.energy;

        low = change.value < low.value ? change : low;
        high = change.value > high.value ? change : high;
        compound *= 1 + change.value;
        squares += square(change.margin / (1 + change.value));
    }
    TEXT_APPEND(finding->text, "%s", words[direction_of(first) + 1]);
    if (first->factor == BATCH)
        TEXT_APPEND(
            finding->text, " from batch %s to %s (%s)", run_trait_label(first->from, BATCH),
            to_batch,
            phrase_of_change((struct estimate){compound - 1, compound * sqrt(squares)}).text);
    else if (first == last)
        TEXT_APPEND(finding->text, "%s%s (%s)", *to_batch ? " at batch " : "", to_batch,
                    phrase_of_change(high).text);
    else
        TEXT_APPEND(finding->text, " at batch %s to %s (%s to %s)",
                    first->to->traits[BATCH].number > 0 ? run_trait_label(first->to, BATCH) : "?",
                    to_batch, phrase_of_change(low).text, phrase_of_change(high).text);
}

static struct sentence finding_of(const struct pair_series *contrast)
{
    const struct pair *first = contrast->pairs, *end = first + contrast->count;
    struct sentence finding = {""};

    for (int trends = 0; first < end && trends < TRENDS_MAX; trends++) {
        const struct pair *last = first;
        while (last + 1 < end && direction_of(last + 1) == direction_of(first))
            last++;
        add_trend(&finding, first, last);
        first = last + 1;
        TEXT_APPEND(finding.text, "%s", first < end ? "; " : "");
    }
    if (first < end)
        TEXT_APPEND(finding.text, "and %d more pairs", (int)(end - first));
    return finding;
}

/* A contrast of batch sizes is drawn as energies, so it has a point more than it has pairs. */
static void add_contrast_line(struct chart *chart, const struct pair_series *contrast,
                              enum series_style style, enum colour colour)
{
    bool absolute = contrast->factor == BATCH;
    int count = contrast->count + absolute, drawn = min_int(count, LINE_POINTS_MAX);

    chart_add_series(chart, style, colour, NULL);
    for (int i = 0; i < drawn; i++) {
        int index = (int)((long)i * (count - 1) / max_int(drawn - 1, 1));
        const struct pair *pair = &contrast->pairs[min_int(index, contrast->count - 1)];
        const struct run_result *run = index < contrast->count ? pair->from : pair->to;

        chart_add_xy(chart, run->traits[BATCH].number,
                     absolute ? run_unit_j(run) : 100 * pair->change.energy.value);
    }
}

/* Draws an even sample of those contrasts that have batch sizes, and gives each its colour. */
static void add_contrast_chart(struct document *document, const struct pair_series *contrasts,
                               int count, enum colour *colours)
{
    const struct wording *words = wording_of(contrasts->pairs->from);
    const struct phrase energy_title = phrase_format("Energy (J/%s)", words->unit);
    const struct phrase change_title = phrase_format("Change in energy per %s (%%)", words->unit);
    const struct axis energy = {.title = energy_title.text, .scale = AXIS_LOGARITHMIC};
    const struct axis change = {.title = change_title.text, .limit_name = "the same energy"};
    int drawable[PAGE_CONTRASTS], total = 0;

    for (int i = 0; i < count; i++)
        if (contrasts[i].pairs->from->traits[BATCH].number > 0)
            drawable[total++] = i;
    if (total == 0)
        return;

    struct chart *chart = document_chart(document, .label = "Energy against batch size",
                                         .x = {.title = "Batch size", .scale = AXIS_LOGARITHMIC},
                                         .y = contrasts->factor == BATCH ? energy : change);
    for (int i = 0, drawn = min_int(total, SERIES_COLOURS); i < drawn; i++) {
        int chosen = drawable[i * (total - 1) / max_int(drawn - 1, 1)];

        colours[chosen] = COLOUR_BLUE + i;
        add_contrast_line(chart, &contrasts[chosen], SERIES_LINE, colours[chosen]);
        add_contrast_line(chart, &contrasts[chosen], SERIES_DOTS, colours[chosen]);
    }
}

static void add_factor(struct document *document, const struct pairing *pairing,
                       const struct factor *factor)
{
    const struct pair_series *contrasts = NULL; /* those of one factor stand together */
    enum colour colours[PAGE_CONTRASTS] = {0};
    int all = 0;

    for (int i = 0; i < pairing->contrast_count; i++)
        if (pairing->contrasts[i].factor == factor->trait && all++ == 0)
            contrasts = &pairing->contrasts[i];
    document_heading(document, "%s", factor->heading);
    add_pair_counts(document, pairing, factor);
    if (!contrasts)
        return;
    add_contrast_chart(document, contrasts, min_int(all, PAGE_CONTRASTS), colours);
    document_list(document, all);
    for (int i = 0; i < min_int(all, PAGE_CONTRASTS); i++) {
        struct block *item = document_item(document, "%s:", contrast_name(&contrasts[i]).text);

        item->only = i < TERMINAL_ROWS ? EVERYWHERE : PAGE;
        item->colour = colours[i];
        document_detail(document, "%s", finding_of(&contrasts[i]).text);
    }
}

void describe_pairs(struct document *document, const struct pairing *pairing)
{
    for (int i = 0; i < COUNT_OF(factors); i++)
        add_factor(document, pairing, &factors[i]);
}

/* What the pairs of a comparison show about each factor. */
#include "base/text.h"
#include "report/comparison_parts.h"

enum { PAGE_CONTRASTS = 40, TRENDS_MAX = 4, LINE_POINTS_MAX = 100 };

static const struct {
    const char *heading, *change, *rule;
} factors[TRAITS] = {
    [MODEL] = {"Name", "A later name", "the same GPUs"},
    [PRECISION] = {"Precision", "Changing the precision", "the same model, GPUs and batch"},
    [ARCHITECTURE] = {"Architecture", "MoE",
                      "models of like size, and the same precision, GPUs and batch"},
    [BATCH] = {"Batch size", "The next larger batch", "the same model, precision and GPUs"},
};

static int direction_of(const struct pair *pair)
{
    return change_direction(pair->change.energy);
}

/* What one factor's pairs change. If they are `uniform`, all change it to the same value. */
static struct sentence change_name(const struct pair *first, bool uniform)
{
    int factor = first->factor;
    struct sentence name = {""};

    if (uniform && factor != ARCHITECTURE && factor != BATCH)
        return run_name(first->to, TRAIT(factor));
    if (factor < TRAITS)
        TEXT_COPY(name.text, factors[factor].change);
    else
        TEXT_APPEND(name.text, "Changing %s", shortened(run_trait_name(first->to, factor)).text);
    return name;
}

/* How many of one factor's pairs use less energy, and how many more. */
static void add_pair_counts(struct document *document, const struct pairing *pairing, int factor)
{
    const struct pair *first = NULL;
    int count = 0, costlier = 0, cheaper = 0;
    bool uniform = true, simulated = false;

    for (const struct pair *at = pairing->pairs; at < pairing->pairs + pairing->pair_count; at++)
        if (at->factor == factor) {
            first = first ? first : at;
            uniform &= !run_result_order(first->to, at->to, TRAIT(factor));
            simulated |= run_result_is_simulated(at->to);
            count++;
            costlier += direction_of(at) > 0;
            cheaper += direction_of(at) < 0;
        }
    if (first)
        document_paragraph(
            document, "%s takes less energy per %s in %d of %d pair%s, and more in %d%s.",
            change_name(first, uniform).text, wording_of(first->to)->unit, cheaper, count,
            plural(count), costlier, simulated ? " (with simulated runs)" : "");
    else
        document_paragraph(document, "No two runs differ in this alone.");
}

/* What a contrast compares. */
static struct sentence contrast_name(const struct pair_series *contrast)
{
    const struct run_result *from = contrast->pairs->from, *to = contrast->pairs->to;
    int changed = contrast->factor == ARCHITECTURE ? MODEL : contrast->factor;
    struct sentence name = {""};

    if (contrast->factor == BATCH)
        return run_name(to, ~TRAIT(BATCH));
    TEXT_APPEND(name.text, "%s against %s", run_name(to, TRAIT(changed)).text,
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
    if (first == last && (first->factor >= TRAITS || first->to->unit == BY_RUN))
        TEXT_APPEND(finding->text, ", with %s in speed",
                    phrase_of_change(first->change.throughput).text);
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

static void add_factor(struct document *document, const struct comparison *comparison, int factor)
{
    const struct pairing *pairing = &comparison->pairing;
    const struct run_result *any = comparison->runs->items;
    const struct pair_series *contrasts = NULL; /* those of one factor stand together */
    enum colour colours[PAGE_CONTRASTS] = {0};
    int all = 0;

    for (int i = 0; i < pairing->contrast_count; i++)
        if (pairing->contrasts[i].factor == factor && all++ == 0)
            contrasts = &pairing->contrasts[i];
    document_heading(document, "%s",
                     factor < TRAITS ? factors[factor].heading
                                     : shortened(run_trait_name(any, factor)).text);
    add_pair_counts(document, pairing, factor);
    if (factor < TRAITS)
        document_append(document, " A pair has %s%s.", factors[factor].rule,
                        any->setting_count ? ", and the same settings" : "");
    else
        document_append(document, " A pair is alike in every other factor.");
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

void describe_pairs(struct document *document, const struct comparison *comparison)
{
    for (int i = 0; i < run_trait_count(comparison->runs->items); i++)
        if (comparison->factors & TRAIT(factor_in_order(i)))
            add_factor(document, comparison, factor_in_order(i));
}

void describe_columns(struct document *document, const struct comparison *comparison)
{
    static const char *const openings[COLUMN_ROLES] = {[FACTOR] = "Also taken as factors",
                                                       [OUTCOME] = "Left out as outcomes",
                                                       [IDENTIFIER] = "Left out as identifiers",
                                                       [DERIVED] = "Left out as restating a factor",
                                                       [IGNORED] = "Left out by --ignore"};
    bool any = false;

    for (enum column_role role = FACTOR; role < COLUMN_ROLES; role++) {
        struct sentence names = {""};

        for (int i = 0; i < comparison->column_count; i++)
            if (comparison->columns[i].role == role)
                add_part(&names, "", shortened(comparison->columns[i].name).text);
        if (!*names.text)
            continue;
        if (!any)
            document_notice(document, "%s", "");
        document_append(document, "%s: %s. ", openings[role], names.text);
        any = true;
    }
    if (any)
        document_append(document, "To change that, use --factor or --ignore.");
}

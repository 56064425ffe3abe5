#include "report/comparison_report.h"

#include "base/text.h"

enum { TERMINAL_ROWS = 20, PAGE_MODELS = 30, PAGE_CONTRASTS = 40, PAGE_RUNS = 200 };
enum { LABEL_MAX = 36, TRENDS_MAX = 4, DOTS_MAX = 400, LINE_POINTS_MAX = 100 };

static const struct factor {
    enum trait_name trait;
    const char *heading, *change, *rule;
} factors[] = {
    {PRECISION, "Precision", "Changing the precision", "the same model, GPUs and batch"},
    {ARCHITECTURE, "Architecture", "MoE",
     "models of like size, and the same precision, GPUs and batch"},
    {BATCH, "Batch size", "The next larger batch", "the same model, precision and GPUs"},
};

/* How figures are given in each unit of work. */
static const struct wording {
    const char *unit, *efficiency, *better; /* the last is a direction on the chart */
    const char *throughput_column, *efficiency_column, *throughput_axis, *efficiency_axis,
        *energy_axis, *change_axis;
    const char *amount; /* the amount of work that costs are given for */
    double amount_size;
} wordings[WORK_UNITS] = {
    [BY_TOKEN] = {"token", "tokens/J", "Up", "Tokens/s", "Tokens/J", "Throughput (tokens/s)",
                  "Efficiency (tokens/J)", "Energy (J/token)", "Change in energy per token (%)",
                  "1M", 1e6},
    [BY_STEP] = {"step", "J/step", "Down", "Steps/s", "J/step", "Throughput (steps/s)",
                 "Energy (J/step)", "Energy (J/step)", "Change in energy per step (%)", "1000",
                 1e3},
};

static const struct wording *wording_of(const struct run_result *run)
{
    return &wordings[run->unit];
}

static double efficiency_of(const struct run_result *run)
{
    return run->unit == BY_STEP ? run_unit_j(run) : 1 / run_unit_j(run);
}

/* Long names tend to differ at their ends, so it is the middle that is left out. */
static struct phrase label_of(const struct run_result *run, enum trait_name trait)
{
    const char *label =
        trait == MODEL && !*run_trait_label(run, trait) ? run->name : run_trait_label(run, trait);
    int width = text_width(label);

    if (width <= LABEL_MAX)
        return phrase_format("%s", label);
    return phrase_format("%.*s\u2026%s", fitting_length(label, LABEL_MAX / 2), label,
                         label + fitting_length(label, width - LABEL_MAX / 2));
}

static struct phrase phrase_of_gpus(const struct run_result *run)
{
    const char *count = run_trait_label(run, GPUS);

    if (!*count)
        return label_of(run, GPU);
    return phrase_format("%s \u00d7 %s%s", count,
                         *run_trait_label(run, GPU) ? label_of(run, GPU).text : "GPU",
                         run->performance.partial ? " (one node)" : "");
}

static void add_part(struct sentence *list, const char *prefix, const char *part)
{
    if (*part)
        TEXT_APPEND(list->text, "%s%s%s", *list->text ? ", " : "", prefix, part);
}

/* "Llama 8B, FP8, 2 × H100, batch 64": those of `traits` that are known, and if it is simulated. */
static struct sentence run_name(const struct run_result *run, unsigned traits)
{
    struct sentence name = {""};

    if (traits & TRAIT(MODEL))
        add_part(&name, "", label_of(run, MODEL).text);
    if (traits & TRAIT(PRECISION))
        add_part(&name, "", label_of(run, PRECISION).text);
    if (traits & TRAIT(GPU))
        add_part(&name, "", phrase_of_gpus(run).text);
    if (traits & TRAIT(BATCH))
        add_part(&name, "batch ", run_trait_label(run, BATCH));
    if ((traits & TRAIT(BASIS)) && run_result_is_simulated(run))
        add_part(&name, "", "simulated");
    return name;
}

/* "25 ± 1.1%", or "25%" without an interval. */
static struct phrase phrase_of_size(struct estimate change)
{
    struct phrase size = phrase_of_percent(fabs(change.value));

    if (isnan(change.margin))
        return size;
    return phrase_format("%.1f \u00b1 %.1f%%", 100 * fabs(change.value), 100 * change.margin);
}

/* "+25.0 ± 1.1%", or "+25.0%". */
static struct phrase phrase_of_change(struct estimate change)
{
    if (isnan(change.margin))
        return phrase_format("%+.1f%%", 100 * change.value);
    return phrase_format("%+.1f \u00b1 %.1f%%", 100 * change.value, 100 * change.margin);
}

static struct sentence name_in_answer(const struct comparison *comparison,
                                      const struct run_result *run)
{
    struct sentence name = run_name(run, ~TRAIT(BASIS));

    if (comparison->alike)
        TEXT_COPY(name.text, run->source);
    return name;
}

static bool has_winner(const struct comparison *comparison)
{
    return comparison->recommended &&
           (!comparison->rival || change_direction(comparison->lead) > 0);
}

/* What a run's figures rest on. */
static struct phrase basis_of(const struct run_result *run)
{
    return phrase_format("%s%s%s", run_trait_label(run, BASIS),
                         run->performance.incomplete ? ", partial" : "",
                         run->performance.counter_ratio > 0 ? ", counter in doubt" : "");
}

/* The recommendation, or why there is none. */
static void add_answer(struct document *document, const struct comparison *comparison)
{
    const struct assessment *chosen = comparison->recommended;
    const struct run_result *run = (chosen ? chosen : comparison->fastest)->run;
    struct constraints constraints = comparison->constraints;
    struct phrase needs = {""};

    if (!isnan(constraints.tokens_per_s))
        TEXT_APPEND(needs.text, "reaches %.10g tokens/s", constraints.tokens_per_s);
    if (!isnan(constraints.step_time_s))
        TEXT_APPEND(needs.text, "takes at most %.10g s a step", constraints.step_time_s);
    if (!isnan(constraints.quality_loss))
        TEXT_APPEND(needs.text, "%sis within %g%% of the best %s", *needs.text ? " and " : "",
                    100 * constraints.quality_loss, comparison->quality);
    if (has_winner(comparison))
        document_answer(document, "The cheapest run%s%s", *needs.text ? " that " : "", needs.text);
    else if (chosen)
        document_answer(document, "No run%s%s is clearly the cheapest. The lowest",
                        *needs.text ? " that " : "", needs.text);
    else
        document_answer(document, "No run %s. The fastest%s", needs.text,
                        isnan(constraints.quality_loss) ? "" : " that is good enough");
    document_append(document, " is %s: %s %s at %s %ss/s (%s).",
                    name_in_answer(comparison, run).text, phrase_of_number(efficiency_of(run)).text,
                    wording_of(run)->efficiency, phrase_of_number(run_throughput(run)).text,
                    wording_of(run)->unit, basis_of(run).text);
    if (comparison->rival && !(comparison->alike && has_winner(comparison)))
        document_paragraph(document, "Its nearest rival is %s, at %s in energy%s.",
                           name_in_answer(comparison, comparison->rival).text,
                           phrase_of_change(comparison->lead).text,
                           isnan(comparison->lead.margin) ? ", with no interval" : "");
}

/* "25 ± 1.1% less", or what to say of a change that may be none. */
static void append_change(struct document *document, struct estimate change, const char *fall,
                          const char *rise, const char *neither)
{
    if (change_direction(change))
        document_append(document, "%s %s", phrase_of_size(change).text,
                        change.value > 0 ? rise : fall);
    else
        document_append(document, "%s (%s)", neither, phrase_of_change(change).text);
}

/* How the later runs differ from the first. */
static void add_changes(struct document *document, const struct run_results *runs)
{
    const struct run_result *first = runs->items;

    for (const struct run_result *run = first + 1; run < first + runs->count; run++) {
        struct difference change = difference_between(first, run);

        document_paragraph(document, "%s uses ", run->source);
        append_change(document, change.energy, "less energy", "more energy",
                      "neither clearly more nor less energy");
        document_append(document, " per %s than %s, and is ", wording_of(run)->unit, first->source);
        append_change(document, change.throughput, "slower", "faster",
                      "neither clearly faster nor slower");
        document_append(document, ".");
        if (run->performance.includes_probes || first->performance.includes_probes)
            document_append(
                document,
                " That includes any steps spent on profiling, which --slowdown does not cover.");
    }
}

static void add_figures(struct document *document, const struct run_result *run)
{
    const struct phrase label = basis_of(run);
    const char *basis = label.text;
    struct tariff tariff = run->performance.tariff;
    const struct wording *words = wording_of(run);
    struct phrase amount = phrase_format("per %s %ss", words->amount, words->unit);
    double energy_j = words->amount_size * run_unit_j(run);

    document_figure(document, phrase_format("Energy %s", amount.text).text,
                    phrase_of(energy_j / 3600, "Wh"), basis);
    if (run->unit == BY_TOKEN)
        document_figure(document, "Tokens/s per megawatt", phrase_of(1e6 / run_unit_j(run), ""),
                        basis);
    if (!isnan(tariff.price))
        document_figure(document, phrase_format("Cost %s", amount.text).text,
                        phrase_of_number(tariff_cost(tariff, energy_j)), basis);
    if (!isnan(tariff.carbon_g))
        document_figure(document, phrase_format("CO2 %s", amount.text).text,
                        phrase_of(tariff_carbon_g(tariff, energy_j), "g"), basis);
}

static void add_assumptions(struct document *document, const struct comparison *comparison)
{
    document_caption(document,
                     "%d run%s. Power, cost and carbon are those of the GPUs' electricity alone.",
                     comparison->runs->count, plural(comparison->runs->count));
    if (!isnan(comparison->tariff.price))
        document_append(document, " A kWh costs %g.", comparison->tariff.price);
    if (!isnan(comparison->tariff.carbon_g))
        document_append(document, " A kWh emits %g g of CO2.", comparison->tariff.carbon_g);
}

/* The models that have a colour of their own: the cheapest. All others share the last. */
struct palette {
    int count;
    const struct run_result *models[SERIES_COLOURS - 1];
    bool has_others;
};

/* Gives the run's model a colour if it is new, and adds that to the chart's legend. */
static enum colour colour_of(struct chart *chart, struct palette *palette,
                             const struct run_result *run)
{
    const char *name = *run_trait_label(run, MODEL) ? run_trait_label(run, MODEL) : "unnamed";
    int index = 0;

    while (index < palette->count && run_result_order(palette->models[index], run, TRAIT(MODEL)))
        index++;
    if (index < palette->count || palette->has_others)
        return COLOUR_BLUE + index;
    palette->has_others = index == COUNT_OF(palette->models);
    if (!palette->has_others)
        palette->models[palette->count++] = run;
    chart_add_series(chart, SERIES_DOTS, COLOUR_BLUE + index,
                     palette->has_others ? "other models" : name);
    return COLOUR_BLUE + index;
}

static void add_dot(struct chart *chart, enum series_style style, enum colour colour,
                    const struct assessment *assessment)
{
    const struct run_result *run = assessment->run;

    chart_add_series(chart, style, colour, NULL);
    chart_add_point(chart, (struct chart_point){
                               .x = run_throughput(run),
                               .y = efficiency_of(run),
                               .tip = run_name(run, ALL_TRAITS).text,
                               .note = style == SERIES_RINGS ? "recommended" : NULL,
                               .faint = !assessment->meets,
                           });
}

/* Of many runs, an even sample is drawn from the Pareto set, and another from the rest. */
static void add_scatter(struct document *document, const struct comparison *comparison)
{
    const struct assessment *const *ranked = comparison->ranked;
    int count = comparison->runs->count, totals[2] = {0}, seen[2] = {0};
    const struct wording *words = wording_of(ranked[0]->run);
    struct palette palette = {0};

    document_section(document, "Speed and efficiency");
    document_caption(
        document,
        "%s and to the right is better. Outlined runs are the Pareto set: no other run "
        "beats them on one count without losing on the other. Pale runs do not qualify.",
        words->better);
    for (int i = 0; i < count; i++)
        totals[ranked[i]->pareto]++;
    if (max_int(totals[false], totals[true]) >= DOTS_MAX)
        document_append(document, " There are too many runs to draw, so this is an even sample.");

    struct chart *chart =
        document_chart(document, .label = "Efficiency against throughput, for each run",
                       .x.title = words->throughput_axis,
                       .x.limit_name = comparison->least_throughput > 0 ? "least throughput" : NULL,
                       .x.limit = comparison->least_throughput, .y.title = words->efficiency_axis);
    chart_add_series(chart, SERIES_LINE, COLOUR_NONE, NULL);
    for (int i = 0, passed = 0; i < count; i++)
        if (ranked[i]->pareto && passed++ % (totals[true] / DOTS_MAX + 1) == 0)
            chart_add_xy(chart, run_throughput(ranked[i]->run), efficiency_of(ranked[i]->run));
    for (int i = 0; i < count; i++) {
        const struct assessment *at = ranked[i];
        enum colour colour = colour_of(chart, &palette, at->run);

        if (seen[at->pareto]++ % (totals[at->pareto] / DOTS_MAX + 1) == 0 ||
            at == comparison->recommended || at == comparison->fastest)
            add_dot(chart, at->pareto ? SERIES_LARGE_DOTS : SERIES_DOTS, colour, at);
    }
    if (comparison->recommended)
        add_dot(chart, SERIES_RINGS, COLOUR_NONE, comparison->recommended);
}

static bool look_alike(const struct run_result *one, const struct run_result *other)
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

static void add_run(struct document *document, const struct comparison *comparison,
                    const struct assessment *assessment, enum medium medium)
{
    const struct run_result *run = assessment->run;
    const struct wording *words = wording_of(run);
    struct tariff tariff = run->performance.tariff;
    double amount_j = words->amount_size * run_unit_j(run);
    unsigned known = comparison->known_traits;
    struct block *row = document_row(document);

    row->only = medium;
    row->highlighted = assessment == comparison->recommended;
    document_name(document, "", assessment->pareto ? "*" : "");
    document_name(document, known & TRAIT(MODEL) ? "Model" : "Run", label_of(run, MODEL).text);
    if (known & TRAIT(ARCHITECTURE))
        document_name(document, "Kind", label_of(run, ARCHITECTURE).text);
    if (known & TRAIT(PRECISION))
        document_name(document, "Precision", label_of(run, PRECISION).text);
    document_name(document, "GPUs", phrase_of_gpus(run).text);
    if (known & TRAIT(BATCH))
        document_value(document, "Batch", label_of(run, BATCH));
    document_value(document, words->throughput_column, phrase_of_number(run_throughput(run)));
    document_value(document, "W", phrase_of_number(run_power_w(run)));
    document_value(document, words->efficiency_column, phrase_of_number(efficiency_of(run)));
    if (run->unit == BY_TOKEN)
        document_value(document, "Tokens/s per MW", phrase_of_number(1e6 / run_unit_j(run)));
    if (comparison->has_price)
        document_value(document, phrase_format("Cost per %s", words->amount).text,
                       phrase_of_number(tariff_cost(tariff, amount_j)));
    if (comparison->has_carbon)
        document_value(document, phrase_format("g CO2 per %s", words->amount).text,
                       phrase_of_number(tariff_carbon_g(tariff, amount_j)));
    if (comparison->quality)
        document_value(document, "Quality loss", phrase_of_percent(assessment->quality_loss));
    if (comparison->simulated || comparison->has_doubts)
        document_cell(document, "Basis", "%s", basis_of(run).text);
    if (has_lookalikes(comparison) || (comparison->alike && known & TRAIT(MODEL)))
        document_words(document, "Run", "%s", run->source);
}

static void add_models(struct document *document, const struct comparison *comparison)
{
    document_heading(document, "Each model's cheapest run that qualifies");
    document_table(document, comparison->model_count);
    for (int i = 0; i < min_int(comparison->model_count, PAGE_MODELS); i++)
        add_run(document, comparison, comparison->model_bests[i],
                i < TERMINAL_ROWS ? EVERYWHERE : PAGE);
}

/* A terminal shows the cheapest runs, and after them up to as many more of the Pareto set. */
static void add_runs(struct document *document, const struct comparison *comparison)
{
    const struct wording *words = wording_of(comparison->runs->items);

    document_heading(document, "Runs, cheapest first (* marks the Pareto set of %ss/s and %s)",
                     words->unit, words->efficiency);
    document_table(document, comparison->runs->count);
    for (int i = 0, printed = 0; i < comparison->runs->count; i++) {
        const struct assessment *assessment = comparison->ranked[i];
        bool prints = (i < TERMINAL_ROWS || assessment->pareto) && printed++ < 2 * TERMINAL_ROWS;

        if (i < PAGE_RUNS)
            add_run(document, comparison, assessment, prints ? EVERYWHERE : PAGE);
        else if (prints)
            add_run(document, comparison, assessment, TERMINAL);
    }
}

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
static struct sentence contrast_name(const struct contrast *contrast)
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

static struct sentence finding_of(const struct contrast *contrast)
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
static void add_contrast_line(struct chart *chart, const struct contrast *contrast,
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
static void add_contrast_chart(struct document *document, const struct contrast *contrasts,
                               int count, enum colour *colours)
{
    const struct wording *words = wording_of(contrasts->pairs->from);
    const struct axis energy = {.title = words->energy_axis, .scale = AXIS_LOGARITHMIC};
    const struct axis change = {.title = words->change_axis, .limit_name = "the same energy"};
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
    const struct contrast *contrasts = NULL; /* those of one factor stand together */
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

void describe_comparison(struct document *document, const struct comparison *comparison)
{
    document->title = "Wattshed comparison";
    add_answer(document, comparison);
    if (comparison->alike && comparison->runs->count <= TERMINAL_ROWS)
        add_changes(document, comparison->runs);
    if (comparison->without_tokens)
        document_notice(document,
                        "%s has no token count, so the comparison is by the step. It assumes that "
                        "a step is the same work in each run.",
                        comparison->without_tokens->source);
    if (comparison->recommended)
        add_figures(document, comparison->recommended->run);
    if (comparison->runs->count > 1)
        document_paragraph(document,
                           "\u00b1 is a 95%% interval. Where there is none, a difference under "
                           "%g%% does not count (repeat the runs to get one).",
                           100 * LEAST_CHANGE);
    add_assumptions(document, comparison);
    add_scatter(document, comparison);
    if (comparison->model_count > 1)
        add_models(document, comparison);
    for (int i = 0; !comparison->alike && i < COUNT_OF(factors); i++)
        add_factor(document, &comparison->pairing, &factors[i]);
    add_runs(document, comparison);
}

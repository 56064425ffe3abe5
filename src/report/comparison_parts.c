#include "report/comparison_parts.h"

#include "base/text.h"

enum { LABEL_MAX = 36 };

static const struct wording wordings[WORK_UNITS] = {
    [BY_TOKEN] = {"token", "1M tokens", "1M", 1e6},
    [BY_PADDED_TOKEN] = {"padded token", "1M padded tokens", "1M", 1e6},
    [BY_SAMPLE] = {"sample", "1000 samples", "1000", 1e3},
    [BY_STEP] = {"step", "1000 steps", "1000", 1e3},
    [BY_RUN] = {"run", "run", "run", 1},
};

const char *work_unit_name(enum work_unit unit)
{
    return wordings[unit].unit;
}

const struct wording *wording_of(const struct run_result *run)
{
    return &wordings[run->unit];
}

/* Long names tend to differ at their ends, so it is the middle that is left out. */
struct phrase shortened(const char *text)
{
    int width = text_width(text);

    if (width <= LABEL_MAX)
        return phrase_format("%s", text);
    return phrase_format("%.*s\u2026%s", fitting_length(text, LABEL_MAX / 2), text,
                         text + fitting_length(text, width - LABEL_MAX / 2));
}

struct phrase label_of(const struct run_result *run, int trait)
{
    const char *label = run_trait_label(run, trait);

    return shortened(*label            ? label
                     : trait == MODEL  ? run->name
                     : trait >= TRAITS ? "not set"
                                       : "");
}

struct phrase phrase_of_gpus(const struct run_result *run)
{
    const char *count = run_trait_label(run, GPUS);

    if (!*count)
        return label_of(run, GPU);
    return phrase_format("%s \u00d7 %s%s", count,
                         *run_trait_label(run, GPU) ? label_of(run, GPU).text : "GPU",
                         run->performance.partial ? " (one node)" : "");
}

void add_part(struct sentence *list, const char *prefix, const char *part)
{
    if (*part && strlen(list->text) + strlen(prefix) + strlen(part) + 2 < sizeof list->text)
        TEXT_APPEND(list->text, "%s%s%s", *list->text ? ", " : "", prefix, part);
}

struct sentence run_name(const struct run_result *run, trait_set traits)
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
    for (int trait = TRAITS; trait < run_trait_count(run); trait++)
        if (traits & TRAIT(trait))
            add_part(&name, phrase_format("%s ", shortened(run_trait_name(run, trait)).text).text,
                     label_of(run, trait).text);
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

struct phrase phrase_of_change(struct estimate change)
{
    if (isnan(change.margin))
        return phrase_format("%+.1f%%", 100 * change.value);
    return phrase_format("%+.1f \u00b1 %.1f%%", 100 * change.value, 100 * change.margin);
}

struct phrase basis_of(const struct run_result *run)
{
    return phrase_format("%s%s%s", run_trait_label(run, BASIS),
                         run->performance.incomplete ? ", partial" : "",
                         run->performance.counter_ratio > 0 ? ", counter in doubt" : "");
}

void append_change(struct document *document, struct estimate change, const char *fall,
                   const char *rise, const char *neither)
{
    if (change_direction(change))
        document_append(document, "%s %s", phrase_of_size(change).text,
                        change.value > 0 ? rise : fall);
    else
        document_append(document, "%s (%s)", neither, phrase_of_change(change).text);
}

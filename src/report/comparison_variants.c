/* The report of a `try`: which variant to use, and a row for each trial. */
#include "base/text.h"
#include "report/comparison_parts.h"
#include "report/shell_word.h"

#define NOTABLE_QUALITY_LOSS 0.01

enum { VALUE_WIDTH = 40 };

struct sentence trial_name(const struct trial_record *trial)
{
    struct sentence name = {""};

    for (int i = 0; i < trial->setting_count; i++) {
        const char *value = trial->settings[i].value;
        const char *quote = !*value || strchr(value, ' ') ? "'" : "";
        int width = text_width(value), half = fitting_length(value, VALUE_WIDTH / 2);

        /* Long values tend to differ at their ends, so it is the middle that is left out. */
        TEXT_APPEND(name.text, "%s%s=%s%.*s%s%s%s", i ? " " : "", trial->settings[i].name, quote,
                    half, value, width > VALUE_WIDTH ? "\u2026" : "",
                    value +
                        max_int(half, fitting_length(value, max_int(width - VALUE_WIDTH / 2, 0))),
                    quote);
    }
    text_make_printable(name.text);
    return name;
}

static struct sentence name_of(const struct run_result *run)
{
    return trial_name(run->trial);
}

static void append_command(struct document *document, char *const *command)
{
    for (char *const *word = command; *word; word++)
        document_append(document, "%s%s", word == command ? "" : " ",
                        shell_word(*word, &document->arena));
}

static void add_command(struct document *document, char *const *command)
{
    bool has_placeholder = false;

    for (char *const *word = command; *word; word++)
        has_placeholder |= strstr(*word, TRIAL_PLACEHOLDER) != NULL;
    document_paragraph(document, "Run this%s:",
                       has_placeholder ? ", with your own folder for " TRIAL_PLACEHOLDER : "");
    document_item(document, "%s", "")->only = TERMINAL;
    append_command(document, command);
    document_add(document, BLOCK_CODE, "", "%s", "");
    append_command(document, command);
}

static bool is_repeat(const struct run_results *runs, const struct trial_record *trial)
{
    for (int i = 0; i < trial->index; i++)
        if (runs->trials[i]->variant == trial->variant)
            return true;
    return false;
}

static void add_answer(struct document *document, const struct comparison *comparison)
{
    const struct assessment *chosen = comparison->recommended;
    const struct run_result *first = comparison->runs->items, *run = chosen->run;
    const char *unit = wording_of(run)->unit;

    if (run != first) {
        document_answer(document, "Use %s. It takes ", name_of(run).text);
        append_change(document, chosen->change.energy, "less energy", "more energy",
                      "about the same energy");
        document_append(document, " per %s than %s, and ", unit, name_of(first).text);
        append_change(document, time_change(chosen->change), "less time", "more time",
                      "about the same time");
        document_append(document, " (%s).", basis_of(run).text);
    } else if (comparison->pairing.pair_count == 0) {
        document_answer(document, "Only %s was measured, at %s and %s per %s (%s).",
                        name_of(run).text, phrase_of(run_unit_j(run), "J").text,
                        phrase_of_time(1 / run_throughput(run)).text, unit, basis_of(run).text);
    } else {
        document_answer(
            document, "Keep %s. No other variant within the limits is clearly cheaper per %s (%s).",
            name_of(run).text, unit, basis_of(run).text);
    }
}

static void add_doubts(struct document *document, const struct comparison *comparison)
{
    const struct assessment *chosen = comparison->recommended;
    struct constraints limits = comparison->constraints;
    struct estimate time = time_change(chosen->change);

    if (chosen == comparison->assessments)
        return;
    if (time.value + time.margin > limits.slowdown)
        document_notice(document,
                        "It measured within --slowdown %g%%, but its interval reaches %.1f%% more "
                        "time.",
                        100 * limits.slowdown, 100 * (time.value + time.margin));
    if (isnan(limits.quality_loss) && chosen->quality_loss > NOTABLE_QUALITY_LOSS)
        document_notice(document,
                        "Its loss is %s higher after as many %ss (set --max-quality-loss to limit "
                        "that).",
                        phrase_of_percent(chosen->quality_loss).text,
                        wording_of(chosen->run)->unit);
    if (isnan(chosen->quality_loss))
        document_notice(
            document,
            "Its loss was not checked, since too few were logged (log one at every step).");
    if (comparison->rival && change_direction(comparison->lead) <= 0)
        document_paragraph(document, "%s may be as cheap, at %s in energy.",
                           name_of(comparison->rival).text,
                           phrase_of_change(comparison->lead).text);
}

static void append_obstacle(struct document *document, const struct comparison *comparison,
                            const struct assessment *at)
{
    struct constraints limits = comparison->constraints;
    struct estimate time = time_change(at->change);

    if (at->obstacle == TOO_SLOW && !(time.value > limits.slowdown))
        document_append(document, "it is slower than your limit.");
    else if (at->obstacle == TOO_SLOW)
        document_append(document, "its time is %s, and --slowdown is %g%%.",
                        phrase_of_change(time).text, 100 * limits.slowdown);
    else if (at->obstacle == SPEED_UNKNOWN)
        document_append(document, "its time, at %s, may well be beyond --slowdown %g%%.",
                        phrase_of_change(time).text, 100 * limits.slowdown);
    else if (at->obstacle == LOSS_TOO_HIGH)
        document_append(document, "its loss is %s higher, and --max-quality-loss is %g%%.",
                        phrase_of_percent(at->quality_loss).text, 100 * variant_loss_limit(limits));
    else if (at->obstacle == LOSS_UNKNOWN)
        document_append(document, "too few losses were logged to check --max-quality-loss (log one "
                                  "at every step).");
    else if (at->obstacle == LOSS_DIVERGED)
        document_append(document, "its loss is not finite.");
    else
        document_append(document, "its steps may be less work (count tokens or samples, as in "
                                  "docs/reference/api.md).");
}

/* The cheapest variant, if a limit is all that keeps it from being chosen. */
static void add_passed_over(struct document *document, const struct comparison *comparison)
{
    const struct assessment *cheapest = comparison->recommended;
    const struct assessment *end = comparison->assessments + comparison->runs->count;

    for (const struct assessment *at = comparison->assessments; at < end; at++)
        if (!at->meets && change_direction(at->change.energy) < 0 &&
            (!cheapest || at->change.energy.value < cheapest->change.energy.value))
            cheapest = at;
    if (cheapest == comparison->recommended)
        return;
    document_paragraph(document, "%s takes ", name_of(cheapest->run).text);
    append_change(document, cheapest->change.energy, "less", "more", "");
    document_append(document, " energy than %s, but ", name_of(comparison->runs->items).text);
    append_obstacle(document, comparison, cheapest);
}

static void add_coverage(struct document *document, const struct comparison *comparison)
{
    const struct run_results *runs = comparison->runs;
    int missing = runs->trials[0]->variant_count;

    for (int i = 0; i < runs->trial_count; i++)
        missing -= !is_repeat(runs, runs->trials[i]);
    if (missing > 0)
        document_notice(document, "%d of the %d variants had no trial.", missing,
                        runs->trials[0]->variant_count);
    if (runs->count == 0)
        return;
    if (runs->items->performance.partial)
        document_notice(document,
                        "The job has other nodes, and only this one's GPUs are measured.");
    if (!comparison->repeat && comparison->pairing.pair_count > 0)
        document_notice(document, "%s was measured only once, so drift has not been checked.",
                        name_of(runs->items).text);
    if (comparison->repeat && (change_direction(comparison->drift.energy) ||
                               change_direction(comparison->drift.throughput)))
        document_notice(document,
                        "From its first trial to its repeat, %s drifted by %+.1f%% in energy and "
                        "%+.1f%% in time. The intervals allow for that.",
                        name_of(runs->items).text, 100 * comparison->drift.energy.value,
                        100 * time_change(comparison->drift).value);
}

void describe_chosen_variant(struct document *document, const struct comparison *comparison)
{
    if (comparison->recommended) {
        add_answer(document, comparison);
        add_command(document, comparison->recommended->run->trial->command);
        add_doubts(document, comparison);
    } else {
        document_answer(document, "No variant %s.",
                        comparison->runs->count ? "is within the limits" : "could be measured");
    }
    add_passed_over(document, comparison);
    add_coverage(document, comparison);
}

struct phrase phrase_of_status(const struct trial_record *trial)
{
    static const char *const words[TRIAL_STATUSES] = {
        [TRIAL_MEASURED] = "measured",           [TRIAL_TOO_SHORT] = "ended too soon",
        [TRIAL_UNMETERED] = "no power readings", [TRIAL_FAILED] = "failed",
        [TRIAL_OUT_OF_MEMORY] = "out of memory", [TRIAL_TIMED_OUT] = "timed out",
        [TRIAL_INTERRUPTED] = "interrupted"};

    if (trial->status == TRIAL_FAILED && trial->exit_status > 0)
        return phrase_format("failed with status %d", trial->exit_status);
    if (trial->status == TRIAL_TOO_SHORT && trial->last_step == 0)
        return phrase_format("marked no steps");
    return phrase_format("%s", words[trial->status]);
}

/* A figure, with its margin as a share. */
static struct phrase phrase_with_margin(struct phrase figure, double margin)
{
    return phrase_format("%s \u00b1 %.1f%%", figure.text, 100 * margin);
}

/* A trial without figures has `at` NULL, and its cells are empty. */
static void add_figures(struct document *document, const struct comparison *comparison,
                        const struct assessment *at)
{
    const struct run_result *first = comparison->runs->items;
    const char *unit = wording_of(first)->unit;
    struct phrase cells[7] = {{""}};

    if (at) {
        struct work_rate rate = at->run->performance.rates[comparison->unit];

        cells[0] = phrase_with_margin(phrase_of_number(run_unit_j(at->run)), rate.energy_margin);
        cells[1] = phrase_with_margin(phrase_of_time(1 / rate.per_s), rate.time_margin);
    }
    if (at && at->loss.done > 0) {
        cells[4] = phrase_format("%#.4g", at->loss.to);
        cells[5] = phrase_format("%#.4g", at->loss.from);
        cells[6] = phrase_format("%.0f", at->loss.done);
    }
    if (at && at->run->trial->variant != first->trial->variant) {
        cells[2] = phrase_of_change(at->change.energy);
        cells[3] = phrase_of_change(time_change(at->change));
    }
    document_value(document, phrase_format("J/%s", unit).text, cells[0]);
    document_value(document, phrase_format("Time/%s", unit).text, cells[1]);
    if (comparison->pairing.pair_count > 0) {
        document_value(document, "Energy", cells[2]);
        document_value(document, "Time", cells[3]);
    }
    if (comparison->quality) {
        document_value(document, "Loss", cells[4]);
        document_value(document, "First's", cells[5]);
        document_value(document, phrase_format("At %s", unit).text, cells[6]);
    }
}

static void add_trial(struct document *document, const struct comparison *comparison,
                      const struct trial_record *trial)
{
    static const char *const obstacles[OBSTACLES] = {[NO_OBSTACLE] = "",
                                                     [TOO_SLOW] = "too slow",
                                                     [SPEED_UNKNOWN] = "may be too slow",
                                                     [LOSS_TOO_HIGH] = "loss too high",
                                                     [LOSS_UNKNOWN] = "loss unknown",
                                                     [LOSS_DIVERGED] = "loss not finite",
                                                     [OTHER_WORK] = "steps not alike"};
    const struct assessment *at = trial->run < 0 ? NULL : &comparison->assessments[trial->run];
    bool chosen = at && at == comparison->recommended;
    struct sentence note = {""};

    add_part(&note, "", is_repeat(comparison->runs, trial) ? "repeat" : "");
    add_part(&note, "",
             chosen ? "recommended"
             : at   ? obstacles[at->obstacle]
                    : phrase_of_status(trial).text);
    document_row(document)->highlighted = chosen;
    document_cell(document, "", "%d", trial->index + 1);
    document_name(document, "Variant", trial_name(trial).text);
    if (*note.text)
        document_detail(document, "%s", note.text)->only = PAGE;
    document_value(document, "Steps",
                   at ? phrase_format("%d", trial->series.steady) : (struct phrase){""});
    if (comparison->runs->count > 0)
        add_figures(document, comparison, at);
    document_words(document, "", "%s", note.text)->only = TERMINAL;
}

static void add_key(struct document *document, const struct comparison *comparison)
{
    const struct run_result *first = comparison->runs->items;

    document_paragraph(document, "Only steady steps count, and \u00b1 is a 95%% interval.");
    if (comparison->pairing.pair_count > 0)
        document_append(document, " Changes are against %s.", name_of(first).text);
    if (comparison->quality)
        document_append(document, " Each loss stands beside the first variant's after as many %ss.",
                        wording_of(first)->unit);
}

static void add_failure(struct document *document, const struct trial_record *trial)
{
    document_item(document, "%s: %s", trial_name(trial).text, phrase_of_status(trial).text);
    if (trial->status == TRIAL_TIMED_OUT)
        document_append(document, " after %d step%s (--timeout allows more time)", trial->last_step,
                        plural(trial->last_step));
    else if (trial->status == TRIAL_TOO_SHORT && trial->last_step > 0)
        document_append(document, ", after %d step%s (let it run for more, and it will be stopped)",
                        trial->last_step, plural(trial->last_step));
    else if (trial->status == TRIAL_TOO_SHORT)
        document_append(document, " (it must train on this node, with a PyTorch optimizer or "
                                  "Wattshed's API)");
    document_append(document, ". Its output is in %s/" TRIAL_LOG, trial->folder);
    for (char **line = trial->last_lines; line && *line; line++)
        document_detail(document, "%s", *line);
}

void describe_trials(struct document *document, const struct comparison *comparison)
{
    const struct run_results *runs = comparison->runs;
    bool has_heading = false;

    document_heading(document, "Trials, in the order in which they ran");
    document_table(document, runs->trial_count);
    for (int i = 0; i < runs->trial_count; i++)
        add_trial(document, comparison, runs->trials[i]);
    if (runs->count > 0)
        add_key(document, comparison);
    for (int i = 0; i < runs->trial_count; i++) {
        if (runs->trials[i]->run >= 0 || runs->trials[i]->status == TRIAL_INTERRUPTED)
            continue;
        if (!has_heading)
            document_heading(document, "Trials without figures");
        has_heading = true;
        add_failure(document, runs->trials[i]);
    }
}

#include "report/kernel_report.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/phrase.h"
#include "base/text.h"
#include "report/grid.h"
#include "report/page.h"
#include "report/plot.h"

enum { PRINTED_KERNELS = 15, PAGE_KERNELS = 300, NAME_WIDTH = 120, CHARTED_REGIONS = 2000 };

static const char *const grain_names[GRAINS] = {"Best single clock", "One clock a pass",
                                                "This plan", "Free switching"};

static int longest_first(const void *a, const void *b)
{
    const struct kernel_share *x = a, *y = b;

    return x->time_s == y->time_s ? COMPARE(x->kernel, y->kernel) : COMPARE(y->time_s, x->time_s);
}

bool kernel_result_rank(struct kernel_result *result, struct arena *arena, struct error *error)
{
    const struct sequence *sequence = &result->appraisal.sequence;
    struct kernel_share *shares = NEW(arena, struct kernel_share, sequence->table->kernels);

    if (!shares)
        return fail_memory(error);
    result->shares = shares;
    result->share_count = 0;
    for (int i = 0; i < sequence->count; i++) {
        struct kernel_share *share = &shares[sequence->kernels[i]];
        result->share_count += share->launches++ == 0;
        share->kernel = sequence->kernels[i];
        share->time_s += launch_costs(sequence, i)[TOP_SETTING].time_s;
    }
    qsort(shares, sequence->table->kernels, sizeof *shares, longest_first);
    return true;
}

/* Sums that were taken in another order must not make it "-0.00". */
static double percent_of(double change, double whole)
{
    return fabs(change) < 1e-9 * whole ? 0 : 100 * change / whole;
}

static double percent_saved(struct cost baseline, double energy_j)
{
    return percent_of(baseline.energy_j - energy_j, baseline.energy_j);
}

static struct sentence say_answer(const struct kernel_result *result)
{
    const struct appraisal *appraisal = &result->appraisal;
    const struct region_plan *plan = &appraisal->plans[BY_REGION];
    struct sentence text;

    text_format(
        text.text, sizeof text.text,
        "With changes of %s, clocks for %d launches are predicted to save %.2f%% of their energy "
        "within %g%% more time. No plan can save over %.2f%%.",
        phrase_of_time(appraisal->sequence.switch_s).text, appraisal->sequence.count,
        percent_saved(appraisal->baseline, plan->cost.energy_j), 100 * appraisal->slowdown,
        percent_saved(appraisal->baseline, plan->lower_bound_j));
    if (!appraisal->passes.ops)
        TEXT_APPEND(text.text, " The sequence marks no passes, so it counts as one.");
    return text;
}

static void start_costs(struct grid *grid, const char *title, struct cost baseline,
                        bool counts_changes)
{
    static const char *const headings[] = {"Time", "Energy", "Saving", "Slowdown"};

    *grid = (struct grid){0};
    grid_row(grid, "%s", title);
    for (int i = 0; i < COUNT_OF(headings); i++)
        grid_cell(grid, "%s", headings[i]);
    if (counts_changes)
        grid_cell(grid, "Changes");
    grid_row(grid, "Top clocks");
    grid_cell(grid, "%s", phrase_of(baseline.time_s, "s").text);
    grid_cell(grid, "%s", phrase_of(baseline.energy_j, "J").text);
}

static void add_cost(struct grid *grid, const char *name, struct cost baseline, struct cost cost)
{
    grid_row(grid, "%s", name);
    grid_cell(grid, "%s", phrase_of(cost.time_s, "s").text);
    grid_cell(grid, "%s", phrase_of(cost.energy_j, "J").text);
    grid_cell(grid, "%.2f%%", percent_saved(baseline, cost.energy_j));
    grid_cell(grid, "%.2f%%", percent_of(cost.time_s - baseline.time_s, baseline.time_s));
}

static void fill_grains(struct grid *grid, const struct appraisal *appraisal)
{
    start_costs(grid, "Predicted", appraisal->baseline, true);
    for (enum grain grain = 0; grain < GRAINS; grain++) {
        int changes = count_changes(&appraisal->sequence, appraisal->plans[grain].settings);
        add_cost(grid, grain_names[grain], appraisal->baseline, appraisal->plans[grain].cost);
        grid_cell(grid, "%d", changes);
    }
}

static void fill_stack(struct grid *grid, const struct stack *stack)
{
    start_costs(grid, "The whole pipeline, predicted", stack->baseline, false);
    add_cost(grid, stack->uses_regions ? "One clock a pass" : "One clock a pass (chosen)",
             stack->baseline, stack->by_pass);
    add_cost(grid, stack->uses_regions ? "Regions in each pass (chosen)" : "Regions in each pass",
             stack->baseline, stack->by_region);
}

static struct phrase say_sensitivity(double sensitivity)
{
    struct phrase phrase = {"-"};

    if (!isnan(sensitivity))
        text_format(phrase.text, sizeof phrase.text, "%.2f", sensitivity);
    return phrase;
}

/* The name is left to the caller. */
static void print_share(FILE *out, const struct kernel_result *result, int rank, bool as_html)
{
    const struct kernel_share *share = &result->shares[rank];
    struct sensitivity found = kernel_sensitivity(result->appraisal.sequence.table, share->kernel);

    fprintf(out, as_html ? "<td>%.1f%%<td>%d<td>%s<td>%s" : "  %5.1f%%  %8d  %5s  %6s  ",
            100 * share->time_s / result->appraisal.baseline.time_s, share->launches,
            say_sensitivity(found.core).text, say_sensitivity(found.memory).text);
}

static const char sensitivity_key[] = "1 is a kernel whose time grows in proportion as that clock "
                                      "falls, and 0 one that does not slow";

void text_print_kernels(FILE *out, const struct kernel_result *result)
{
    struct grid grid;

    fprintf(out, "%s\n\n", say_answer(result).text);
    fill_grains(&grid, &result->appraisal);
    grid_print(out, &grid);
    if (result->stack) {
        fputc('\n', out);
        fill_stack(&grid, result->stack);
        grid_print(out, &grid);
    }
    fprintf(out, "\nSensitivity: %s\n    Time  Launches   Core  Memory  Kernel\n", sensitivity_key);
    for (int i = 0; i < min_int(result->share_count, PRINTED_KERNELS); i++) {
        char name[NAME_WIDTH];
        TEXT_COPY(name, result->names->items[result->shares[i].kernel]);
        text_make_printable(name);
        print_share(out, result, i, false);
        fprintf(out, "%s\n", name);
    }
    text_print_rest(out, result->share_count - PRINTED_KERNELS);
}

static void page_switch_times(FILE *out, const struct appraisal *appraisal)
{
    double switch_ms[SWITCH_TIMES], saved[SWITCH_TIMES];

    for (int i = 0; i < appraisal->charted; i++) {
        switch_ms[i] = 1e3 * appraisal->switch_s[i];
        saved[i] = percent_saved(appraisal->baseline, appraisal->energy_j[i]);
    }
    fputs("<h2>What faster changes would give</h2>\n", out);
    plot_line(out,
              (struct plot){"Saving against switch time", "Switch time (ms)",
                            "Predicted saving (%)", true, "Free switching",
                            percent_saved(appraisal->baseline,
                                          appraisal->plans[FREE_SWITCHING].cost.energy_j)},
              &(struct plot_line){appraisal->charted, switch_ms, saved, NULL, NULL});
}

/* As a staircase, over as much of the step as a chart can hold. */
static void page_clocks(FILE *out, const struct appraisal *appraisal)
{
    const struct sequence *sequence = &appraisal->sequence;
    const int *settings = appraisal->plans[BY_REGION].settings;
    double times_ms[2 * CHARTED_REGIONS], core_mhz[2 * CHARTED_REGIONS], now_ms = 0;
    int count = 0;

    for (int i = 0; i < sequence->count && count < COUNT_OF(times_ms); count += 2) {
        int setting = settings[i];
        times_ms[count] = now_ms;
        for (; i < sequence->count && settings[i] == setting; i++)
            now_ms += 1e3 * launch_costs(sequence, i)[setting].time_s;
        times_ms[count + 1] = now_ms;
        core_mhz[count] = core_mhz[count + 1] = sequence->table->clocks[setting].core_mhz;
        now_ms += 1e3 * sequence->switch_s;
    }
    fputs("<h2>The plan's core clock</h2>\n", out);
    plot_line(out,
              (struct plot){.label = "Core clock against time",
                            .x_title = "Time in the step (ms)",
                            .y_title = "Core clock (MHz)"},
              &(struct plot_line){count, times_ms, core_mhz, NULL, NULL});
}

bool html_write_kernels(const char *path, const struct kernel_result *result,
                        const struct warnings *warnings, struct error *error)
{
    struct draft page;
    struct grid grid;

    if (!draft_open(&page, path, error))
        return false;
    FILE *out = page.file;
    page_open(out, "Clocks for kernels");
    page_answer(out, say_answer(result).text);
    page_warnings(out, warnings);
    fill_grains(&grid, &result->appraisal);
    grid_print_html(out, &grid);
    if (result->stack) {
        fill_stack(&grid, result->stack);
        grid_print_html(out, &grid);
    }
    page_switch_times(out, &result->appraisal);
    page_clocks(out, &result->appraisal);

    fprintf(out,
            "<h2>Sensitivity</h2>\n<p>%s.</p>\n<table>\n"
            "<tr><th>Kernel<th>Time<th>Launches<th>Core<th>Memory\n",
            sensitivity_key);
    for (int i = 0; i < min_int(result->share_count, PAGE_KERNELS); i++) {
        fputs("<tr><td class='name'>", out);
        page_name(out, result->names->items[result->shares[i].kernel], NAME_WIDTH);
        print_share(out, result, i, true);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
    page_rest(out, result->share_count - PAGE_KERNELS);
    return draft_commit(&page, error);
}

#include "report/kernel_report.h"

#include <stdlib.h>

#include "report/plan_report.h"

enum { TERMINAL_KERNELS = 15, PAGE_KERNELS = 300, CHARTED_REGIONS = 2000 };

static int longest_first(const void *a, const void *b)
{
    const struct kernel_share *x = a, *y = b;

    return x->time_s == y->time_s ? COMPARE(x->kernel, y->kernel) : COMPARE(y->time_s, x->time_s);
}

bool kernel_result_rank(struct kernel_result *result, struct arena *arena, struct error *error)
{
    const struct sequence *sequence = &result->plans.sequence;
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

/* A rounding error between two sums must not show as "-0.00". */
static double percent_of(double change, double whole)
{
    return fabs(change) < 1e-9 * whole ? 0 : 100 * change / whole;
}

static double percent_saved(struct cost baseline, double energy_j)
{
    return percent_of(baseline.energy_j - energy_j, baseline.energy_j);
}

static void add_answer(struct document *document, const struct kernel_result *result)
{
    const struct kernel_plans *plans = &result->plans;
    const struct region_plan *plan = &plans->plans[BY_REGION];

    document_answer(
        document,
        "With changes of %s, clocks for %d launches are predicted to save %.2f%% of their energy "
        "within %g%% more time. No plan can save over %.2f%%.",
        phrase_of_time(plans->sequence.switch_s).text, plans->sequence.count,
        percent_saved(plans->baseline, plan->cost.energy_j), 100 * plans->slowdown,
        percent_saved(plans->baseline, plan->lower_bound_j));
    if (!plans->passes.ops)
        document_append(document, " The sequence marks no passes, so it counts as one.");
}

static void add_cost(struct document *document, const char *title, const char *name,
                     struct cost baseline, struct cost cost)
{
    document_row(document);
    document_name(document, title, name);
    document_value(document, "Time", phrase_of(cost.time_s, "s"));
    document_value(document, "Energy", phrase_of(cost.energy_j, "J"));
    document_cell(document, "Saving", "%.2f%%", percent_saved(baseline, cost.energy_j));
    document_cell(document, "Slowdown", "%.2f%%",
                  percent_of(cost.time_s - baseline.time_s, baseline.time_s));
}

static void add_plans(struct document *document, const struct kernel_plans *plans)
{
    static const char *const names[GRANULARITIES] = {"Best single clock", "One clock a pass",
                                                     "This plan", "Free switching"};

    add_cost(document, "Predicted", "Top clocks", plans->baseline, plans->baseline);
    document_cell(document, "Changes", "0");
    for (enum granularity granularity = 0; granularity < GRANULARITIES; granularity++) {
        const struct region_plan *plan = &plans->plans[granularity];

        add_cost(document, "Predicted", names[granularity], plans->baseline, plan->cost);
        document_cell(document, "Changes", "%d", count_changes(&plans->sequence, plan->settings));
    }
}

static void add_pipeline(struct document *document, const struct nested_plan *nested)
{
    const char *title = "The whole pipeline, predicted";

    document_table(document, 0);
    add_cost(document, title, "Top clocks", nested->baseline, nested->baseline);
    add_cost(document, title,
             nested->uses_regions ? "One clock a pass" : "One clock a pass (chosen)",
             nested->baseline, nested->by_pass);
    add_cost(document, title,
             nested->uses_regions ? "Regions in each pass (chosen)" : "Regions in each pass",
             nested->baseline, nested->by_region);
}

static void add_switch_times(struct document *document, const struct kernel_plans *plans)
{
    double free_j = plans->plans[FREE_SWITCHING].cost.energy_j;

    document_section(document, "What faster changes would give");

    struct chart *chart =
        document_chart(document, .label = "Saving against switch time",
                       .x = {.title = "Switch time (ms)", .scale = AXIS_LOGARITHMIC},
                       .y.title = "Predicted saving (%)", .y.limit_name = "Free switching",
                       .y.limit = percent_saved(plans->baseline, free_j));
    for (int i = 0; chart && i < plans->charted; i++)
        chart_add_xy(chart, 1e3 * plans->switch_s[i],
                     percent_saved(plans->baseline, plans->energy_j[i]));
}

/* As a staircase, over as much of the step as a chart can hold. */
static void add_clocks(struct document *document, const struct kernel_plans *plans)
{
    const struct sequence *sequence = &plans->sequence;
    const int *settings = plans->plans[BY_REGION].settings;
    double now_ms = 0;

    document_section(document, "The plan's core clock");

    struct chart *chart =
        document_chart(document, .label = "Core clock against time",
                       .x.title = "Time in the step (ms)", .y.title = "Core clock (MHz)");
    for (int i = 0, regions = 0; i < sequence->count && regions < CHARTED_REGIONS; regions++) {
        int setting = settings[i], core_mhz = sequence->table->clocks[setting].core_mhz;

        chart_add_xy(chart, now_ms, core_mhz);
        for (; i < sequence->count && settings[i] == setting; i++)
            now_ms += 1e3 * launch_costs(sequence, i)[setting].time_s;
        chart_add_xy(chart, now_ms, core_mhz);
        now_ms += 1e3 * sequence->switch_s;
    }
}

static struct phrase phrase_of_sensitivity(double sensitivity)
{
    return isnan(sensitivity) ? (struct phrase){"-"} : phrase_format("%.2f", sensitivity);
}

static void add_sensitivities(struct document *document, const struct kernel_result *result)
{
    document_heading(document, "Sensitivity");
    document_paragraph(document, "1 is a kernel whose time grows in proportion as that clock "
                                 "falls, and 0 one that does not slow.");
    document_table(document, result->share_count);
    for (int i = 0; i < min_int(result->share_count, PAGE_KERNELS); i++) {
        const struct kernel_share *share = &result->shares[i];
        struct sensitivity found = kernel_sensitivity(result->plans.sequence.table, share->kernel);

        document_row(document)->only = i < TERMINAL_KERNELS ? EVERYWHERE : PAGE;
        document_name(document, "Kernel", result->names->items[share->kernel]);
        document_cell(document, "Time", "%.1f%%",
                      100 * share->time_s / result->plans.baseline.time_s);
        document_cell(document, "Launches", "%d", share->launches);
        document_value(document, "Core", phrase_of_sensitivity(found.core));
        document_value(document, "Memory", phrase_of_sensitivity(found.memory));
    }
}

void describe_kernels(struct document *document, const struct kernel_result *result)
{
    document->title = "Clocks for kernels";
    add_answer(document, result);
    add_plans(document, &result->plans);
    if (result->nested)
        add_pipeline(document, result->nested);
    add_switch_times(document, &result->plans);
    add_clocks(document, &result->plans);
    add_sensitivities(document, result);
}

static json_t *json_of_launches(const struct kernel_result *result)
{
    const struct sequence *sequence = &result->plans.sequence;
    const int *settings = result->plans.plans[BY_REGION].settings;
    json_t *list = json_array();

    for (int i = 0; list && i < sequence->count; i++) {
        struct clock_pair clocks = sequence->table->clocks[settings[i]];
        list = json_append(list, json_pack("{ss si si}", "kernel",
                                           result->names->items[sequence->kernels[i]], "core_mhz",
                                           clocks.core_mhz, "memory_mhz", clocks.memory_mhz));
    }
    return list;
}

static json_t *json_of_sensitivities(const struct kernel_result *result)
{
    json_t *list = json_array();

    for (const struct kernel_share *share = result->shares;
         share < result->shares + result->share_count; share++) {
        struct sensitivity found = kernel_sensitivity(result->plans.sequence.table, share->kernel);
        list = json_append(list, json_pack("{ss si sf so so}",                             //
                                           "kernel", result->names->items[share->kernel],  //
                                           "launches", share->launches,                    //
                                           "time_s", share->time_s,                        //
                                           "core_sensitivity", number_or_null(found.core), //
                                           "memory_sensitivity", number_or_null(found.memory)));
    }
    return list;
}

static json_t *json_of_granularity(const struct kernel_plans *plans, enum granularity granularity)
{
    const struct region_plan *plan = &plans->plans[granularity];

    return json_pack("{sf sf si}", "time_s", plan->cost.time_s, "energy_j", plan->cost.energy_j,
                     "changes", count_changes(&plans->sequence, plan->settings));
}

static json_t *json_of_regions(const struct kernel_table *table, struct op_plan op_plan)
{
    json_t *list = json_array();

    for (int from = 0, to = 0; from < op_plan.count; from = to) {
        struct clock_pair clocks = table->clocks[op_plan.settings[from]];
        while (to < op_plan.count && op_plan.settings[to] == op_plan.settings[from])
            to++;
        list = json_append(list, json_pack("{si si si}", "launches", to - from, "core_mhz",
                                           clocks.core_mhz, "memory_mhz", clocks.memory_mhz));
    }
    return list;
}

static json_t *json_of_nested(const struct kernel_table *table, const struct nested_plan *nested)
{
    const struct graph *graph = nested->graph;
    json_t *ops = json_array();

    for (int i = 0; i < graph->count; i++)
        ops = json_append(
            ops, json_of_op(graph, i, "regions", json_of_regions(table, nested->op_plans[i])));
    return json_pack("{so so so so so}",                             //
                     "baseline", json_of_cost(nested->baseline),     //
                     "by_pass", json_of_cost(nested->by_pass),       //
                     "by_region", json_of_cost(nested->by_region),   //
                     "plan", json_of_cost(nested_plan_cost(nested)), //
                     "ops", ops);
}

json_t *json_of_kernels(const struct kernel_result *result)
{
    const struct kernel_plans *plans = &result->plans;
    const struct sequence *sequence = &plans->sequence;

    return json_result("predicted", "so so sf so so so sf sf so so so",              //
                       "baseline", json_of_cost(plans->baseline),                    //
                       "plan", json_of_granularity(plans, BY_REGION),                //
                       "lower_bound_j", plans->plans[BY_REGION].lower_bound_j,       //
                       "single_clock", json_of_granularity(plans, ONE_CLOCK),        //
                       "by_pass", json_of_granularity(plans, BY_PASS),               //
                       "free_switching", json_of_granularity(plans, FREE_SWITCHING), //
                       "idle_power_w", sequence->idle_w,                             //
                       "switch_time_s", sequence->switch_s,                          //
                       "pipeline",
                       result->nested ? json_of_nested(sequence->table, result->nested)
                                      : json_null(),               //
                       "by_kernel", json_of_sensitivities(result), //
                       "kernels", json_of_launches(result));
}

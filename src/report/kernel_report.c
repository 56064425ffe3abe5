#include "report/kernel_report.h"

#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "report/plan_report.h"

enum { TERMINAL_KERNELS = 15, PAGE_KERNELS = 300, CHARTED_REGIONS = 2000 };

static int longest_first(const void *a, const void *b)
{
    const struct kernel_share *x = a, *y = b;

    return x->time_s == y->time_s ? COMPARE(x->kernel, y->kernel) : COMPARE(y->time_s, x->time_s);
}

bool kernel_result_rank(struct kernel_result *result, struct arena *arena, struct error *error)
{
    const struct sequence *sequence = &result->kernel_plans.sequence;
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

static void add_answer(struct document *document, const struct kernel_result *result)
{
    const struct kernel_plans *kernel_plans = &result->kernel_plans;
    const struct region_plan *plan = &kernel_plans->plans[BY_REGION];

    document_answer(
        document,
        "With changes of %s, clocks for %d launches are predicted to save %.2f%% of their energy "
        "within %g%% more time. No plan can save over %.2f%%.",
        phrase_of_time(kernel_plans->sequence.switch_s).text, kernel_plans->sequence.count,
        percent_saved(kernel_plans->baseline, plan->cost.energy_j), 100 * kernel_plans->slowdown,
        percent_saved(kernel_plans->baseline, plan->lower_bound_j));
    if (!kernel_plans->passes.ops)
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

static void add_plans(struct document *document, const struct kernel_plans *kernel_plans)
{
    static const char *const names[GRANULARITIES] = {"Best single clock", "One clock a pass",
                                                     "This plan", "Free switching"};

    add_cost(document, "Predicted", "Top clocks", kernel_plans->baseline, kernel_plans->baseline);
    document_cell(document, "Changes", "0");
    for (enum granularity granularity = 0; granularity < GRANULARITIES; granularity++) {
        const struct region_plan *plan = &kernel_plans->plans[granularity];

        add_cost(document, "Predicted", names[granularity], kernel_plans->baseline, plan->cost);
        document_cell(document, "Changes", "%d",
                      count_changes(&kernel_plans->sequence, plan->settings));
    }
}

static void add_pipeline(struct document *document, const struct nested_plan *nested_plan)
{
    const char *title = "The whole pipeline, predicted";

    document_table(document, 0);
    add_cost(document, title, "Top clocks", nested_plan->baseline, nested_plan->baseline);
    add_cost(document, title,
             nested_plan->uses_regions ? "One clock a pass" : "One clock a pass (chosen)",
             nested_plan->baseline, nested_plan->by_pass);
    add_cost(document, title,
             nested_plan->uses_regions ? "Regions in each pass (chosen)" : "Regions in each pass",
             nested_plan->baseline, nested_plan->by_region);
}

static void add_switch_times(struct document *document, const struct kernel_plans *kernel_plans)
{
    double free_j = kernel_plans->plans[FREE_SWITCHING].cost.energy_j;

    document_section(document, "What faster changes would give");

    struct chart *chart =
        document_chart(document, .label = "Saving against switch time",
                       .x = {.title = "Switch time (ms)", .scale = AXIS_LOGARITHMIC},
                       .y.title = "Predicted saving (%)", .y.limit_name = "Free switching",
                       .y.limit = percent_saved(kernel_plans->baseline, free_j));
    for (int i = 0; chart && i < kernel_plans->charted; i++)
        chart_add_xy(chart, 1e3 * kernel_plans->switch_s[i],
                     percent_saved(kernel_plans->baseline, kernel_plans->energy_j[i]));
}

/* As a staircase, over as much of the step as a chart can hold. */
static void add_clocks(struct document *document, const struct kernel_plans *kernel_plans)
{
    const struct sequence *sequence = &kernel_plans->sequence;
    const int *settings = kernel_plans->plans[BY_REGION].settings;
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
        struct sensitivity found =
            kernel_sensitivity(result->kernel_plans.sequence.table, share->kernel);

        document_row(document)->only = i < TERMINAL_KERNELS ? EVERYWHERE : PAGE;
        document_name(document, "Kernel", result->names->items[share->kernel]);
        document_cell(document, "Time", "%.1f%%",
                      100 * share->time_s / result->kernel_plans.baseline.time_s);
        document_cell(document, "Launches", "%d", share->launches);
        document_value(document, "Core", phrase_of_sensitivity(found.core));
        document_value(document, "Memory", phrase_of_sensitivity(found.memory));
    }
}

void describe_kernels(struct document *document, const struct kernel_result *result)
{
    document->title = "Clocks for kernels";
    add_answer(document, result);
    add_plans(document, &result->kernel_plans);
    if (result->nested_plan)
        add_pipeline(document, result->nested_plan);
    add_switch_times(document, &result->kernel_plans);
    add_clocks(document, &result->kernel_plans);
    add_sensitivities(document, result);
}

static json_t *json_of_launches(const struct kernel_result *result)
{
    const struct sequence *sequence = &result->kernel_plans.sequence;
    const int *settings = result->kernel_plans.plans[BY_REGION].settings;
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
        struct sensitivity found =
            kernel_sensitivity(result->kernel_plans.sequence.table, share->kernel);
        list = json_append(list, json_pack("{ss si sf so so}",                             //
                                           "kernel", result->names->items[share->kernel],  //
                                           "launches", share->launches,                    //
                                           "time_s", share->time_s,                        //
                                           "core_sensitivity", number_or_null(found.core), //
                                           "memory_sensitivity", number_or_null(found.memory)));
    }
    return list;
}

static json_t *json_of_grain(const struct kernel_plans *kernel_plans, enum granularity granularity)
{
    const struct region_plan *plan = &kernel_plans->plans[granularity];

    return json_pack("{sf sf si}", "time_s", plan->cost.time_s, "energy_j", plan->cost.energy_j,
                     "changes", count_changes(&kernel_plans->sequence, plan->settings));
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

static json_t *json_of_stack(const struct kernel_table *table,
                             const struct nested_plan *nested_plan)
{
    const struct graph *graph = nested_plan->graph;
    json_t *ops = json_array();

    for (int i = 0; i < graph->count; i++)
        ops = json_append(ops,
                          json_pack("{si si ss si so}",                            //
                                    "rank", graph->rank[i],                        //
                                    "stage", graph->ops[i].stage,                  //
                                    "instruction", pass_names[graph->ops[i].pass], //
                                    "microbatch", graph->ops[i].microbatch,        //
                                    "regions", json_of_regions(table, nested_plan->op_plans[i])));
    return json_pack("{so so so so so}",                                  //
                     "baseline", json_of_cost(nested_plan->baseline),     //
                     "by_pass", json_of_cost(nested_plan->by_pass),       //
                     "by_region", json_of_cost(nested_plan->by_region),   //
                     "plan", json_of_cost(nested_plan_cost(nested_plan)), //
                     "ops", ops);
}

json_t *json_of_kernels(const struct kernel_result *result)
{
    const struct kernel_plans *kernel_plans = &result->kernel_plans;
    const struct sequence *sequence = &kernel_plans->sequence;

    return json_pack("{si ss so so sf so so so sf sf so so so}",                    //
                     "version", RESULT_VERSION,                                     //
                     "basis", "predicted",                                          //
                     "baseline", json_of_cost(kernel_plans->baseline),              //
                     "plan", json_of_grain(kernel_plans, BY_REGION),                //
                     "lower_bound_j", kernel_plans->plans[BY_REGION].lower_bound_j, //
                     "single_clock", json_of_grain(kernel_plans, ONE_CLOCK),        //
                     "by_pass", json_of_grain(kernel_plans, BY_PASS),               //
                     "free_switching", json_of_grain(kernel_plans, FREE_SWITCHING), //
                     "idle_power_w", sequence->idle_w,                              //
                     "switch_time_s", sequence->switch_s,                           //
                     "pipeline",
                     result->nested_plan ? json_of_stack(sequence->table, result->nested_plan)
                                         : json_null(),          //
                     "by_kernel", json_of_sensitivities(result), //
                     "kernels", json_of_launches(result));
}

#include "report/plan_report.h"

#include <limits.h>

enum { FRONTIER_ROWS = 6, CHARTED_POINTS = 14 };

static double percent_change(double before, double after)
{
    return 100 * (after / before - 1);
}

static void add_cost_cells(struct document *document, struct cost cost, struct cost base)
{
    bool timed = !isnan(cost.time_s);

    document_cell(document, "Time", "%s", timed ? phrase_format("%.4f s", cost.time_s).text : "");
    document_cell(document, "Energy", "%.1f J", cost.energy_j);
    document_cell(document, "Change in energy", "%+.2f%%",
                  percent_change(base.energy_j, cost.energy_j));
    document_cell(document, "Change in time", "%s",
                  timed ? phrase_format("%+.2f%%", percent_change(base.time_s, cost.time_s)).text
                        : "");
}

static void add_costs(struct document *document, const struct plan *plan)
{
    struct cost base = {plan->baseline.time_s, plan->held_baseline_j};
    const char *const names[] = {"top clocks", "plan", "lower bound"};
    const struct cost costs[] = {base, plan->cost, {NAN, plan->lower_bound_j}};

    document_figure(document, "Energy saved",
                    phrase_of_percent(1 - plan->cost.energy_j / base.energy_j), "predicted");
    document_figure(document, "Slowdown", phrase_of_percent(plan->cost.time_s / base.time_s - 1),
                    "predicted");
    document_figure(document, "Most that any plan could save",
                    phrase_of_percent(1 - plan->lower_bound_j / base.energy_j), "predicted");
    for (int i = 0; i < COUNT_OF(costs); i++) {
        document_row(document);
        document_name(document, "", names[i]);
        add_cost_cells(document, costs[i], base);
    }
    if (plan->held_baseline_j > plan->baseline.energy_j)
        document_paragraph(document, "Each energy includes the wait until the step time.");
}

static void add_budget(struct document *document, const struct plan_result *result)
{
    document_paragraph(document, "The plan draws %.1f W", result->power_w);
    if (result->budget.window_s > 0)
        document_append(document, " in its worst %g s", result->budget.window_s);
    else
        document_append(document, " on average");
    document_append(document, ", within the budget of %.7g W.", result->budget.power_w);
}

/* A few of the curve's points, from its first to its last. A page charts them all. */
static void add_frontier(struct document *document, const struct curve *frontier, struct cost base)
{
    int rows = min_int(frontier->count, FRONTIER_ROWS);

    document_heading(document, "Curve (%d of its %d points):", rows, frontier->count)->only =
        TERMINAL;
    document_table(document, 0)->only = TERMINAL;
    for (int row = 0; row < rows; row++) {
        struct point point = frontier->points[row * (frontier->count - 1) / max_int(rows - 1, 1)];

        document_row(document);
        document_cell(document, "Power", "%.1f W", point.energy_j / point.time_s);
        add_cost_cells(document, (struct cost){point.time_s, point.energy_j}, base);
    }
}

static void add_rank_clocks(struct document *document, const struct graph *graph,
                            const int *core_mhz, int rank)
{
    int first = graph->first[rank], end = graph->first[rank + 1];
    int low = core_mhz[first], high = low, changes = 0;

    for (int op = first + 1; op < end; op++) {
        low = min_int(low, core_mhz[op]);
        high = max_int(high, core_mhz[op]);
        changes += core_mhz[op] != core_mhz[op - 1];
    }
    document_row(document);
    document_cell(document, graph->ranks == graph->stages ? "Stage" : "Rank", "%d", rank);
    document_cell(document, "Clocks", "%d to %d MHz", low, high);
    document_cell(document, "Changes", "%d", changes);
}

void describe_plan(struct document *document, const struct plan_result *result)
{
    const struct graph *graph = result->pipeline->graph;

    document->title = "Wattshed plan";
    document_answer(
        document, "Predicted for a step of %d stages by %d microbatches, with %g ms clock changes:",
        graph->stages, graph->microbatches, 1e3 * result->pipeline->switch_s);
    add_costs(document, &result->plan);
    if (!isnan(result->budget.power_w))
        add_budget(document, result);
    if (result->frontier.count)
        add_frontier(document, &result->frontier, result->plan.baseline);
    document_table(document, 0)->only = TERMINAL;
    for (int rank = 0; rank < graph->ranks; rank++)
        add_rank_clocks(document, graph, result->plan.core_mhz, rank);
}

static void mark_cost(struct chart *chart, struct cost cost, enum colour colour, const char *name)
{
    struct phrase note = phrase_format("%s: %.4g s, %.1f J", name, cost.time_s, cost.energy_j);

    chart_add_series(chart, SERIES_LARGE_DOTS, colour, NULL);
    chart_add_point(chart, (struct chart_point){cost.time_s, cost.energy_j, .note = note.text});
}

static void add_curve(struct document *document, const struct curve *frontier,
                      const struct plan *plan)
{
    const struct point *end = frontier->points + frontier->count;

    document_section(document, "Time against energy");
    document_caption(document, "Predicted: the least energy for each step time.");

    struct chart *chart =
        document_chart(document, .label = "Energy against time of a step",
                       .x = {.title = "Time of a step (s)", .scale = AXIS_FITTED},
                       .y = {.title = "Energy of a step (J)", .scale = AXIS_FITTED});
    chart_add_series(chart, SERIES_LINE, COLOUR_NONE, NULL);
    for (const struct point *point = frontier->points; point < end; point++)
        chart_add_xy(chart, point->time_s, point->energy_j);
    chart_add_series(chart, SERIES_DOTS, COLOUR_NONE, NULL);
    for (const struct point *point = frontier->points; point < end; point++) {
        struct phrase tip = phrase_format("%+.1f%% time, %+.1f%% energy",
                                          percent_change(plan->baseline.time_s, point->time_s),
                                          percent_change(plan->baseline.energy_j, point->energy_j));

        chart_add_point(chart,
                        (struct chart_point){point->time_s, point->energy_j, .tip = tip.text});
    }
    mark_cost(chart, plan->baseline, COLOUR_ORANGE, "Baseline");
    mark_cost(chart, plan->cost, COLOUR_BLUE, "Chosen");
}

/* What the charts of a step share, so that they can be compared. */
struct step_scale {
    double end_s;
    int low_mhz, top_mhz;
};

/* A row for each rank, and a bar for each operation, coloured by its clock. */
static void add_step(struct document *document, const struct pipeline *pipeline,
                     struct timeline *timeline, const int *core_mhz, struct step_scale scale)
{
    const struct graph *graph = pipeline->graph;
    double range_mhz = max_int(scale.top_mhz - scale.low_mhz, 1);
    struct chart *chart =
        document_chart(document, .label = "Passes on each rank, coloured by clock",
                       .x = {.title = "Time (s)", .reaches = scale.end_s},
                       .coldest = phrase_format("%d MHz", scale.low_mhz).text,
                       .hottest = phrase_format("%d MHz", scale.top_mhz).text);

    timeline_run(timeline, pipeline, core_mhz, NULL);
    for (int rank = 0; rank < graph->ranks; rank++)
        chart_add_row(chart, phrase_format("Rank %d", rank).text);
    chart_add_series(chart, SERIES_BARS, COLOUR_BY_HEAT, NULL);
    for (int i = 0; i < graph->count; i++) {
        struct op op = graph->ops[i];
        struct phrase tip = phrase_format("Stage %d %s %d: %d MHz, %.1f ms", op.stage,
                                          pass_names[op.pass], op.microbatch, core_mhz[i],
                                          1e3 * (timeline->finish_s[i] - timeline->start_s[i]));

        chart_add_point(chart, (struct chart_point){
                                   .y = graph->rank[i],
                                   .low = timeline->start_s[i],
                                   .high = timeline->finish_s[i],
                                   .tip = tip.text,
                                   .note = (char[]){PASS_LETTERS[op.pass], '\0'},
                                   .heat = 1 - (scale.top_mhz - core_mhz[i]) / range_mhz,
                               });
    }
}

bool describe_plan_charts(struct document *document, const struct pipeline *pipeline,
                          const struct plan *plan, struct curve frontier, struct error *error)
{
    SCRATCH(scratch);
    struct step_scale scale = {greater(plan->baseline.time_s, plan->cost.time_s), INT_MAX, 0};
    struct timeline timeline;

    if (!document->page_path)
        return true;

    const int *top_mhz = top_clocks(pipeline, &scratch);
    if (!timeline_create(pipeline->graph, &scratch, &timeline, error) ||
        (!frontier.count && !plan_frontier(pipeline, CHARTED_POINTS, &scratch, &frontier, error)))
        return false;
    for (int op = 0; op < pipeline->graph->count; op++) {
        scale.low_mhz = min_int(scale.low_mhz, plan->core_mhz[op]);
        scale.top_mhz = max_int(scale.top_mhz, top_mhz[op]);
    }
    add_curve(document, &frontier, plan);
    document_section(document, "One step, by clock");
    document_caption(document, "Predicted. F is a forward pass and B a backward pass. "
                               "Passes with time to spare run slower, and wait less.");
    document_subsection(document, "Before");
    add_step(document, pipeline, &timeline, top_mhz, scale);
    document_subsection(document, "After");
    add_step(document, pipeline, &timeline, plan->core_mhz, scale);
    return true;
}

void describe_prediction(struct document *document, struct cost cost)
{
    document_answer(document, "Predicted for a step: %.4f s and %.1f J", cost.time_s,
                    cost.energy_j);
}

void describe_fit(struct document *document, const struct trials *trials,
                  const struct profile *profile, const struct fit *fit)
{
    document_answer(document,
                    "Fitted to %d measured runs of %d stages by %d microbatches:", trials->count,
                    trials->graph->stages, trials->graph->microbatches);
    document_fact(document, "passes explain", "%.1f%% of the step time", 100 * fit->explained);
    document_fact(document, "overhead", "%.1f ms a step, and %.2f ms a transfer",
                  1e3 * profile->overhead_s, 1e3 * profile->transfer_s);
    document_fact(document, "idle power", "%.1f W", profile->idle_w);
    document_fact(document, "mean error", "%.2f%% in time and %.2f%% in energy, on these runs",
                  100 * fit->time_error, 100 * fit->energy_error);
}

json_t *json_of_cost(struct cost cost)
{
    return json_pack("{sf sf}", "time_s", cost.time_s, "energy_j", cost.energy_j);
}

json_t *json_of_op(const struct graph *graph, int op, const char *key, json_t *value)
{
    return json_pack("{si si ss si so}", "rank", graph->rank[op], "stage", graph->ops[op].stage,
                     "instruction", pass_names[graph->ops[op].pass], "microbatch",
                     graph->ops[op].microbatch, key, value);
}

static json_t *json_of_frontier(const struct curve *frontier)
{
    json_t *points = frontier->count ? json_array() : json_null();

    for (int i = 0; points && i < frontier->count; i++)
        points = json_append(points, json_of_cost((struct cost){frontier->points[i].time_s,
                                                                frontier->points[i].energy_j}));
    return points;
}

static json_t *json_of_budget(const struct plan_result *result)
{
    const struct budget *budget = &result->budget;

    if (isnan(budget->power_w))
        return json_null();
    return json_pack("{sf so sf}", "budget_w", budget->power_w, "window_s",
                     positive_or_null(budget->window_s), "power_w", result->power_w);
}

json_t *json_of_plan(const struct plan_result *result)
{
    const struct pipeline *pipeline = result->pipeline;
    const struct plan *plan = &result->plan;
    json_t *ops = json_array();

    for (int i = 0; ops && i < pipeline->graph->count; i++)
        ops = json_append(
            ops, json_of_op(pipeline->graph, i, "core_mhz", json_integer(plan->core_mhz[i])));
    return json_result("predicted", "so so sf sf sf so so so",          //
                       "baseline", json_of_cost(plan->baseline),        //
                       "plan", json_of_cost(plan->cost),                //
                       "lower_bound_j", plan->lower_bound_j,            //
                       "idle_power_w", pipeline->profile->idle_w,       //
                       "switch_time_s", pipeline->switch_s,             //
                       "budget", json_of_budget(result),                //
                       "frontier", json_of_frontier(&result->frontier), //
                       "ops", ops);
}

json_t *json_of_prediction(struct cost cost)
{
    return json_result("predicted", "sf sf", "time_s", cost.time_s, "energy_j", cost.energy_j);
}

json_t *json_of_fit(const struct trials *trials, const struct profile *profile,
                    const struct fit *fit)
{
    return json_result("predicted", "si si si sf sf sf sf sf sf",   //
                       "run_count", trials->count,                  //
                       "stages", trials->graph->stages,             //
                       "microbatches", trials->graph->microbatches, //
                       "idle_power_w", profile->idle_w,             //
                       "transfer_s", profile->transfer_s,           //
                       "overhead_s", profile->overhead_s,           //
                       "explained_share", fit->explained,           //
                       "time_error", fit->time_error,               //
                       "energy_error", fit->energy_error);
}

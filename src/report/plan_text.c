#include "report/plan_report.h"

#include <math.h>

#include "base/text.h"

enum { FRONTIER_ROWS = 6 };

static void print_rank_clocks(FILE *out, const struct graph *graph, const int *core_mhz, int rank)
{
    int first = graph->first[rank], end = graph->first[rank + 1];
    int low = core_mhz[first], high = low, changes = 0;

    for (int op = first + 1; op < end; op++) {
        low = min_int(low, core_mhz[op]);
        high = max_int(high, core_mhz[op]);
        changes += core_mhz[op] != core_mhz[op - 1];
    }
    fprintf(out, "  %s %-5d %4d to %4d MHz, %d changes\n",
            graph->ranks == graph->stages ? "stage" : "rank", rank, low, high, changes);
}

struct phrase phrase_of_budget(const struct plan_result *result)
{
    struct phrase phrase;

    text_format(phrase.text, sizeof phrase.text, "The plan draws %.1f W", result->power_w);
    if (result->budget.window_s > 0)
        TEXT_APPEND(phrase.text, " in its worst %g s", result->budget.window_s);
    else
        TEXT_APPEND(phrase.text, " on average");
    TEXT_APPEND(phrase.text, ", within the budget of %.7g W.", result->budget.power_w);
    return phrase;
}

/* A few of the curve's points, from its first to its last. */
static void print_frontier(FILE *out, const struct curve *frontier, struct cost base)
{
    int rows = min_int(frontier->count, FRONTIER_ROWS);

    fprintf(out, "Curve (%d of its %d points):\n", rows, frontier->count);
    for (int row = 0; row < rows; row++) {
        struct point point = frontier->points[row * (frontier->count - 1) / max_int(rows - 1, 1)];

        fprintf(out, "  %9.1f W %10.4f s %12.1f J   %+.2f%% energy, %+.2f%% time\n",
                point.energy_j / point.time_s, point.time_s, point.energy_j,
                100 * (point.energy_j / base.energy_j - 1), 100 * (point.time_s / base.time_s - 1));
    }
}

void text_print_plan(FILE *out, const struct plan_result *result)
{
    const struct pipeline *pipeline = result->pipeline;
    const struct graph *graph = pipeline->graph;
    const struct plan *plan = &result->plan;
    struct cost base = {plan->baseline.time_s, plan->held_baseline_j}, cost = plan->cost;

    fprintf(out,
            "Predicted for a step of %d stages by %d microbatches, with %g ms clock changes:\n",
            graph->stages, graph->microbatches, 1e3 * pipeline->switch_s);
    fprintf(out, "  top clocks  %10.4f s %12.1f J\n", base.time_s, base.energy_j);
    fprintf(out, "  plan        %10.4f s %12.1f J   %+.2f%% energy, %+.2f%% time\n", cost.time_s,
            cost.energy_j, 100 * (cost.energy_j / base.energy_j - 1),
            100 * (cost.time_s / base.time_s - 1));
    fprintf(out, "  lower bound %12s %12.1f J   %+.2f%% energy\n", "", plan->lower_bound_j,
            100 * (plan->lower_bound_j / base.energy_j - 1));
    if (plan->held_baseline_j > plan->baseline.energy_j)
        fputs("Each energy includes the wait until the step time.\n", out);
    if (!isnan(result->budget.power_w))
        fprintf(out, "%s\n", phrase_of_budget(result).text);
    if (result->frontier.count)
        print_frontier(out, &result->frontier, plan->baseline);
    fputs("Clocks:\n", out);
    for (int rank = 0; rank < graph->ranks; rank++)
        print_rank_clocks(out, graph, plan->core_mhz, rank);
}

void text_print_prediction(FILE *out, struct cost cost)
{
    fprintf(out, "Predicted for a step: %.4f s and %.1f J\n", cost.time_s, cost.energy_j);
}

void text_print_fit(FILE *out, const struct trials *trials, const struct profile *profile,
                    const struct fit *fit)
{
    fprintf(out, "Fitted to %d measured runs of %d stages by %d microbatches:\n", trials->count,
            trials->graph->stages, trials->graph->microbatches);
    fprintf(out, "  passes explain  %.1f%% of the step time\n", 100 * fit->explained);
    fprintf(out, "  overhead        %.1f ms a step, and %.2f ms a transfer\n",
            1e3 * profile->overhead_s, 1e3 * profile->transfer_s);
    fprintf(out, "  idle power      %.1f W\n", profile->idle_w);
    fprintf(out, "  mean error      %.2f%% in time and %.2f%% in energy, on these runs\n",
            100 * fit->time_error, 100 * fit->energy_error);
}

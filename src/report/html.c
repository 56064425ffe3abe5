#include "report/html.h"

#include <math.h>

#include "base/file.h"
#include "report/charts.h"
#include "report/page.h"
#include "report/text.h"

enum { CURVE_POINTS = 14 };

/* What the charts need, worked out before the page is opened, since that can fail. */
struct drawing {
    const struct graph *graph;
    const struct plan *plan;
    const int *top_mhz;
    struct timeline before, after;
    struct timeline_scale scale;
    struct curve frontier;
};

/* Works out the curve too, if `frontier` is empty. */
static bool prepare(const struct pipeline *pipeline, const struct plan *plan, struct curve frontier,
                    struct arena *arena, struct drawing *drawing, struct error *error)
{
    const struct graph *graph = pipeline->graph;
    struct timeline_scale scale = {greater(plan->baseline.time_s, plan->cost.time_s), INT_MAX, 0};

    *drawing =
        (struct drawing){graph, plan, .top_mhz = top_clocks(pipeline, arena), .frontier = frontier};
    if (!timeline_create(graph, arena, &drawing->before, error) ||
        !timeline_create(graph, arena, &drawing->after, error) ||
        (!frontier.count &&
         !plan_frontier(pipeline, CURVE_POINTS, arena, &drawing->frontier, error)))
        return false;
    timeline_run(&drawing->before, pipeline, drawing->top_mhz, NULL);
    timeline_run(&drawing->after, pipeline, plan->core_mhz, NULL);
    for (int op = 0; op < graph->count; op++) {
        scale.low_mhz = min_int(scale.low_mhz, plan->core_mhz[op]);
        scale.top_mhz = max_int(scale.top_mhz, drawing->top_mhz[op]);
    }
    drawing->scale = scale;
    return true;
}

static void print_charts(FILE *out, const struct drawing *drawing)
{
    fputs("<h2>Time against energy</h2>\n<p>Predicted: the least energy for each step time.</p>\n",
          out);
    chart_curve(out, &drawing->frontier, drawing->plan);

    fputs("<h2>One step, by clock</h2>\n<p>Predicted. F is a forward pass and B a backward pass. "
          "Passes with time to spare run slower, and wait less.</p>\n",
          out);
    chart_clock_legend(out, drawing->scale);
    fputs("<h3>Before</h3>\n", out);
    chart_timeline(out, drawing->graph, &drawing->before, drawing->top_mhz, drawing->scale);
    fputs("<h3>After</h3>\n", out);
    chart_timeline(out, drawing->graph, &drawing->after, drawing->plan->core_mhz, drawing->scale);
}

static struct phrase exact_share(double share)
{
    return phrase_of_share((struct estimate){share, NAN});
}

bool html_write_plan(const char *path, const struct plan_result *result,
                     const struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct pipeline *pipeline = result->pipeline;
    const struct plan *plan = &result->plan;
    struct cost base = {plan->baseline.time_s, plan->held_baseline_j};
    struct drawing drawing;
    struct draft page;

    if (!prepare(pipeline, plan, result->frontier, &scratch, &drawing, error) ||
        !draft_open(&page, path, error))
        return false;
    page_open(page.file, "Wattshed plan");
    fprintf(page.file, "<p>%d stages by %d microbatches, with %g ms clock changes</p>\n",
            pipeline->graph->stages, pipeline->graph->microbatches, 1e3 * pipeline->switch_s);
    page_warnings(page.file, warnings);
    fputs("<div class='tiles'>\n", page.file);
    page_tile(page.file, "Energy saved", exact_share(1 - plan->cost.energy_j / base.energy_j).text,
              "predicted");
    page_tile(page.file, "Slowdown", exact_share(plan->cost.time_s / base.time_s - 1).text,
              "predicted");
    page_tile(page.file, "Most that any plan could save",
              exact_share(1 - plan->lower_bound_j / base.energy_j).text, "predicted");
    fputs("</div>\n", page.file);
    if (!isnan(result->budget.power_w))
        fprintf(page.file, "<p>%s</p>\n", phrase_of_budget(result).text);
    print_charts(page.file, &drawing);
    return draft_commit(&page, error);
}

static void print_steps_row(FILE *out, const char *name, const struct step_tally *steps)
{
    if (steps->time_s.count)
        fprintf(out, "<tr><th>%s<td>%ld<td>%s<td>%s\n", name, steps->time_s.count,
                phrase_of_estimate(estimate_mean(&steps->energy_j), " J").text,
                phrase_of_estimate(estimate_mean(&steps->time_s), " s").text);
}

static void print_measurements(FILE *out, const struct outcome *outcome)
{
    const struct ledger *ledger = &outcome->history.ledger;
    const struct account account = ledger_headline(ledger);
    const char *basis = outcome_basis(outcome);
    struct sentence rationing = sentence_of_rationing(&outcome->history.rationing);

    if (account.tuned.time_s.count) {
        fputs("<div class='tiles'>\n", out);
        page_tile(out, "Energy saved a step", phrase_of_share(account_saving(&account)).text,
                  basis);
        page_tile(out, "Slowdown", phrase_of_share(account_slowdown(&account)).text, basis);
        page_tile(
            out, "Saved in all, after probing",
            phrase_of_estimate((struct estimate){ledger_saved_j(ledger) / 1e3, NAN}, " kJ").text,
            basis);
        fprintf(out, "</div>\n<p>Up to %g%% slowdown allowed; %s.</p>\n",
                100 * outcome->allowed_slowdown, phrase_of_history(&outcome->history).text);
    }
    if (account.baseline.time_s.count) {
        fprintf(out, "<table>\n<tr><th>Steps (%s)<th>Count<th>Energy a step<th>Time a step\n",
                basis);
        print_steps_row(out, "Baseline", &account.baseline);
        print_steps_row(out, "Tuned", &account.tuned);
        fprintf(out,
                "</table>\n<p>\u00b1 is a 95%% confidence interval. Tuned steps are all those from "
                "the first plan on, baseline checks included.%s</p>\n",
                outcome->integrated ? " Energy is integrated from power readings." : "");
    }
    if (outcome->by_region) {
        fputs("<p>Kernels (experimental): ", out);
        page_text(out, sentence_of_regions(&outcome->history.regions).text);
        fputs(".</p>\n", out);
    }
    if (outcome->history.straggling.steps)
        fprintf(out, "<p>%s.</p>\n", phrase_of_straggling(&outcome->history.straggling).text);
    if (*rationing.text)
        fprintf(out, "<p>In its site, %s (%s).</p>\n", rationing.text, basis);
    if (outcome->history.lost_s >= NOTABLE_LOSS_S)
        fprintf(out,
                "<p>Steps whose work changed without warning lost %.1f s more (predicted).</p>\n",
                outcome->history.lost_s);
}

static void print_offers(FILE *out, const struct outcome *outcome)
{
    if (outcome->offers[OFFERS - 1].allowed == 0)
        return;
    fprintf(out,
            "<h2>With more time</h2>\n<p>Predicted, for each %d GPU-hours of this job.</p>\n"
            "<table>\n<tr><th>Option<th>Saving<th>Energy saved<th>Extra GPU-hours\n",
            OFFER_GPU_HOURS);
    for (const struct offer *offer = outcome->offers; offer < outcome->offers + OFFERS; offer++)
        if (offer->allowed > 0)
            fprintf(out, "<tr><th><code>--slowdown %g%%</code><td>%.1f%%<td>%.0f kWh<td>%.0f\n",
                    100 * offer->allowed, 100 * offer->saving, offer_saved_kwh(outcome, offer),
                    offer->slowdown * OFFER_GPU_HOURS);
    fputs("</table>\n", out);
}

bool html_write_outcome(const char *path, const struct outcome *outcome, char *const *command,
                        const struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    struct drawing drawing;
    struct draft page;

    if (outcome->plan &&
        !prepare(outcome->pipeline, outcome->plan, (struct curve){0}, &scratch, &drawing, error))
        return false;
    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "Wattshed run");
    page_words(page.file, command);
    fprintf(page.file, "<p>%ld steps on %d \u00d7 ", outcome->steps, outcome->gpus);
    page_text(page.file, *outcome->gpu_name ? outcome->gpu_name : "GPU");
    fputs("</p>\n", page.file);
    if (outcome->obstacle)
        page_notice(page.file, outcome->obstacle);
    page_warnings(page.file, warnings);
    print_measurements(page.file, outcome);
    print_offers(page.file, outcome);
    if (outcome->plan)
        print_charts(page.file, &drawing);
    return draft_commit(&page, error);
}

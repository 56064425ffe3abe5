#include "report/plan_report.h"

#include <math.h>

#include "base/file.h"
#include "report/page.h"
#include "report/plan_charts.h"

bool html_write_plan(const char *path, const struct plan_result *result,
                     const struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    const struct pipeline *pipeline = result->pipeline;
    const struct plan *plan = &result->plan;
    struct cost base = {plan->baseline.time_s, plan->held_baseline_j};
    struct drawing drawing;
    struct draft page;

    if (!drawing_prepare(pipeline, plan, result->frontier, &scratch, &drawing, error) ||
        !draft_open(&page, path, error))
        return false;
    page_open(page.file, "Wattshed plan");
    fprintf(page.file, "<p>%d stages by %d microbatches, with %g ms clock changes</p>\n",
            pipeline->graph->stages, pipeline->graph->microbatches, 1e3 * pipeline->switch_s);
    page_warnings(page.file, warnings);
    fputs("<div class='tiles'>\n", page.file);
    page_tile(page.file, "Energy saved",
              phrase_of_percent(1 - plan->cost.energy_j / base.energy_j).text, "predicted");
    page_tile(page.file, "Slowdown", phrase_of_percent(plan->cost.time_s / base.time_s - 1).text,
              "predicted");
    page_tile(page.file, "Most that any plan could save",
              phrase_of_percent(1 - plan->lower_bound_j / base.energy_j).text, "predicted");
    fputs("</div>\n", page.file);
    if (!isnan(result->budget.power_w))
        fprintf(page.file, "<p>%s</p>\n", phrase_of_budget(result).text);
    page_drawing(page.file, &drawing);
    return draft_commit(&page, error);
}

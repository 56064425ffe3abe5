#include "report/plan_report.h"

#include <math.h>

#include "base/json.h"

json_t *json_of_cost(struct cost cost)
{
    return json_pack("{sf sf}", "time_s", cost.time_s, "energy_j", cost.energy_j);
}

static json_t *json_of_ops(const struct graph *graph, const int *core_mhz)
{
    json_t *ops = json_array();

    for (int i = 0; ops && i < graph->count; i++)
        ops = json_append(ops, json_pack("{si si ss si si}", "rank", graph->rank[i], "stage",
                                         graph->ops[i].stage, "instruction",
                                         pass_names[graph->ops[i].pass], "microbatch",
                                         graph->ops[i].microbatch, "core_mhz", core_mhz[i]));
    return ops;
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
                     budget->window_s > 0 ? json_real(budget->window_s) : json_null(), "power_w",
                     result->power_w);
}

json_t *json_of_plan(const struct plan_result *result)
{
    const struct pipeline *pipeline = result->pipeline;
    const struct plan *plan = &result->plan;

    return json_pack("{si ss so so sf sf sf so so so}",               //
                     "version", RESULT_VERSION,                       //
                     "basis", "predicted",                            //
                     "baseline", json_of_cost(plan->baseline),        //
                     "plan", json_of_cost(plan->cost),                //
                     "lower_bound_j", plan->lower_bound_j,            //
                     "idle_power_w", pipeline->profile->idle_w,       //
                     "switch_time_s", pipeline->switch_s,             //
                     "budget", json_of_budget(result),                //
                     "frontier", json_of_frontier(&result->frontier), //
                     "ops", json_of_ops(pipeline->graph, plan->core_mhz));
}

json_t *json_of_prediction(struct cost cost)
{
    return json_pack("{si ss sf sf}", "version", RESULT_VERSION, "basis", "predicted", "time_s",
                     cost.time_s, "energy_j", cost.energy_j);
}

json_t *json_of_fit(const struct trials *trials, const struct profile *profile,
                    const struct fit *fit)
{
    return json_pack("{si ss si si si sf sf sf sf sf sf}",        //
                     "version", RESULT_VERSION,                   //
                     "basis", "predicted",                        //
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

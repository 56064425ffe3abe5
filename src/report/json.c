#include "report/json.h"

#include <math.h>

#include "base/file.h"

json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_of_cost(struct cost cost)
{
    return json_pack("{sf sf}", "time_s", cost.time_s, "energy_j", cost.energy_j);
}

json_t *json_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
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

static json_t *json_of_estimate(struct estimate estimate)
{
    return json_pack("{so so}", "value", number_or_null(estimate.value), "margin",
                     number_or_null(estimate.margin));
}

static json_t *json_of_steps(const struct step_tally *steps)
{
    return json_pack("{sI so so}", "steps", (json_int_t)steps->time_s.count, "time_s",
                     json_of_estimate(estimate_mean(&steps->time_s)), "energy_j",
                     json_of_estimate(estimate_mean(&steps->energy_j)));
}

static json_t *json_of_history(const struct history *history)
{
    long first = history->first_planned_step;

    return json_pack("{so sb si si sf si}",                                           //
                     "first_planned_step", first ? json_integer(first) : json_null(), //
                     "reused_profile", history->reused_profile,                       //
                     "probes", history->probes,                                       //
                     "backoffs", history->backoffs,                                   //
                     "predicted_lost_s", history->lost_s,                             //
                     "recalibrations", history->recalibrations);
}

static json_t *json_of_straggling(const struct straggling *straggling)
{
    return json_pack("{sI sf sf}", "steps", (json_int_t)straggling->steps, "energy_j",
                     straggling->used_j, "predicted_baseline_j", straggling->as_found_j);
}

static json_t *json_of_rationing(const struct rationing *rationing)
{
    return json_pack("{so so si sf}", "rationed", json_of_steps(&rationing->steps), "least_limit_w",
                     rationing->least_w ? json_integer(rationing->least_w) : json_null(), "pauses",
                     rationing->pauses, "paused_s", rationing->paused_s);
}

static json_t *json_of_offers(const struct offer offers[static OFFERS])
{
    json_t *list = json_array();

    for (const struct offer *offer = offers; list && offer < offers + OFFERS; offer++)
        if (offer->allowed > 0)
            list =
                json_append(list, json_pack("{sf sf sf}", "allowed_slowdown", offer->allowed,
                                            "saving", offer->saving, "slowdown", offer->slowdown));
    return list;
}

static json_t *json_of_regions(const struct region_history *regions)
{
    bool predicted = regions->saving != 0;

    return json_pack("{si so so so si sI sI ss?}",  //
                     "launches", regions->launches, //
                     "switch_time_s",
                     number_or_null(regions->switch_s > 0 ? regions->switch_s : NAN),       //
                     "predicted_saving", number_or_null(predicted ? regions->saving : NAN), //
                     "predicted_saving_by_pass",
                     number_or_null(predicted ? regions->coarse_saving : NAN), //
                     "changes", regions->changes,                              //
                     "passes", (json_int_t)regions->played,                    //
                     "departures", (json_int_t)regions->departed,              //
                     "obstacle", *regions->obstacle ? regions->obstacle : NULL);
}

json_t *json_of_outcome(const struct outcome *outcome)
{
    const struct ledger *ledger = &outcome->history.ledger;
    const struct account account = ledger_headline(ledger);
    json_t *predicted = json_null();
    json_t *regions = outcome->by_region ? json_of_regions(&outcome->history.regions) : NULL;

    if (outcome->plan)
        predicted =
            json_pack("{so so so}", "baseline", json_of_cost(outcome->plan->baseline), "plan",
                      json_of_cost(outcome->plan->cost), "offers", json_of_offers(outcome->offers));
    return json_pack("{si ss ss si ss sI sf so so so so so so so so so* so ss?}",     //
                     "version", RESULT_VERSION,                                       //
                     "basis", outcome_basis(outcome),                                 //
                     "gpu_model", outcome->gpu_name,                                  //
                     "gpus", outcome->gpus,                                           //
                     "energy_source", outcome->integrated ? "integrated" : "counter", //
                     "steps", (json_int_t)outcome->steps,                             //
                     "allowed_slowdown", outcome->allowed_slowdown,                   //
                     "baseline", json_of_steps(&account.baseline),                    //
                     "tuned", json_of_steps(&account.tuned),                          //
                     "saving", json_of_estimate(account_saving(&account)),            //
                     "slowdown", json_of_estimate(account_slowdown(&account)),        //
                     "saved_j", number_or_null(ledger_saved_j(ledger)),               //
                     "tuning", json_of_history(&outcome->history),                    //
                     "straggling", json_of_straggling(&outcome->history.straggling),  //
                     "site", json_of_rationing(&outcome->history.rationing),          //
                     "kernel_tuning", regions,                                        //
                     "predicted", predicted,                                          //
                     "obstacle", outcome->obstacle);
}

json_t *json_with_warnings(json_t *result, const struct warnings *warnings)
{
    json_t *list = json_array();

    for (int i = 0; list && i < warnings->count; i++)
        list = json_append(list, json_string(warnings->text[i]));
    if (json_object_set_new(result, "warnings", list) == 0)
        return result;
    json_decref(result);
    return NULL;
}

bool json_print(FILE *out, json_t *result)
{
    if (!result)
        return false;
    json_dumpf(result, out, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
    fputc('\n', out);
    json_decref(result);
    return true;
}

bool json_write(const char *path, json_t *result, struct error *error)
{
    struct draft draft;

    if (!result)
        return fail_memory(error);
    if (!draft_open(&draft, path, error)) {
        json_decref(result);
        return false;
    }
    json_print(draft.file, result);
    return draft_commit(&draft, error);
}

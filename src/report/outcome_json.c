#include "report/outcome_report.h"

#include <math.h>

#include "base/json.h"
#include "report/plan_report.h"

static json_t *json_of_steps(const struct step_tally *steps)
{
    return json_pack("{sI so so}", "steps", (json_int_t)steps->time_s.count, "time_s",
                     json_of_estimate(estimate_mean(&steps->time_s)), "energy_j",
                     json_of_estimate(estimate_mean(&steps->energy_j)));
}

static json_t *json_of_history(const struct history *history)
{
    return json_pack("{so sb si si sf si}",                                            //
                     "first_planned_step", count_or_null(history->first_planned_step), //
                     "reused_profile", history->reused_profile,                        //
                     "probes", history->probes,                                        //
                     "backoffs", history->backoffs,                                    //
                     "predicted_lost_s", history->lost_s,                              //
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
                     count_or_null(rationing->least_w), "pauses", rationing->pauses, "paused_s",
                     rationing->paused_s);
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

#include "report/comparison_report.h"

#include "base/json.h"

static json_t *label_or_null(const struct candidate *run, enum trait_name trait)
{
    return *candidate_label(run, trait) ? json_string(candidate_label(run, trait)) : json_null();
}

static json_t *json_of_run(const struct standing *standing, struct tariff tariff)
{
    const struct candidate *run = standing->run;
    double energy_j = million_tokens_j(run);

    return json_pack("{ss ss ss so so so so so so sf sf sf so so so so so sb sb}", //
                     "name", run->name,                                            //
                     "source", run->source,                                        //
                     "basis", candidate_label(run, BASIS),                         //
                     "model", label_or_null(run, MODEL),                           //
                     "architecture", label_or_null(run, ARCHITECTURE),             //
                     "precision", label_or_null(run, PRECISION),                   //
                     "gpu_model", label_or_null(run, GPU),                         //
                     "gpus", count_or_null((long)run->traits[GPUS].number),        //
                     "batch", count_or_null((long)run->traits[BATCH].number),      //
                     "power_w", run->power_w,                                      //
                     "tokens_per_s", run->tokens_per_s,                            //
                     "tokens_per_j", 1 / candidate_token_j(run),                   //

                     "cost_per_million_tokens", number_or_null(tariff_cost(tariff, energy_j)), //
                     "carbon_g_per_million_tokens",
                     number_or_null(tariff_carbon_g(tariff, energy_j)),      //
                     "loss", number_or_null(run->loss),                      //
                     "score", number_or_null(run->score),                    //
                     "quality_loss", number_or_null(standing->quality_loss), //
                     "pareto", standing->pareto,                             //
                     "meets_limits", standing->meets);
}

static json_t *index_of(const struct comparison *comparison, const struct candidate *run)
{
    return json_integer(run - comparison->runs->items);
}

static json_t *json_of_pair(const struct comparison *comparison, const struct pair *pair)
{
    static const char *const factors[TRAITS] = {
        [PRECISION] = "precision", [ARCHITECTURE] = "architecture", [BATCH] = "batch"};

    return json_pack("{ss so so sf sf}",                       //
                     "differs_in", factors[pair->factor],      //
                     "from", index_of(comparison, pair->from), //
                     "to", index_of(comparison, pair->to),     //
                     "energy_change", pair->energy_change,     //
                     "throughput_change", pair->throughput_change);
}

json_t *json_of_comparison(const struct comparison *comparison)
{
    const struct standing *chosen = comparison->recommended;
    json_t *runs = json_array(), *bests = json_array(), *pairs = json_array();

    for (int i = 0; runs && i < comparison->runs->count; i++)
        runs = json_append(runs, json_of_run(&comparison->standings[i], comparison->tariff));
    for (int i = 0; bests && i < comparison->model_count; i++)
        bests = json_append(bests, index_of(comparison, comparison->model_bests[i]->run));
    for (int i = 0; pairs && i < comparison->pairing.pair_count; i++)
        pairs = json_append(pairs, json_of_pair(comparison, &comparison->pairing.pairs[i]));
    return json_pack("{si ss so so ss? so so}",                                               //
                     "version", RESULT_VERSION,                                               //
                     "basis", comparison->simulated ? "simulated" : "measured",               //
                     "recommended", chosen ? index_of(comparison, chosen->run) : json_null(), //
                     "cheapest_by_model", bests,                                              //
                     "quality", comparison->quality,                                          //
                     "runs", runs,                                                            //
                     "pairs", pairs);
}

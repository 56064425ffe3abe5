/* A comparison of runs as JSON. */
#include "report/comparison_report.h"

static json_t *label_or_null(const struct run_result *run, enum trait_name trait)
{
    return *run_trait_label(run, trait) ? json_string(run_trait_label(run, trait)) : json_null();
}

static json_t *json_of_run(const struct assessment *assessment)
{
    const struct run_result *run = assessment->run;
    struct tariff tariff = run->performance.tariff;
    struct work_rate tokens = run->performance.rates[BY_TOKEN];
    struct work_rate steps = run->performance.rates[BY_STEP];
    double energy_j = 1e6 * tokens.power_w / tokens.per_s;

    return json_pack(
        "{ss ss ss so so so so so so sf so so so so so so so so so sb sb sb so so so}",     //
        "name", run->name,                                                                  //
        "source", run->source,                                                              //
        "basis", run_trait_label(run, BASIS),                                               //
        "model", label_or_null(run, MODEL),                                                 //
        "architecture", label_or_null(run, ARCHITECTURE),                                   //
        "precision", label_or_null(run, PRECISION),                                         //
        "gpu_model", label_or_null(run, GPU),                                               //
        "gpus", count_or_null((long)run->traits[GPUS].number),                              //
        "batch", count_or_null((long)run->traits[BATCH].number),                            //
        "power_w", run_power_w(run),                                                        //
        "tokens_per_s", number_or_null(tokens.per_s),                                       //
        "tokens_per_j", number_or_null(tokens.per_s / tokens.power_w),                      //
        "step_energy_j", number_or_null(steps.power_w / steps.per_s),                       //
        "step_time_s", number_or_null(1 / steps.per_s),                                     //
        "cost_per_million_tokens", number_or_null(tariff_cost(tariff, energy_j)),           //
        "carbon_g_per_million_tokens", number_or_null(tariff_carbon_g(tariff, energy_j)),   //
        "loss", number_or_null(run->performance.loss),                                      //
        "score", number_or_null(run->performance.score),                                    //
        "quality_loss", number_or_null(assessment->quality_loss),                           //
        "pareto", assessment->pareto,                                                       //
        "meets_limits", assessment->meets,                                                  //
        "partial", run->performance.incomplete,                                             //
        "counter_ratio", positive_or_null(run->performance.counter_ratio),                  //
        "energy_margin", positive_or_null(run->performance.rates[run->unit].energy_margin), //
        "throughput_margin", positive_or_null(run->performance.rates[run->unit].time_margin));
}

static json_t *index_of(const struct comparison *comparison, const struct run_result *run)
{
    return json_integer(run - comparison->runs->items);
}

static json_t *json_of_pair(const struct comparison *comparison, const struct pair *pair)
{
    static const char *const keys[TRAITS] = {
        [PRECISION] = "precision", [ARCHITECTURE] = "architecture", [BATCH] = "batch"};

    return json_pack("{ss so so sf so sf so}",                                    //
                     "differs_in", keys[pair->factor],                            //
                     "from", index_of(comparison, pair->from),                    //
                     "to", index_of(comparison, pair->to),                        //
                     "energy_change", pair->change.energy.value,                  //
                     "energy_margin", number_or_null(pair->change.energy.margin), //
                     "throughput_change", pair->change.throughput.value,          //
                     "throughput_margin", number_or_null(pair->change.throughput.margin));
}

static json_t *json_of_rival(const struct comparison *comparison)
{
    if (!comparison->rival)
        return json_null();
    return json_pack("{so so sb}", "run", index_of(comparison, comparison->rival), "energy_change",
                     json_of_estimate(comparison->lead), "beaten",
                     change_direction(comparison->lead) > 0);
}

json_t *json_of_comparison(const struct comparison *comparison)
{
    const struct assessment *chosen = comparison->recommended;
    json_t *runs = json_array(), *bests = json_array(), *pairs = json_array();

    for (int i = 0; runs && i < comparison->runs->count; i++)
        runs = json_append(runs, json_of_run(&comparison->assessments[i]));
    for (int i = 0; bests && i < comparison->model_count; i++)
        bests = json_append(bests, index_of(comparison, comparison->model_bests[i]->run));
    for (int i = 0; pairs && i < comparison->pairing.pair_count; i++)
        pairs = json_append(pairs, json_of_pair(comparison, &comparison->pairing.pairs[i]));
    return json_result(basis_name(comparison->simulated), "ss so so so ss? so so",              //
                       "work_unit", comparison->without_tokens ? "steps" : "tokens",            //
                       "recommended", chosen ? index_of(comparison, chosen->run) : json_null(), //
                       "rival", json_of_rival(comparison),                                      //
                       "cheapest_by_model", bests,                                              //
                       "quality", comparison->quality,                                          //
                       "runs", runs,                                                            //
                       "pairs", pairs);
}

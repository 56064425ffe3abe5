#include "report/kernel_report.h"

#include "base/json.h"
#include "report/plan_report.h"

static json_t *json_of_launches(const struct kernel_result *result)
{
    const struct sequence *sequence = &result->appraisal.sequence;
    const int *settings = result->appraisal.plans[BY_REGION].settings;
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
            kernel_sensitivity(result->appraisal.sequence.table, share->kernel);
        list = json_append(list, json_pack("{ss si sf so so}",                             //
                                           "kernel", result->names->items[share->kernel],  //
                                           "launches", share->launches,                    //
                                           "time_s", share->time_s,                        //
                                           "core_sensitivity", number_or_null(found.core), //
                                           "memory_sensitivity", number_or_null(found.memory)));
    }
    return list;
}

static json_t *json_of_grain(const struct appraisal *appraisal, enum grain grain)
{
    const struct region_plan *plan = &appraisal->plans[grain];

    return json_pack("{sf sf si}", "time_s", plan->cost.time_s, "energy_j", plan->cost.energy_j,
                     "changes", count_changes(&appraisal->sequence, plan->settings));
}

static json_t *json_of_regions(const struct kernel_table *table, struct op_recipe recipe)
{
    json_t *list = json_array();

    for (int from = 0, to = 0; from < recipe.count; from = to) {
        struct clock_pair clocks = table->clocks[recipe.settings[from]];
        while (to < recipe.count && recipe.settings[to] == recipe.settings[from])
            to++;
        list = json_append(list, json_pack("{si si si}", "launches", to - from, "core_mhz",
                                           clocks.core_mhz, "memory_mhz", clocks.memory_mhz));
    }
    return list;
}

static json_t *json_of_stack(const struct kernel_table *table, const struct stack *stack)
{
    const struct graph *graph = stack->graph;
    json_t *ops = json_array();

    for (int i = 0; i < graph->count; i++)
        ops = json_append(ops, json_pack("{si si ss si so}",                            //
                                         "rank", graph->rank[i],                        //
                                         "stage", graph->ops[i].stage,                  //
                                         "instruction", pass_names[graph->ops[i].pass], //
                                         "microbatch", graph->ops[i].microbatch,        //
                                         "regions", json_of_regions(table, stack->recipes[i])));
    return json_pack("{so so so so so}",                          //
                     "baseline", json_of_cost(stack->baseline),   //
                     "by_pass", json_of_cost(stack->by_pass),     //
                     "by_region", json_of_cost(stack->by_region), //
                     "plan", json_of_cost(stack_cost(stack)),     //
                     "ops", ops);
}

json_t *json_of_kernels(const struct kernel_result *result)
{
    const struct appraisal *appraisal = &result->appraisal;
    const struct sequence *sequence = &appraisal->sequence;

    return json_pack("{si ss so so sf so so so sf sf so so so}",                 //
                     "version", RESULT_VERSION,                                  //
                     "basis", "predicted",                                       //
                     "baseline", json_of_cost(appraisal->baseline),              //
                     "plan", json_of_grain(appraisal, BY_REGION),                //
                     "lower_bound_j", appraisal->plans[BY_REGION].lower_bound_j, //
                     "single_clock", json_of_grain(appraisal, ONE_CLOCK),        //
                     "by_pass", json_of_grain(appraisal, BY_PASS),               //
                     "free_switching", json_of_grain(appraisal, FREE_SWITCHING), //
                     "idle_power_w", sequence->idle_w,                           //
                     "switch_time_s", sequence->switch_s,                        //
                     "pipeline",
                     result->stack ? json_of_stack(sequence->table, result->stack) : json_null(), //
                     "by_kernel", json_of_sensitivities(result),                                  //
                     "kernels", json_of_launches(result));
}

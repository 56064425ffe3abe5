#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "report/trace_words.h"

static const char *const class_keys[] = {"compute", "memory", "communication", "copies", "idle"};

static json_t *json_of_split(const struct breakdown *breakdown, const struct outlay *spent,
                             struct metered metered)
{
    json_t *split = json_object();

    for (int i = 0; i < TIME_CLASSES; i++) {
        double time_s = i < known_classes(breakdown) ? spent[i].time_s : NAN;
        double energy_j = metered.covered_s > 0 ? spent[i].energy_j : NAN;
        json_t *outlay = json_pack("{so so}", "time_s", number_or_null(time_s), "energy_j",
                                   number_or_null(energy_j));

        if (json_object_set_new(split, class_keys[i], outlay) < 0) {
            json_decref(split);
            return NULL;
        }
    }
    return split;
}

static json_t *json_of_rank(const struct breakdown *breakdown, const struct rank_account *rank)
{
    const struct trace *trace = rank->trace;
    char file[MESSAGE_SIZE];

    TEXT_COPY(file, trace->path);
    text_make_printable(file);
    return json_pack("{ss so ss ss sI so so so ss? so so}",                             //
                     "name", rank->name,                                                //
                     "rank", trace->rank < 0 ? json_null() : json_integer(trace->rank), //
                     "file", file,                                                      //
                     "gpu", trace->gpus.items[rank->gpu],                               //
                     "kernels", (json_int_t)rank->kernels,                              //
                     "split", json_of_split(breakdown, rank->spent, rank->metered),     //
                     "waited_s", number_or_null(rank->waited_s),                        //
                     "caused_wait_s", number_or_null(rank->caused_s),                   //
                     "log_gpu", rank->track_name,                                       //
                     "energy_j", number_or_null(metered_energy_j(rank->metered)),       //
                     "power_limited_s", number_or_null(metered_limited_s(rank->metered)));
}

static json_t *json_of_ranks(const struct breakdown *breakdown)
{
    json_t *ranks = json_array();

    for (int i = 0; ranks && i < breakdown->rank_count; i++)
        ranks = json_append(ranks, json_of_rank(breakdown, &breakdown->ranks[i]));
    return ranks;
}

static json_t *json_of_kernel(const struct breakdown *breakdown,
                              const struct kernel_account *kernel)
{
    return json_pack("{ss ss ss so sI sf sf so}",                                  //
                     "kernel", kernel->name,                                       //
                     "class", class_keys[kernel->class],                           //
                     "class_from", isnan(kernel->sensitivity) ? "name" : "clocks", //
                     "core_sensitivity", number_or_null(kernel->sensitivity),      //
                     "launches", (json_int_t)kernel->total.calls,                  //
                     "total_s", kernel->total.time_s,                              //
                     "time_s", kernel->own.time_s,                                 //
                     "energy_j",
                     number_or_null(has_energy(breakdown) ? kernel->own.energy_j : NAN));
}

static json_t *json_of_kernels(const struct breakdown *breakdown)
{
    json_t *kernels = json_array();

    for (int i = 0; kernels && i < breakdown->kernel_count; i++)
        kernels = json_append(kernels, json_of_kernel(breakdown, &breakdown->by_kernel[i]));
    return kernels;
}

static json_t *json_of_power(const struct trace_result *result)
{
    static const char *const methods[] = {[AS_TOLD] = "option",
                                          [BY_DATES] = "dates",
                                          [BY_GUESSED_ZONE] = "guessed_zone",
                                          [BY_STARTS] = "starts"};
    const struct breakdown *breakdown = result->breakdown;
    struct metered metered = breakdown->metered;

    if (!has_energy(breakdown))
        return json_null();
    return json_pack("{ss ss sf sf sf so so so}",                                           //
                     "basis", energy_basis(breakdown),                                      //
                     "aligned_by", methods[breakdown->alignment.method],                    //
                     "first_kernel_s", breakdown->alignment.first_kernel_s,                 //
                     "covered_s", metered.covered_s,                                        //
                     "energy_j", metered.energy_j,                                          //
                     "power_limited_s", number_or_null(metered_limited_s(metered)),         //
                     "cost", number_or_null(tariff_cost(result->tariff, metered.energy_j)), //
                     "carbon_g", number_or_null(tariff_carbon_g(result->tariff, metered.energy_j)));
}

json_t *json_of_traces(const struct trace_result *result)
{
    const struct breakdown *breakdown = result->breakdown;
    const struct rank_account *straggler = breakdown->straggler;

    return json_pack("{si ss sI sf so so ss so ss? so so so}",                                //
                     "version", RESULT_VERSION,                                               //
                     "basis", "measured",                                                     //
                     "kernels", (json_int_t)breakdown->kernels,                               //
                     "busy_s", breakdown->busy_s,                                             //
                     "span_s", number_or_null(breakdown->summary ? NAN : breakdown->span_s),  //
                     "split", json_of_split(breakdown, breakdown->spent, breakdown->metered), //
                     "class_from", isnan(breakdown->low_mhz) ? "name" : "clocks",             //
                     "core_mhz", number_or_null(breakdown->high_mhz),                         //
                     "straggler", straggler ? straggler->name : NULL,                         //
                     "power", json_of_power(result),                                          //
                     "by_rank", json_of_ranks(breakdown),                                     //
                     "by_kernel", json_of_kernels(breakdown));
}

#include "base/json.h"
#include "report/survey_report.h"

static json_t *json_of_windows(const struct survey *survey)
{
    json_t *list = json_array();

    for (int i = 0; list && i < survey->options.window_count; i++) {
        const struct rolling *window = &survey->windows[i];
        list = json_append(list, json_pack("{sf so so sb}",                                    //
                                           "window_s", window->window_s,                       //
                                           "peak_w", number_or_null(window->peak_w),           //
                                           "over_budget", number_or_null(window->over_budget), //
                                           "resolved", survey_resolves(survey, window->window_s)));
    }
    return list;
}

static json_t *json_of_ramps(const struct survey *survey)
{
    json_t *list = json_array();

    for (const struct ramp *ramp = survey->ramps; list && ramp < survey->ramps + survey->ramp_count;
         ramp++)
        list = json_append(list, json_pack("{sf sf sf sf sf}", "over_s", ramp->over_s,           //
                                           "rise_w", ramp->rise_w, "rise_at_s", ramp->rise_at_s, //
                                           "fall_w", ramp->fall_w, "fall_at_s", ramp->fall_at_s));
    return list;
}

static json_t *json_of_oscillations(const struct spectrum *spectrum)
{
    json_t *list = json_array();

    for (int i = 0; list && i < spectrum->oscillation_count; i++)
        list =
            json_append(list, json_pack("{sf sf}",                                              //
                                        "frequency_hz", spectrum->oscillations[i].frequency_hz, //
                                        "amplitude_w", spectrum->oscillations[i].amplitude_w));
    return list;
}

static json_t *json_of_usages(const struct usage *usages, int count)
{
    json_t *list = json_array();

    for (const struct usage *usage = usages; list && usage < usages + count; usage++)
        list = json_append(list,
                           json_pack("{ss sf sf so sf so}",                                     //
                                     "name", usage->name,                                       //
                                     "gpu_time_s", usage->time_s,                               //
                                     "energy_j", usage->energy_j,                               //
                                     "mean_w", number_or_null(usage->energy_j / usage->time_s), //
                                     "max_reading_w", usage->max_w,                             //
                                     "power_limited_share", number_or_null(usage->limited)));
    return list;
}

static json_t *json_of_percentiles(const double power_w[static PERCENTILES])
{
    return json_pack("{so so so so}", "p5", number_or_null(power_w[P5]), "p50",
                     number_or_null(power_w[MEDIAN]), "p95", number_or_null(power_w[P95]), "p99",
                     number_or_null(power_w[P99]));
}

json_t *json_of_survey(const struct survey *survey)
{
    const struct usages *usages = &survey->usages;
    struct tariff tariff = survey->options.tariff;

    return json_pack("{si ss si so sf sf sf ss so so sf so sf so so so so so so so so}",    //
                     "version", RESULT_VERSION,                                             //
                     "basis", survey_basis(survey),                                         //
                     "gpus", usages->gpu_count,                                             //
                     "start_s", number_or_null(survey->start_s),                            //
                     "duration_s", survey->total.covered_s,                                 //
                     "interval_s", usages->interval_s,                                      //
                     "energy_j", survey->energy_j,                                          //
                     "energy_source", usages->counted ? "counter" : "integrated",           //
                     "cost", number_or_null(tariff_cost(tariff, survey->energy_j)),         //
                     "carbon_g", number_or_null(tariff_carbon_g(tariff, survey->energy_j)), //
                     "mean_w", survey->mean_w,                                              //
                     "peak_w", number_or_null(survey->peak_w),                              //
                     "max_reading_w", survey->max_reading_w,                                //
                     "percentiles_w", json_of_percentiles(survey->percentiles_w),           //
                     "imbalance", number_or_null(survey->imbalance),                        //
                     "budget_w", number_or_null(survey->options.budget_w),                  //
                     "windows", json_of_windows(survey),                                    //
                     "ramps", json_of_ramps(survey),                                        //
                     "oscillations", json_of_oscillations(&survey->spectrum),               //
                     "phases", json_of_usages(usages->phases, usages->phase_count),         //
                     "by_gpu", json_of_usages(usages->gpus, usages->gpu_count));
}

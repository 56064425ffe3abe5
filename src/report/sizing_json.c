#include "report/sizing_report.h"

#include "base/json.h"

static json_t *whole_or_null(double count)
{
    return fabs(count) < 1e15 ? json_integer((json_int_t)count) : json_null();
}

/* Takes over `more`, which holds the keys that only this arrangement has. */
static json_t *json_of_scenario(const struct sizing *sizing, enum arrangement arrangement,
                                json_t *more)
{
    const struct scenario *scenario = &sizing->scenarios[arrangement];
    json_t *windows = json_array();

    for (int w = 0; w < sizing->terms.window_count; w++)
        windows = json_append(windows, json_pack("{sf sf}", "window_s", sizing->terms.windows_s[w],
                                                 "peak_w", scenario->peaks_w[w]));
    json_t *result = json_pack("{sf so sf so so so}",                                //
                               "peak_w", scenario->peaks_w[0],                       //
                               "windows", windows,                                   //
                               "capacity_w", scenario->capacity_w,                   //
                               "capital_avoided", number_or_null(scenario->capital), //
                               "gpus", whole_or_null(scenario->gpus),                //
                               "more_gpus", whole_or_null(scenario->gpus - sizing->gpus));
    if (json_object_update(result, more) < 0) {
        json_decref(result);
        result = NULL;
    }
    json_decref(more);
    return result;
}

static json_t *json_of_starts(const struct sizing *sizing)
{
    return json_pack("{si s{sf sf sf sf sf}}", "starts", sizing->starts, "peaks_w", //
                     "min", sizing_random_peak_w(sizing, 0),                        //
                     "p5", sizing_random_peak_w(sizing, 0.05),                      //
                     "p50", sizing_random_peak_w(sizing, 0.5),                      //
                     "p95", sizing_random_peak_w(sizing, 0.95),                     //
                     "max", sizing_random_peak_w(sizing, 1));
}

static json_t *json_of_delays(const struct sizing *sizing)
{
    json_t *delays = json_array();

    for (int i = 0; delays && i < sizing->mix.copies; i++)
        delays = json_append(delays, json_integer(sizing->delays_s[i]));
    return json_pack("{so}", "delays_s", delays);
}

static json_t *json_of_traces(const struct sizing *sizing)
{
    json_t *traces = json_array();

    for (int i = 0; traces && i < sizing->mix.trace_count; i++) {
        const struct job_trace *trace = &sizing->mix.traces[i];
        const struct evidence *evidence = &sizing->evidence[i];

        traces =
            json_append(traces, json_pack("{ss si si sf sf sf sf}",                              //
                                          "trace", trace->name,                                  //
                                          "copies", trace->copies,                               //
                                          "gpus", trace->gpus,                                   //
                                          "duration_s", (double)trace->ticks / sizing->mix.rate, //
                                          "mean_w", evidence->mean_w,                            //
                                          "peak_w", evidence->peak_w,                            //
                                          "least_risk", lesser(evidence->least_risk, 1)));
    }
    return traces;
}

json_t *json_of_sizing(const struct sizing *sizing)
{
    const struct sizing_terms *terms = &sizing->terms;
    json_t *busiest = json_pack("{ss}", "trace", sizing->mix.traces[sizing->busiest].name);
    json_t *control =
        json_pack("{sf sf}", "limit_w", sizing->control_limit_w, "slowdown", sizing->control_loss);

    return json_pack("{si ss so sf sf sf sf sf sf sb so so sf so so so so so sf sf so so so}", //
                     "version", RESULT_VERSION,                                                //
                     "basis", sizing_basis(sizing),                                            //
                     "gpus", whole_or_null(sizing->gpus),                                      //
                     "nameplate_w", sizing->nameplate_w,                                       //
                     "window_s", terms->windows_s[0],                                          //
                     "horizon_s", terms->horizon_s,                                            //
                     "tick_s", 1.0 / sizing->mix.rate,                                         //
                     "risk", terms->risk,                                                      //
                     "least_risk", lesser(sizing->least_risk, 1),                              //
                     "savings_withheld", !sizing_is_supported(sizing),                         //
                     "budget_w", number_or_null(terms->budget_w),                              //
                     "gpus_at_nameplate", whole_or_null(sizing_gpus_at_nameplate(sizing)),     //
                     "coincident_w", sizing->coincident_w,                                     //
                     "synchronous", json_of_scenario(sizing, SYNCHRONOUS, busiest),            //
                     "aligned", json_of_scenario(sizing, ALIGNED, json_object()),              //
                     "random", json_of_scenario(sizing, AT_RANDOM, json_of_starts(sizing)),    //
                     "staggered", json_of_scenario(sizing, STAGGERED, json_of_delays(sizing)), //
                     "controlled", json_of_scenario(sizing, CONTROLLED, control),              //
                     "mean_w", sizing->mean_w,                                                 //
                     "energy_j", sizing->energy_j,                                             //
                     "cost", number_or_null(tariff_cost(terms->tariff, sizing->energy_j)),     //
                     "carbon_g",
                     number_or_null(tariff_carbon_g(terms->tariff, sizing->energy_j)), //
                     "traces", json_of_traces(sizing));
}

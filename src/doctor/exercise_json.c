#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "doctor/exercise_report.h"

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *json_of_gait(const struct gait *gait)
{
    return json_pack("{so so so so so sI}",                          //
                     "kernel_s", number_or_null(gait->kernel_s),     //
                     "power_w", number_or_null(gait->power_w),       //
                     "core_mhz", number_or_null(gait->core_mhz),     //
                     "memory_mhz", number_or_null(gait->memory_mhz), //
                     "limit_w", number_or_null(gait->limit_w),       //
                     "clock_reasons", (json_int_t)gait->reasons);
}

static json_t *json_of_times(const struct window *times_s)
{
    return json_pack("{si so so}", "count", (int)times_s->added,                      //
                     "median_s", number_or_null(window_median(times_s, WINDOW_SIZE)), //
                     "max_s", number_or_null(window_most(times_s, WINDOW_SIZE)));
}

static json_t *json_of_way(const struct control_test *test, enum direction way)
{
    if (!test->seen[way])
        return json_null();
    return json_pack("{si so so}", "asked", test->asked[way],     //
                     "observed", json_of_gait(&test->gaits[way]), //
                     "switch", json_of_times(&test->delay_s[way]));
}

static json_t *json_of_control(const struct control_test *test)
{
    return json_pack("{ss ss? so so so}",                       //
                     "verdict", verdict_names[test->verdict],   //
                     "reason", text_or_null(test->reason.text), //
                     "call", json_of_times(&test->call_s),      //
                     "down", json_of_way(test, DOWN),           //
                     "up", json_of_way(test, UP));
}

static json_t *json_of_sensors(const struct gpu_test *gpu_test)
{
    const struct sensor_test *sensors = &gpu_test->sensors;

    return json_pack("{sb so so so so so so}",                                            //
                     "instant_power", gpu_test->capabilities.instant,                     //
                     "smoothing_floor_w", number_or_null(gpu_test->capabilities.floor_w), //
                     "interval_s", number_or_null(sensors->interval_s),                   //
                     "counter_period_s", number_or_null(sensors->counter_period_s),       //
                     "power_period_s", number_or_null(sensors->power_period_s),           //
                     "power_lag_s", number_or_null(sensors->lag_s),                       //
                     "counter_ratio", number_or_null(sensors->counter_ratio));
}

static json_t *json_of_gpu_test(const struct gpu_test *gpu_test)
{
    const struct control_test *controls = gpu_test->controls;
    const struct capabilities *capabilities = &gpu_test->capabilities;
    bool loaded = gpu_test->loaded;

    return json_pack(
        "{so ss? ss? ss? ss? so so so so so so ss?}",                                       //
        "index", capabilities->index < 0 ? json_null() : json_integer(capabilities->index), //
        "uuid", text_or_null(capabilities->facts.uuid),                                     //
        "model", text_or_null(capabilities->facts.name),                                    //
        "left_alone", text_or_null(gpu_test->excuse.text),                                  //
        "trouble", text_or_null(gpu_test->trouble.text),                                    //
        "found", loaded ? json_of_gait(&gpu_test->found) : json_null(),                     //
        "sensors", loaded ? json_of_sensors(gpu_test) : json_null(),                        //
        "core_clock", loaded ? json_of_control(&controls[CONTROL_CORE]) : json_null(),      //
        "memory_clock", loaded ? json_of_control(&controls[CONTROL_MEMORY]) : json_null(),  //
        "power_limit", loaded ? json_of_control(&controls[CONTROL_LIMIT]) : json_null(),    //
        "restored",
        gpu_test->restoration == UNCHECKED ? json_null()
                                           : json_boolean(gpu_test->restoration == RESTORED), //
        "doubt", gpu_test->restoration == RESTORED ? NULL : gpu_test->doubt.text);
}

/* The driver is the same for all, but a GPU that cannot be read does not give it. */
static json_t *json_of_versions(const struct exercise *exercise)
{
    const struct capabilities *capabilities = &exercise->gpu_tests->capabilities;
    char cuda[32] = "";

    for (int i = 0; i < exercise->count && !*capabilities->driver; i++)
        capabilities = &exercise->gpu_tests[i].capabilities;
    if (capabilities->cuda_version)
        text_format(cuda, sizeof cuda, "%d.%d", capabilities->cuda_version / 1000,
                    capabilities->cuda_version % 1000 / 10);
    return json_pack("{ss ss? ss? ss?}", "wattshed", WATTSHED_VERSION, //
                     "driver", text_or_null(capabilities->driver),     //
                     "cuda", text_or_null(cuda),                       //
                     "system", text_or_null(exercise->system));
}

json_t *json_of_exercise(const struct exercise *exercise)
{
    json_t *gpus = json_array();

    for (int i = 0; gpus && i < exercise->count; i++)
        gpus = json_append(gpus, json_of_gpu_test(&exercise->gpu_tests[i]));
    return json_pack("{si ss so so so}",                                                  //
                     "version", RESULT_VERSION,                                           //
                     "basis", exercise->simulated ? "simulated" : "measured",             //
                     "versions", json_of_versions(exercise),                              //
                     "switch_time_s", number_or_null(exercise_sum_up(exercise).switch_s), //
                     "by_gpu", gpus);
}

#include "doctor/exercise_report.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"

#define DISAGREEMENT 0.1 /* over little more than a second */
#define LATE 1.3         /* times the length of its call, beyond which a change acts late */

static const char *const verdict_names[] = {
    [VERDICT_UNTRIED] = "untried",   [VERDICT_FAILED] = "failed",   [VERDICT_IGNORED] = "ignored",
    [VERDICT_ACCEPTED] = "accepted", [VERDICT_INEXACT] = "inexact", [VERDICT_WORKS] = "works",
};

static const struct {
    const char *heading, *name, *unit;
} controls[CONTROLS] = {
    [CONTROL_CORE] = {"Core clock", "core clock", "MHz"},
    [CONTROL_MEMORY] = {"Memory clock", "memory clock", "MHz"},
    [CONTROL_LIMIT] = {"Power limit", "power limit", "W"},
};

struct phrase phrase_of_gpu(const struct capabilities *capabilities)
{
    struct phrase phrase = {"A GPU"};

    if (capabilities->index >= 0)
        text_format(phrase.text, sizeof phrase.text, "GPU %d", capabilities->index);
    if (*capabilities->facts.name)
        TEXT_APPEND(phrase.text, " (%s)", capabilities->facts.name);
    return phrase;
}

static struct phrase phrase_of_whole(double value, const char *unit)
{
    return isnan(value) ? (struct phrase){"unknown"} : phrase_format("%.0f %s", value, unit);
}

static struct phrase phrase_of_median(const struct window *times_s)
{
    return phrase_of_time(window_median(times_s, WINDOW_SIZE));
}

static struct sentence verdict_of(const struct control_test *test)
{
    const char *detail =
        test->verdict == VERDICT_IGNORED    ? "the driver accepted it, and nothing changed"
        : test->verdict == VERDICT_ACCEPTED ? "the load's pace could not show whether it acts"
                                            : test->reason.text;
    struct sentence words;

    text_format(words.text, sizeof words.text, "%s%s%s", verdict_names[test->verdict],
                *detail ? ": " : "", detail);
    return words;
}

static void add_control(struct document *document, const struct control_test *test,
                        enum control control)
{
    const struct window *delay_s = test->delay_s;
    const char *unit = controls[control].unit;
    struct sentence seen = {""};

    document_fact(document, controls[control].heading, "%s", verdict_of(test).text);
    for (int direction = DOWN; direction <= UP && test->seen[direction]; direction++)
        TEXT_APPEND(seen.text, "%s%d %s gave %s", direction ? ", and " : "", test->asked[direction],
                    unit,
                    phrase_of_whole(point_value(&test->points[direction], control), unit).text);
    if (test->call_s.added)
        document_fact(document, "", "%s; a call takes %s", seen.text,
                      phrase_of_median(&test->call_s).text);
    if (delay_s[DOWN].added + delay_s[UP].added)
        document_fact(document, "", "acts in %s down and %s up, and in %s at worst",
                      phrase_of_median(&delay_s[DOWN]).text, phrase_of_median(&delay_s[UP]).text,
                      phrase_of_time(fmax(window_most(&delay_s[DOWN], WINDOW_SIZE),
                                          window_most(&delay_s[UP], WINDOW_SIZE)))
                          .text);
}

static void add_sensors(struct document *document, const struct gpu_test *gpu_test)
{
    const struct sensor_test *sensors = &gpu_test->sensors;

    document_fact(document, "Power", "%s reading; period %s, lag %s",
                  gpu_test->capabilities.instant ? "an instant" : "the plain",
                  phrase_of_time(sensors->power_period_s).text,
                  phrase_of_time(sensors->lag_s).text);
    if (gpu_test->capabilities.counts)
        document_fact(document, "Energy", "a counter; period %s, ratio to integrated power %s",
                      phrase_of_time(sensors->counter_period_s).text,
                      phrase_of_number(sensors->counter_ratio).text);
    else
        document_fact(document, "Energy", "no counter");
}

static void add_gpu_test(struct document *document, const struct gpu_test *gpu_test)
{
    const struct operating_point *found = &gpu_test->found;

    document_heading(document, "%s", phrase_of_gpu(&gpu_test->capabilities).text);
    if (*gpu_test->skip_reason.text) {
        document_fact(document, "Left alone", "%s", gpu_test->skip_reason.text);
        return;
    }
    if (gpu_test->loaded) {
        document_fact(document, "As found", "ran the load at %s and %s, under a limit of %s",
                      phrase_of_whole(found->core_mhz, "MHz").text,
                      phrase_of_whole(found->power_w, "W").text,
                      phrase_of_whole(found->limit_w, "W").text);
        add_sensors(document, gpu_test);
        for (enum control control = 0; control < CONTROLS; control++)
            add_control(document, &gpu_test->controls[control], control);
    }
    if (*gpu_test->trouble.text)
        document_fact(document, "Cut short", "%s", gpu_test->trouble.text);
    document_fact(document, "Afterwards", "%s",
                  gpu_test->restoration == RESTORED ? "as it was found" : gpu_test->doubt.text);
}

static void add_advice(struct document *document, const struct exercise *exercise)
{
    struct exercise_summary exercise_summary = exercise_sum_up(exercise);
    double switch_ms = round(1e4 * exercise_summary.switch_s) / 10;
    bool memory_works = exercise_summary.working[CONTROL_MEMORY] &&
                        exercise_summary.working[CONTROL_MEMORY] == exercise_summary.chosen;

    if (!isnan(exercise_summary.switch_s) || memory_works || !isnan(exercise_summary.period_s))
        document_heading(document, "What to pass");
    if (exercise_summary.switch_s > LATE * exercise_summary.call_s)
        document_fact(document, "run",
                      "--switch-time %gms, since changes act after their calls return", switch_ms);
    else if (!isnan(exercise_summary.switch_s))
        document_fact(document, "run", "nothing, since changes act as their calls return");
    if (!isnan(exercise_summary.switch_s))
        document_fact(document, "plan, predict", "--switch-time %gms", switch_ms);
    if (memory_works)
        document_fact(document, "run --kernels", "--memory-clock, if you wish");
    if (!isnan(exercise_summary.period_s))
        document_fact(document, "measure", "--interval %.0fms or longer",
                      1e3 * exercise_summary.period_s);
}

static void add_answer(struct document *document, const struct exercise *exercise)
{
    struct exercise_summary exercise_summary = exercise_sum_up(exercise);

    if (exercise_summary.chosen == 0) {
        document_answer(document, "No GPU could be exercised, and none was changed.");
        return;
    }
    document_answer(
        document,
        "Of %d %sGPU%s tried, the core clock works on %d, the memory clock on %d and the "
        "power limit on %d. ",
        exercise_summary.chosen, exercise->simulated ? "simulated " : "",
        plural(exercise_summary.chosen), exercise_summary.working[CONTROL_CORE],
        exercise_summary.working[CONTROL_MEMORY], exercise_summary.working[CONTROL_LIMIT]);
    if (exercise_summary.unrestored)
        document_append(document, "%d may not be as found.", exercise_summary.unrestored);
    else
        document_append(document, "All is as it was found.");
}

void describe_exercise(struct document *document, const struct exercise *exercise)
{
    document->title = "What these GPUs did when tried";
    add_answer(document, exercise);
    for (int i = 0; i < exercise->count; i++)
        add_gpu_test(document, &exercise->gpu_tests[i]);
    add_advice(document, exercise);
}

static void warn_of_findings(const struct gpu_test *gpu_test, const char *gpu,
                             struct warnings *warnings)
{
    const struct sensor_test *sensors = &gpu_test->sensors;

    for (enum control control = 0; control < CONTROLS; control++) {
        const struct control_test *test = &gpu_test->controls[control];

        if (test->verdict == VERDICT_FAILED || test->verdict == VERDICT_IGNORED ||
            test->verdict == VERDICT_INEXACT)
            warn(warnings, "%s: %s %s", gpu, controls[control].name, verdict_of(test).text);
    }
    if (gpu_test->capabilities.counts && isnan(sensors->counter_period_s))
        warn(warnings, "%s: its energy counter is stuck, or very slow", gpu);
    if (isnan(sensors->lag_s))
        warn(warnings, "%s: its power reading does not follow the load", gpu);
    if (fabs(sensors->counter_ratio - 1) > DISAGREEMENT)
        warn(warnings, "%s: its energy counter and its power readings disagree", gpu);
}

/* The list is short, so what may need the owner's hand comes first. */
void exercise_warn(const struct exercise *exercise, struct warnings *warnings)
{
    const struct gpu_test *end = exercise->gpu_tests + exercise->count;

    for (const struct gpu_test *gpu_test = exercise->gpu_tests; gpu_test < end; gpu_test++)
        if (gpu_test->restoration != RESTORED)
            warn(warnings, "%s may not be as it was found: %s",
                 phrase_of_gpu(&gpu_test->capabilities).text, gpu_test->doubt.text);
    for (const struct gpu_test *gpu_test = exercise->gpu_tests; gpu_test < end; gpu_test++) {
        struct phrase gpu = phrase_of_gpu(&gpu_test->capabilities);

        if (*gpu_test->skip_reason.text)
            warn(warnings, "%s was left alone: %s", gpu.text, gpu_test->skip_reason.text);
        if (*gpu_test->trouble.text)
            warn(warnings, "%s was cut short: %s", gpu.text, gpu_test->trouble.text);
        if (gpu_test->loaded)
            warn_of_findings(gpu_test, gpu.text, warnings);
    }
}

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *json_of_point(const struct operating_point *operating_point)
{
    return json_pack("{so so so so so sI}",                                     //
                     "kernel_s", number_or_null(operating_point->kernel_s),     //
                     "power_w", number_or_null(operating_point->power_w),       //
                     "core_mhz", number_or_null(operating_point->core_mhz),     //
                     "memory_mhz", number_or_null(operating_point->memory_mhz), //
                     "limit_w", number_or_null(operating_point->limit_w),       //
                     "clock_reasons", (json_int_t)operating_point->reasons);
}

static json_t *json_of_times(const struct window *times_s)
{
    return json_pack("{si so so}", "count", (int)times_s->added,                      //
                     "median_s", number_or_null(window_median(times_s, WINDOW_SIZE)), //
                     "max_s", number_or_null(window_most(times_s, WINDOW_SIZE)));
}

static json_t *json_of_direction(const struct control_test *test, enum direction direction)
{
    if (!test->seen[direction])
        return json_null();
    return json_pack("{si so so}", "asked", test->asked[direction],       //
                     "observed", json_of_point(&test->points[direction]), //
                     "switch", json_of_times(&test->delay_s[direction]));
}

static json_t *json_of_control(const struct control_test *test)
{
    return json_pack("{ss ss? so so so}",                       //
                     "verdict", verdict_names[test->verdict],   //
                     "reason", text_or_null(test->reason.text), //
                     "call", json_of_times(&test->call_s),      //
                     "down", json_of_direction(test, DOWN),     //
                     "up", json_of_direction(test, UP));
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
    const struct control_test *tests = gpu_test->controls;
    const struct capabilities *capabilities = &gpu_test->capabilities;
    bool loaded = gpu_test->loaded;

    return json_pack(
        "{so ss? ss? ss? ss? so so so so so so ss?}",                                       //
        "index", capabilities->index < 0 ? json_null() : json_integer(capabilities->index), //
        "uuid", text_or_null(capabilities->facts.uuid),                                     //
        "model", text_or_null(capabilities->facts.name),                                    //
        "left_alone", text_or_null(gpu_test->skip_reason.text),                             //
        "trouble", text_or_null(gpu_test->trouble.text),                                    //
        "found", loaded ? json_of_point(&gpu_test->found) : json_null(),                    //
        "sensors", loaded ? json_of_sensors(gpu_test) : json_null(),                        //
        "core_clock", loaded ? json_of_control(&tests[CONTROL_CORE]) : json_null(),         //
        "memory_clock", loaded ? json_of_control(&tests[CONTROL_MEMORY]) : json_null(),     //
        "power_limit", loaded ? json_of_control(&tests[CONTROL_LIMIT]) : json_null(),       //
        "restored",
        gpu_test->restoration == UNCHECKED ? json_null()
                                           : json_boolean(gpu_test->restoration == RESTORED), //
        "doubt", gpu_test->restoration == RESTORED ? NULL : gpu_test->doubt.text);
}

/* The driver is the same for all, but a GPU that cannot be read does not give it. */
static json_t *json_of_versions(const struct exercise *exercise)
{
    const struct capabilities *capabilities = &exercise->gpu_tests->capabilities;
    char api[32] = "";

    for (int i = 0; i < exercise->count && !*capabilities->driver; i++)
        capabilities = &exercise->gpu_tests[i].capabilities;
    if (capabilities->api_version)
        text_format(api, sizeof api, "%d.%d", capabilities->api_version / 1000,
                    capabilities->api_version % 1000 / 10);
    return json_pack("{ss ss? ss? ss?}", "wattshed", WATTSHED_VERSION, //
                     "driver", text_or_null(capabilities->driver),     //
                     "cuda", text_or_null(api),                        //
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

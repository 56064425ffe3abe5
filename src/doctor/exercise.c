#include "doctor/exercise.h"

#include <sys/utsname.h>

#include "base/environment.h"
#include "base/text.h"
#include "gpu/subprocess.h"

#define DRIVER_TIMEOUT_S 10

/* Only children start the driver, since each load needs a process in which it has never run. */
struct inspection {
    struct visible_gpus visible_gpus;
    struct capabilities capabilities[VISIBLE_GPUS_MAX];
    struct error error;
    bool taken;
};

static void inspect(void *shared)
{
    struct inspection *inspection = shared;

    inspection->taken = capabilities_take(&inspection->visible_gpus, DRIVER_TIMEOUT_S,
                                          inspection->capabilities, &inspection->error);
}

static bool check_usable(const struct capabilities *capabilities, struct error *reason)
{
    if (*capabilities->fault.text)
        return fail(reason, "%s", capabilities->fault.text);
    if (*capabilities->no_control_reason.text)
        return fail(reason, "%s", capabilities->no_control_reason.text);
    if (environment("SLURM_GPU_FREQ"))
        return fail(reason, "Slurm's --gpu-freq is setting the clocks");
    if (*capabilities->doubt.text)
        return fail(reason, "it may be in use, since %s", capabilities->doubt.text);
    return capabilities->processes == 0 || fail(reason, "another process is using it");
}

static bool add_gpus(struct exercise *exercise, const struct inspection *inspection, bool named,
                     struct error *error)
{
    for (int i = 0; i < inspection->visible_gpus.count; i++) {
        const struct capabilities *capabilities = &inspection->capabilities[i];
        struct gpu_test *gpu = &exercise->tests[exercise->count];

        if (named && !*capabilities->facts.uuid)
            return refuse(error, "--gpus %s cannot be opened: %s",
                          inspection->visible_gpus.names[i], capabilities->fault.text);
        if (capabilities_is_repeat(inspection->capabilities, i))
            continue;
        gpu->capabilities = *capabilities;
        check_usable(capabilities, &gpu->skip_reason);
        exercise->count++;
    }
    return true;
}

bool exercise_choose(struct exercise *exercise, const struct visible_gpus *named,
                     struct error *error)
{
    struct subprocess subprocess;
    struct inspection *inspection = subprocess_open(&subprocess, sizeof *inspection, error);

    if (!inspection)
        return false;
    inspection->visible_gpus = *named;
    error_set(&inspection->error, false, "the NVIDIA driver is not answering");

    bool chosen =
        (named->count || visible_gpus_take(DRIVER_TIMEOUT_S, &inspection->visible_gpus, error)) &&
        subprocess_run(&subprocess, inspect, 2 * DRIVER_TIMEOUT_S, error) &&
        (inspection->taken || fail(error, "%s", inspection->error.text)) &&
        add_gpus(exercise, inspection, named->count, error);
    subprocess_close(&subprocess);
    return chosen;
}

struct exercise_summary exercise_sum_up(const struct exercise *exercise)
{
    struct exercise_summary summary = {.switch_s = NAN, .call_s = NAN, .period_s = NAN};

    for (int i = 0; i < exercise->count; i++) {
        const struct gpu_test *gpu = &exercise->tests[i];
        const struct control_test *core = &gpu->controls[CONTROL_CORE];

        if (*gpu->skip_reason.text)
            continue;
        summary.chosen++;
        summary.finished += gpu->loaded && !*gpu->trouble.text;
        summary.unrestored += gpu->restoration != RESTORED;
        for (int control = 0; control < CONTROLS; control++)
            summary.working[control] += gpu->controls[control].verdict == VERDICT_WORKS;
        if (gpu->loaded)
            summary.period_s = fmax(summary.period_s, gpu->sensors.power_period_s);
        if (core->verdict != VERDICT_WORKS && core->verdict != VERDICT_INEXACT)
            continue;
        for (int direction = DOWN; direction <= UP; direction++)
            summary.switch_s =
                fmax(summary.switch_s, window_median(&core->delay_s[direction], WINDOW_SIZE));
        summary.call_s = fmax(summary.call_s, window_median(&core->call_s, WINDOW_SIZE));
    }
    return summary;
}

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
        : test->verdict == VERDICT_ACCEPTED ? "the load's speed could not show whether it acts"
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

static void add_sensors(struct document *document, const struct gpu_test *gpu)
{
    const struct sensor_test *sensors = &gpu->sensors;

    document_fact(document, "Power", "%s reading; period %s, lag %s",
                  gpu->capabilities.instant ? "an instant" : "the plain",
                  phrase_of_time(sensors->power_period_s).text,
                  phrase_of_time(sensors->lag_s).text);
    if (gpu->capabilities.counts)
        document_fact(document, "Energy", "a counter; period %s, ratio to integrated power %s",
                      phrase_of_time(sensors->counter_period_s).text,
                      phrase_of_number(sensors->counter_ratio).text);
    else
        document_fact(document, "Energy", "no counter");
}

static void add_gpu_test(struct document *document, const struct gpu_test *gpu)
{
    const struct operating_point *found = &gpu->found;

    document_heading(document, "%s", phrase_of_gpu(&gpu->capabilities).text);
    if (*gpu->skip_reason.text) {
        document_fact(document, "Left alone", "%s", gpu->skip_reason.text);
        return;
    }
    if (gpu->loaded) {
        document_fact(document, "As found", "ran the load at %s and %s, under a limit of %s",
                      phrase_of_whole(found->core_mhz, "MHz").text,
                      phrase_of_whole(found->power_w, "W").text,
                      phrase_of_whole(found->limit_w, "W").text);
        add_sensors(document, gpu);
        for (enum control control = 0; control < CONTROLS; control++)
            add_control(document, &gpu->controls[control], control);
    }
    if (*gpu->trouble.text)
        document_fact(document, "Cut short", "%s", gpu->trouble.text);
    document_fact(document, "Afterwards", "%s",
                  gpu->restoration == RESTORED ? "as it was found" : gpu->doubt.text);
}

static void add_advice(struct document *document, struct exercise_summary summary)
{
    double switch_ms = round(1e4 * summary.switch_s) / 10;
    bool memory_works =
        summary.working[CONTROL_MEMORY] && summary.working[CONTROL_MEMORY] == summary.chosen;

    if (!isnan(summary.switch_s) || memory_works || !isnan(summary.period_s))
        document_heading(document, "What to pass");
    if (summary.switch_s > LATE * summary.call_s)
        document_fact(document, "run",
                      "--switch-time %gms, since changes act after their calls return", switch_ms);
    else if (!isnan(summary.switch_s))
        document_fact(document, "run", "nothing, since changes act as their calls return");
    if (!isnan(summary.switch_s))
        document_fact(document, "plan, predict", "--switch-time %gms", switch_ms);
    if (memory_works)
        document_fact(document, "run --kernels", "--memory-clock, if you wish");
    if (!isnan(summary.period_s))
        document_fact(document, "measure", "--interval %.0fms or longer", 1e3 * summary.period_s);
}

static void add_answer(struct document *document, struct exercise_summary summary)
{
    if (summary.chosen == 0) {
        document_answer(document, "No GPU could be exercised, and none was changed.");
        return;
    }
    document_answer(
        document,
        "Of %d %sGPU%s tried, the core clock works on %d, the memory clock on %d and the "
        "power limit on %d. ",
        summary.chosen, environment(ENV_SIMULATION) ? "simulated " : "", plural(summary.chosen),
        summary.working[CONTROL_CORE], summary.working[CONTROL_MEMORY],
        summary.working[CONTROL_LIMIT]);
    if (summary.unrestored)
        document_append(document, "%d may not be as found.", summary.unrestored);
    else
        document_append(document, "All is as it was found.");
}

void describe_exercise(struct document *document, const struct exercise *exercise)
{
    struct exercise_summary summary = exercise_sum_up(exercise);

    document->title = "What these GPUs did when tried";
    add_answer(document, summary);
    for (int i = 0; i < exercise->count; i++)
        add_gpu_test(document, &exercise->tests[i]);
    add_advice(document, summary);
}

static void warn_of_findings(const struct gpu_test *gpu, const char *name,
                             struct warnings *warnings)
{
    const struct sensor_test *sensors = &gpu->sensors;

    for (enum control control = 0; control < CONTROLS; control++) {
        const struct control_test *test = &gpu->controls[control];

        if (test->verdict == VERDICT_FAILED || test->verdict == VERDICT_IGNORED ||
            test->verdict == VERDICT_INEXACT)
            warn(warnings, "%s: %s %s", name, controls[control].name, verdict_of(test).text);
    }
    if (gpu->capabilities.counts && isnan(sensors->counter_period_s))
        warn(warnings, "%s: its energy counter is stuck, or very slow", name);
    if (isnan(sensors->lag_s))
        warn(warnings, "%s: its power reading does not follow the load", name);
    if (fabs(sensors->counter_ratio - 1) > DISAGREEMENT)
        warn(warnings, "%s: its energy counter and its power readings disagree", name);
}

/* The list has limited room, so GPUs that may need restoring by hand come first. */
void exercise_warn(const struct exercise *exercise, struct warnings *warnings)
{
    const struct gpu_test *end = exercise->tests + exercise->count;

    for (const struct gpu_test *gpu = exercise->tests; gpu < end; gpu++)
        if (gpu->restoration != RESTORED)
            warn(warnings, "%s may not be as it was found: %s",
                 phrase_of_gpu(&gpu->capabilities).text, gpu->doubt.text);
    for (const struct gpu_test *gpu = exercise->tests; gpu < end; gpu++) {
        struct phrase name = phrase_of_gpu(&gpu->capabilities);

        if (*gpu->skip_reason.text)
            warn(warnings, "%s was left alone: %s", name.text, gpu->skip_reason.text);
        if (*gpu->trouble.text)
            warn(warnings, "%s was cut short: %s", name.text, gpu->trouble.text);
        if (gpu->loaded)
            warn_of_findings(gpu, name.text, warnings);
    }
}

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static json_t *json_of_point(const struct operating_point *point)
{
    return json_pack("{so so so so so sI}",                           //
                     "kernel_s", number_or_null(point->kernel_s),     //
                     "power_w", number_or_null(point->power_w),       //
                     "core_mhz", number_or_null(point->core_mhz),     //
                     "memory_mhz", number_or_null(point->memory_mhz), //
                     "limit_w", number_or_null(point->limit_w),       //
                     "clock_reasons", (json_int_t)point->reasons);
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

static json_t *json_of_sensors(const struct gpu_test *gpu)
{
    const struct sensor_test *sensors = &gpu->sensors;

    return json_pack("{sb so so so so so so}",                                       //
                     "instant_power", gpu->capabilities.instant,                     //
                     "smoothing_floor_w", number_or_null(gpu->capabilities.floor_w), //
                     "interval_s", number_or_null(sensors->interval_s),              //
                     "counter_period_s", number_or_null(sensors->counter_period_s),  //
                     "power_period_s", number_or_null(sensors->power_period_s),      //
                     "power_lag_s", number_or_null(sensors->lag_s),                  //
                     "counter_ratio", number_or_null(sensors->counter_ratio));
}

static json_t *json_of_gpu_test(const struct gpu_test *gpu)
{
    const struct control_test *tests = gpu->controls;
    const struct capabilities *capabilities = &gpu->capabilities;
    bool loaded = gpu->loaded;

    return json_pack(
        "{so ss? ss? ss? ss? so so so so so so ss?}",                                       //
        "index", capabilities->index < 0 ? json_null() : json_integer(capabilities->index), //
        "uuid", text_or_null(capabilities->facts.uuid),                                     //
        "model", text_or_null(capabilities->facts.name),                                    //
        "left_alone", text_or_null(gpu->skip_reason.text),                                  //
        "trouble", text_or_null(gpu->trouble.text),                                         //
        "found", loaded ? json_of_point(&gpu->found) : json_null(),                         //
        "sensors", loaded ? json_of_sensors(gpu) : json_null(),                             //
        "core_clock", loaded ? json_of_control(&tests[CONTROL_CORE]) : json_null(),         //
        "memory_clock", loaded ? json_of_control(&tests[CONTROL_MEMORY]) : json_null(),     //
        "power_limit", loaded ? json_of_control(&tests[CONTROL_LIMIT]) : json_null(),       //
        "restored",
        gpu->restoration == UNCHECKED ? json_null() : json_boolean(gpu->restoration == RESTORED), //
        "doubt", gpu->restoration == RESTORED ? NULL : gpu->doubt.text);
}

/* The driver is the same for all, but a GPU that cannot be read does not give it. */
static json_t *json_of_versions(const struct exercise *exercise)
{
    const struct capabilities *gpu = &exercise->tests->capabilities;
    struct phrase api = {""}, system = {""};
    struct utsname kernel;

    for (int i = 0; i < exercise->count && !*gpu->driver; i++)
        gpu = &exercise->tests[i].capabilities;
    if (gpu->api_version)
        api = phrase_format("%d.%d", gpu->api_version / 1000, gpu->api_version % 1000 / 10);
    if (uname(&kernel) == 0)
        system = phrase_format("%s %s %s", kernel.sysname, kernel.release, kernel.machine);
    return json_pack("{ss ss? ss? ss?}", "wattshed", WATTSHED_VERSION, //
                     "driver", text_or_null(gpu->driver),              //
                     "cuda", text_or_null(api.text),                   //
                     "system", text_or_null(system.text));
}

json_t *json_of_exercise(const struct exercise *exercise)
{
    json_t *gpus = json_array();

    for (int i = 0; gpus && i < exercise->count; i++)
        gpus = json_append(gpus, json_of_gpu_test(&exercise->tests[i]));
    return json_result(basis_name(environment(ENV_SIMULATION)), "so so so",                 //
                       "versions", json_of_versions(exercise),                              //
                       "switch_time_s", number_or_null(exercise_sum_up(exercise).switch_s), //
                       "by_gpu", gpus);
}

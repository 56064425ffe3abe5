#include "doctor/exercise.h"

#include <math.h>
#include <sys/utsname.h>

#include "base/environment.h"
#include "base/text.h"
#include "gpu/subprocess.h"

#define PATIENCE_S 10

/*
 * The driver starts only in children, since each load needs a process in which no driver has run.
 */
struct inspection {
    struct visible_gpus visible_gpus;
    struct capabilities capabilities[VISIBLE_GPUS_MAX];
    struct error error;
    bool taken;
};

static void inspect(void *shared)
{
    struct inspection *inspection = shared;

    inspection->taken = capabilities_take(&inspection->visible_gpus, PATIENCE_S,
                                          inspection->capabilities, &inspection->error);
}

static bool check_fit(const struct capabilities *capabilities, struct error *reason)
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
        struct gpu_test *gpu_test = &exercise->gpu_tests[exercise->count];

        if (named && !*capabilities->facts.uuid)
            return refuse(error, "--gpus %s cannot be opened: %s",
                          inspection->visible_gpus.names[i], capabilities->fault.text);
        if (capabilities_is_repeat(inspection->capabilities, i))
            continue;
        gpu_test->capabilities = *capabilities;
        check_fit(capabilities, &gpu_test->skip_reason);
        exercise->count++;
    }
    return true;
}

bool exercise_choose(struct exercise *exercise, const struct visible_gpus *named,
                     struct error *error)
{
    struct subprocess subprocess;
    struct inspection *inspection = subprocess_open(&subprocess, sizeof *inspection, error);
    struct utsname system;

    if (!inspection)
        return false;
    if (uname(&system) == 0)
        text_format(exercise->system, sizeof exercise->system, "%s %s %s", system.sysname,
                    system.release, system.machine);
    inspection->visible_gpus = *named;
    error_set(&inspection->error, false, "the NVIDIA driver is not answering");

    bool chosen =
        (named->count || visible_gpus_take(PATIENCE_S, &inspection->visible_gpus, error)) &&
        subprocess_run(&subprocess, inspect, 2 * PATIENCE_S, error) &&
        (inspection->taken || fail(error, "%s", inspection->error.text)) &&
        add_gpus(exercise, inspection, named->count, error);
    subprocess_close(&subprocess);
    return chosen;
}

struct exercise_summary exercise_sum_up(const struct exercise *exercise)
{
    struct exercise_summary summary = {.switch_s = NAN, .call_s = NAN, .period_s = NAN};

    for (int i = 0; i < exercise->count; i++) {
        const struct gpu_test *gpu_test = &exercise->gpu_tests[i];
        const struct control_test *core = &gpu_test->controls[CONTROL_CORE];

        if (*gpu_test->skip_reason.text)
            continue;
        summary.chosen++;
        summary.finished += gpu_test->loaded && !*gpu_test->trouble.text;
        summary.unrestored += gpu_test->restoration != RESTORED;
        for (int control = 0; control < CONTROLS; control++)
            summary.working[control] += gpu_test->controls[control].verdict == VERDICT_WORKS;
        if (gpu_test->loaded)
            summary.period_s = fmax(summary.period_s, gpu_test->sensors.power_period_s);
        if (core->verdict != VERDICT_WORKS && core->verdict != VERDICT_INEXACT)
            continue;
        for (int direction = DOWN; direction <= UP; direction++)
            summary.switch_s =
                fmax(summary.switch_s, window_median(&core->delay_s[direction], WINDOW_SIZE));
        summary.call_s = fmax(summary.call_s, window_median(&core->call_s, WINDOW_SIZE));
    }
    return summary;
}

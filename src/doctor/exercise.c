#include "doctor/exercise.h"

#include <math.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "gpu/errand.h"
#include "wire/places.h"

#define PATIENCE_S 10

/* NVML starts only in children, since each load needs a process in which no driver has run. */
struct inspection {
    struct census census;
    struct exam exams[CENSUS_MAX];
    struct error error;
    bool taken;
};

static void inspect(void *shared)
{
    struct inspection *inspection = shared;

    inspection->taken =
        exams_take(&inspection->census, PATIENCE_S, inspection->exams, &inspection->error);
}

static bool check_fit(const struct exam *exam, struct error *excuse)
{
    if (*exam->fault.text)
        return fail(excuse, "%s", exam->fault.text);
    if (*exam->handicap.text)
        return fail(excuse, "%s", exam->handicap.text);
    if (environment("SLURM_GPU_FREQ"))
        return fail(excuse, "Slurm's --gpu-freq is setting the clocks");
    if (*exam->doubt.text)
        return fail(excuse, "it may be in use, since %s", exam->doubt.text);
    return exam->processes == 0 || fail(excuse, "another process is using it");
}

static bool enrol(struct exercise *exercise, const struct inspection *inspection, bool named,
                  struct error *error)
{
    for (int i = 0; i < inspection->census.count; i++) {
        const struct exam *exam = &inspection->exams[i];
        struct workout *workout = &exercise->workouts[exercise->count];

        if (named && !*exam->facts.uuid)
            return refuse(error, "--gpus %s cannot be opened: %s", inspection->census.names[i],
                          exam->fault.text);
        if (exam_is_repeat(inspection->exams, i))
            continue;
        workout->exam = *exam;
        check_fit(exam, &workout->excuse);
        exercise->count++;
    }
    return true;
}

bool exercise_choose(struct exercise *exercise, const struct census *named, struct error *error)
{
    struct errand errand;
    struct inspection *inspection = errand_open(&errand, sizeof *inspection, error);
    struct utsname system;

    if (!inspection)
        return false;
    if (uname(&system) == 0)
        text_format(exercise->system, sizeof exercise->system, "%s %s %s", system.sysname,
                    system.release, system.machine);
    inspection->census = *named;
    error_set(&inspection->error, false, "the NVIDIA driver is not answering");

    bool chosen = (named->count || census_take(PATIENCE_S, &inspection->census, error)) &&
                  errand_run(&errand, inspect, 2 * PATIENCE_S, error) &&
                  (inspection->taken || fail(error, "%s", inspection->error.text)) &&
                  enrol(exercise, inspection, named->count, error);
    errand_close(&errand);
    return chosen;
}

struct upshot exercise_sum_up(const struct exercise *exercise)
{
    struct upshot upshot = {.switch_s = NAN, .call_s = NAN, .period_s = NAN};

    for (int i = 0; i < exercise->count; i++) {
        const struct workout *workout = &exercise->workouts[i];
        const struct control_test *core = &workout->controls[CONTROL_CORE];

        if (*workout->excuse.text)
            continue;
        upshot.chosen++;
        upshot.finished += workout->loaded && !*workout->trouble.text;
        upshot.unrestored += workout->restoration != RESTORED;
        for (int control = 0; control < CONTROLS; control++)
            upshot.working[control] += workout->controls[control].verdict == VERDICT_WORKS;
        if (workout->loaded)
            upshot.period_s = fmax(upshot.period_s, workout->sensors.power_period_s);
        if (core->verdict != VERDICT_WORKS && core->verdict != VERDICT_INEXACT)
            continue;
        for (int way = DOWN; way <= UP; way++)
            upshot.switch_s =
                fmax(upshot.switch_s, window_median(&core->delay_s[way], WINDOW_SIZE));
        upshot.call_s = fmax(upshot.call_s, window_median(&core->call_s, WINDOW_SIZE));
    }
    return upshot;
}

/* `doctor --exercise`: tests each of a machine's GPUs in turn, and sums up the results. */
#pragma once

#include "doctor/gpu_test.h"

enum { GPU_TEST_S = 15 }; /* roughly */

struct exercise {
    bool simulated;
    char system[GPU_TEXT_SIZE]; /* the kernel's release, and the processor */
    int count;
    struct gpu_test gpu_tests[VISIBLE_GPUS_MAX];
};

/*
 * Finds the GPUs, which are those that `named` has or else the visible ones, and marks any that
 * must be left alone. `exercise` must be zeroed. No GPU is changed or loaded.
 */
bool exercise_choose(struct exercise *exercise, const struct visible_gpus *named,
                     struct error *error);

struct exercise_summary {
    int chosen;     /* GPUs that are not left alone */
    int finished;   /* of those, the ones that nothing cut short */
    int unrestored; /* or not known to be */
    int working[CONTROLS];
    double
        switch_s;  /* of the core clock: the slower direction's median on the slowest GPU, or NAN */
    double call_s; /* likewise */
    double period_s; /* of the slowest power reading, or NAN */
};

struct exercise_summary exercise_sum_up(const struct exercise *exercise);

/* `doctor --exercise`: chooses the GPUs to test, and reports without naming a user, host or path.
 */
#pragma once

#include "doctor/gpu_test.h"
#include "report/document.h"

enum { GPU_TEST_S = 15 }; /* roughly */

struct exercise {
    int count;
    struct gpu_test tests[VISIBLE_GPUS_MAX];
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
    double switch_s; /* the core clock's slowest median, over GPUs and directions; or NAN */
    double call_s;   /* likewise */
    double period_s; /* of the slowest power reading, or NAN */
};

struct exercise_summary exercise_sum_up(const struct exercise *exercise);

/* "GPU 0 (NVIDIA H100)", by nvidia-smi's number. */
struct phrase phrase_of_gpu(const struct capabilities *capabilities);

void exercise_warn(const struct exercise *exercise, struct warnings *warnings);

void describe_exercise(struct document *document, const struct exercise *exercise);
json_t *json_of_exercise(const struct exercise *exercise);

/*
 * A GPT-3-like training loop for one simulated GPU, launched kernel by kernel:
 *
 *     wattshed simulate --gpus 1 --model gddr --switch-time 1ms -- \
 *         wattshed run --kernels --memory-clock --slowdown 2% -- example-kernels [STEPS]
 *
 * It marks only its steps, as a job must whose passes are compiled into one. At the end it prints
 * what its last steps truly cost, to compare with a run without Wattshed.
 */
#include <stdio.h>
#include <stdlib.h>

#include <wattshed/wattshed.h>

#include "sim/transformer.h"
#include "simulated_gpu.h"

enum { USUAL_STEPS = 240, JUDGED_STEPS = 40, SEQUENCES = 1 };

struct totals {
    double time_s, energy_j;
};

static struct totals read_totals(void)
{
    struct totals totals = {0};

    cuStreamSynchronize(NULL);
    ws_sim_read_totals(NULL, &totals.time_s, &totals.energy_j);
    return totals;
}

static void train(ws_job *job, const struct transformer_step *model, long steps)
{
    for (long step = 0; step < steps; step++) {
        ws_step(job, NULL);
        for (int i = 0; i < model->count; i++)
            ws_sim_launch_kernel(NULL, &model->launches[i]);
    }
}

int main(int argc, char **argv)
{
    SCRATCH(arena);
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : USUAL_STEPS;
    char uuid[UUID_TEXT_SIZE];
    struct transformer_step model;
    struct error error;

    if (steps < JUDGED_STEPS || cuInit(0) || !use_gpu(0, uuid) ||
        !transformer_launch(1, SEQUENCES, &arena, &model, &error)) {
        fprintf(stderr, "usage: wattshed simulate -- example-kernels [STEPS, at least %d]\n",
                JUDGED_STEPS);
        return EXIT_FAILURE;
    }
    ws_job *job = ws_job_open(&(ws_job_config){
        .size = sizeof(ws_job_config),
        .ranks = 1,
        .gpu_uuid = uuid,
        .workload = "example kernels",
    });

    train(job, &model, steps - JUDGED_STEPS);
    struct totals before = read_totals();
    train(job, &model, JUDGED_STEPS);
    struct totals after = read_totals();
    ws_job_close(job);

    printf("the last %d steps took %.5f s and %.3f J each (simulated)\n", JUDGED_STEPS,
           (after.time_s - before.time_s) / JUDGED_STEPS,
           (after.energy_j - before.energy_j) / JUDGED_STEPS);
    return EXIT_SUCCESS;
}

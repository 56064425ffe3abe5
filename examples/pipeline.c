/*
 * A 1F1B training job for simulated GPUs, marked up with Wattshed's C API:
 *
 *     wattshed simulate -- wattshed run -- example-pipeline [STEPS [MICROBATCHES]]
 *
 * It forks a process for each GPU. A real job has the same ws_step and ws_pass calls, with kernel
 * launches and NCCL where this one has ws_sim calls.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <wattshed/wattshed.h>

#include "simulated_gpu.h"

struct stage {
    int index, stages, microbatches;
    double forward_s, backward_s;
    ws_job *job;
};

static void forward(const struct stage *stage, int microbatch)
{
    if (stage->index > 0)
        ws_sim_receive(NULL, 2 * microbatch);
    ws_pass_begin(stage->job, NULL, WS_PASS_FORWARD, stage->index, microbatch);
    ws_sim_launch(NULL, WS_SIM_FORWARD, stage->forward_s);
    ws_pass_end(stage->job, NULL);
    if (stage->index + 1 < stage->stages)
        ws_sim_send(NULL, stage->index + 1, 2 * microbatch);
}

static void backward(const struct stage *stage, int microbatch)
{
    if (stage->index + 1 < stage->stages)
        ws_sim_receive(NULL, 2 * microbatch + 1);
    ws_pass_begin(stage->job, NULL, WS_PASS_BACKWARD, stage->index, microbatch);
    ws_sim_launch(NULL, WS_SIM_BACKWARD, stage->backward_s);
    ws_pass_end(stage->job, NULL);
    if (stage->index > 0)
        ws_sim_send(NULL, stage->index - 1, 2 * microbatch + 1);
}

static void train_one_step(const struct stage *stage)
{
    ws_step(stage->job, NULL);
    for (int forwards = 0, backwards = 0; backwards < stage->microbatches;) {
        if (forwards < stage->microbatches && forwards - backwards < stage->stages - stage->index)
            forward(stage, forwards++);
        else
            backward(stage, backwards++);
    }
    ws_sim_launch(NULL, WS_SIM_OPTIMIZER, stage->forward_s);
}

/* The last stage also holds the output layer, which leaves the others time to spare. */
static void size_passes(struct stage *stage)
{
    stage->forward_s = ws_sim_profiled_s(NULL, WS_SIM_FORWARD);
    stage->backward_s = ws_sim_profiled_s(NULL, WS_SIM_BACKWARD);
    if (stage->forward_s == 0) {
        stage->forward_s = stage->index + 1 < stage->stages ? 0.0150 : 0.0168;
        stage->backward_s = 2 * stage->forward_s;
    }
}

static int train(struct stage stage, int steps)
{
    char uuid[UUID_TEXT_SIZE];

    if (!use_gpu(stage.index, uuid))
        return EXIT_FAILURE;
    size_passes(&stage);

    stage.job = ws_job_open(&(ws_job_config){
        .size = sizeof(ws_job_config),
        .rank = stage.index,
        .ranks = stage.stages,
        .gpu_uuid = uuid,
        .workload = "example pipeline",
    });
    for (int step = 0; step < steps; step++)
        train_one_step(&stage);
    cuStreamSynchronize(NULL);
    ws_job_close(stage.job);
    return EXIT_SUCCESS;
}

static int argument(int argc, char **argv, int index, int fallback)
{
    return index < argc ? (int)strtol(argv[index], NULL, 10) : fallback;
}

int main(int argc, char **argv)
{
    struct stage stage = {.microbatches = argument(argc, argv, 2, 6)};
    int steps = argument(argc, argv, 1, 80), failed = 0;

    if (steps < 1 || stage.microbatches < 1 || cuInit(0) || cuDeviceGetCount(&stage.stages)) {
        fputs("usage: wattshed simulate -- example-pipeline [STEPS [MICROBATCHES]]\n", stderr);
        return EXIT_FAILURE;
    }
    for (; stage.index < stage.stages; stage.index++) {
        pid_t pid = fork();
        if (pid < 0)
            return EXIT_FAILURE;
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return train(stage, steps);
        }
    }
    for (int status; !failed && wait(&status) > 0;)
        failed = status != 0;
    if (!failed)
        printf("trained %d steps on %d stages\n", steps, stage.stages);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

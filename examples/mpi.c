/*
 * A data-parallel MPI job for simulated GPUs, with a `wattshed run` for each rank:
 *
 *     wattshed simulate -- mpiexec -n 2 wattshed run --slowdown 5% -- example-mpi [STEPS]
 *
 * A real job has the same ws_ calls, with kernel launches where this one has ws_sim calls.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include <wattshed/wattshed.h>

#include "simulated_gpu.h"

#define FORWARD_S 0.04
#define TOKENS 4096 /* in one rank's share of a batch */

static int all_gather(void *communicator, const void *part, void *parts, size_t size)
{
    return MPI_Allgather(part, (int)size, MPI_BYTE, parts, (int)size, MPI_BYTE,
                         *(MPI_Comm *)communicator) != MPI_SUCCESS;
}

static void train_one_step(ws_job *job)
{
    ws_step(job, NULL);
    ws_pass_begin(job, NULL, WS_PASS_FORWARD, 0, 0);
    ws_sim_launch(NULL, WS_SIM_FORWARD, FORWARD_S);
    ws_pass_end(job, NULL);
    ws_pass_begin(job, NULL, WS_PASS_BACKWARD, 0, 0);
    ws_sim_launch(NULL, WS_SIM_BACKWARD, 2 * FORWARD_S);
    ws_pass_end(job, NULL);
    ws_tokens(NULL, TOKENS);
    cuStreamSynchronize(NULL);
    MPI_Barrier(MPI_COMM_WORLD); /* where gradients would be summed */
}

int main(int argc, char **argv)
{
    int steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 150, threads, rank, ranks, gpus;
    char uuid[UUID_TEXT_SIZE];
    MPI_Comm own;

    /* Wattshed gathers on a thread of its own, beside the job's collectives. */
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threads);
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    MPI_Comm_rank(own, &rank);
    MPI_Comm_size(own, &ranks);
    if (steps < 1 || cuInit(0) || cuDeviceGetCount(&gpus) || !use_gpu(rank % gpus, uuid)) {
        fputs("usage: wattshed simulate -- mpiexec example-mpi [STEPS]\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }

    ws_job *job = ws_job_open(&(ws_job_config){
        .size = sizeof(ws_job_config),
        .rank = rank,
        .ranks = ranks,
        .gpu_uuid = uuid,
        .workload = "example loop",
        .all_gather = threads == MPI_THREAD_MULTIPLE ? all_gather : NULL,
        .all_gather_context = &own,
    });
    ws_phase_begin(NULL, "training");
    for (int step = 0; step < steps; step++)
        train_one_step(job);
    ws_phase_end(NULL);
    ws_job_close(job);

    if (rank == 0)
        printf("trained %d steps on %d ranks\n", steps, ranks);
    MPI_Finalize();
    return EXIT_SUCCESS;
}

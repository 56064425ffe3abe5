/*
 * Wattshed's C API, for a training process that marks its own steps and passes.
 *
 *     ws_job *job = ws_job_open(&config);
 *     for each step:
 *         ws_step(job, stream);
 *         for each pass:
 *             ...make the stream wait for the pass's input...
 *             ws_pass_begin(job, stream, WS_FORWARD, stage, microbatch);
 *             ...launch the pass...
 *             ws_pass_end(job, stream);
 *     ws_job_close(job);
 *
 * A job without a pipeline marks every pass as stage 0, and its optimizer too. One that marks only
 * its steps gets one clock for all of each.
 *
 * Nothing here fails, prints or waits for the GPU; `wattshed run` reports any trouble. Call a
 * job's functions from one thread at a time, with the GPU's CUDA context current.
 */
#ifndef WATTSHED_H
#define WATTSHED_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ws_job ws_job;

/*
 * Joins the ranks of a job that runs under more than one `wattshed run`, as on several nodes. Like
 * MPI_Allgather, it sends the `size` bytes at `part`, stores every rank's in `parts` in the order
 * of their ranks, and returns 0. Ranks other than 0 read only the first, so the rest may be left
 * out.
 *
 * A thread of Wattshed's calls it, about ten times a second, so give it a communicator of its own.
 * It may block. All ranks make the same calls, until one of them fails. Ranks that turn out to be
 * under one `run` make only two.
 */
typedef int ws_all_gather(void *context, const void *part, void *parts, size_t size);

typedef struct ws_job_config {
    size_t size;          /* sizeof(ws_job_config) */
    int rank;             /* of this process, from 0 */
    int ranks;            /* all the job's processes, each with a GPU of its own */
    const char *gpu_uuid; /* with or without "GPU-"; NULL if this process has no GPU */
    const char *workload; /* any text that changes with the model and its shapes, or NULL */

    ws_all_gather *all_gather; /* on every rank, or NULL on all if they are under one `run` */
    void *context;             /* for all_gather */
} ws_job_config;

typedef enum ws_pass {
    WS_FORWARD,
    WS_BACKWARD,
    WS_BACKWARD_INPUT, /* the two halves of a backward pass that is split */
    WS_BACKWARD_WEIGHT,
    WS_OPTIMIZER /* once a step, as microbatch 0 */
} ws_pass;

/*
 * Outside `wattshed run` it returns NULL, or with `all_gather` a job that only tells the other
 * ranks so. Every other function takes NULL and then does nothing.
 */
ws_job *ws_job_open(const ws_job_config *config);

/*
 * `stream` is a cudaStream_t or CUstream. Every rank marks the start of every training step. Mark
 * nothing of an evaluation, and it runs on the GPU as it was found.
 */
void ws_step(ws_job *job, void *stream);
void ws_pass_begin(ws_job *job, void *stream, ws_pass pass, int stage, int microbatch);
void ws_pass_end(ws_job *job, void *stream);

/*
 * Gives the GPU back. Takes two seconds at most, whatever the driver and the other ranks do. No
 * call of `all_gather` starts afterwards, but one that a missing rank holds up may still be under
 * way.
 */
void ws_job_close(ws_job *job);

#ifdef __cplusplus
}
#endif

#endif

/*
 * Wattshed's C API, for a training process that marks its own steps and passes.
 *
 *     ws_job *job = ws_job_open(&config);
 *     for each step:
 *         ws_step(job, stream);
 *         for each pass:
 *             ...make the stream wait for the pass's input...
 *             ws_pass_begin(job, stream, WS_PASS_FORWARD, stage, microbatch);
 *             ...launch the pass...
 *             ws_pass_end(job, stream);
 *     ws_job_close(job);
 *
 * A job without a pipeline marks every pass as stage 0, and its optimizer too. One that marks only
 * its steps gets one clock for all of each.
 *
 * Nothing here fails, prints or waits for the GPU; `wattshed run` reports any trouble. Call a
 * job's functions from one thread at a time, with the GPU's CUDA context current.
 *
 * Zero each struct, set its `size` to its sizeof, and fill in what you need. Later releases only
 * add functions, constants, and fields at a struct's end for which 0 changes nothing. The library
 * takes the fields that a program lacks as 0, and passes over those that it does not know.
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
 * A thread of Wattshed's calls it, ten to twenty times a second, so give it a communicator of its
 * own. It may block. All ranks make the same calls, until one of them fails. Ranks that turn out to
 * be under one `run` make only two.
 */
typedef int ws_all_gather(void *context, const void *part, void *parts, size_t size);

typedef struct ws_job_config {
    size_t size;          /* sizeof(ws_job_config) */
    int rank;             /* of this process, from 0 */
    int ranks;            /* all the job's processes, each with a GPU of its own */
    const char *gpu_uuid; /* with or without "GPU-"; NULL if this process has no GPU */
    const char *workload; /* any text that changes with the model and its shapes, or NULL */

    ws_all_gather *all_gather; /* on every rank, or NULL on all if they are under one `run` */
    void *all_gather_context;
} ws_job_config;

typedef enum ws_pass {
    WS_PASS_FORWARD,
    WS_PASS_BACKWARD,
    WS_PASS_BACKWARD_INPUT, /* the two halves of a backward pass that is split */
    WS_PASS_BACKWARD_WEIGHT,
    WS_PASS_OPTIMIZER /* once a step, as microbatch 0 */
} ws_pass;

/*
 * Outside `wattshed run` and `measure` it returns NULL, or with `all_gather` a job that only tells
 * the other ranks so. Every other function takes NULL and then does nothing.
 */
ws_job *ws_job_open(const ws_job_config *config);

/*
 * `stream` is a cudaStream_t or CUstream. Every rank marks the start of every training step. Mark
 * nothing of an evaluation, and it runs on the GPU as it was found. Under `run --pausable`,
 * ws_step waits while the job's site has it paused. Under a budget without privilege, it and
 * ws_pass_begin wait for as long as the budget needs.
 */
void ws_step(ws_job *job, void *stream);
void ws_pass_begin(ws_job *job, void *stream, ws_pass kind, int stage, int microbatch);
void ws_pass_end(ws_job *job, void *stream);

/*
 * Offers a budget one more place to pause, within long work that has no passes, such as an
 * evaluation or generation. Ranks pause there only if all make the same calls. A call during a
 * graph capture also stops any filler load, until the next call or mark outside one.
 */
void ws_pause_point(ws_job *job, void *stream);

/*
 * Gives the size of one of this step's microbatches, in a job without a pipeline. Call it after
 * ws_step, as soon as the host knows the size, which may be long before the microbatch's passes.
 * `tokens` includes padding, and may be any measure that the work grows with. `sequences` is how
 * many rows they fill, or 0. A later call replaces the size, and one with 0 tokens withdraws it.
 * Any thread may make these calls while passes are being marked, but only one at a time.
 */
void ws_microbatch_size(ws_job *job, int microbatch, double tokens, double sequences);

/*
 * Gives the GPU back. Takes two seconds at most, whatever the driver and the other ranks do. No
 * call of `all_gather` starts afterwards, but one that a missing rank holds up may still be under
 * way. Under `run --filler` it first waits, for a minute at most, until power has fallen.
 */
void ws_job_close(ws_job *job);

/*
 * The next functions are for `wattshed run`, `measure` and `control sweep`, and do nothing
 * anywhere else. They need no job, and any thread may call them. A phase or a count takes effect
 * when `stream` gets there, or at once in a thread that has no CUDA context.
 */

/* Phases nest within a thread, and an inner one is reported as "outer/inner". */
void ws_phase_begin(void *stream, const char *name);
void ws_phase_end(void *stream);

/*
 * Counts real tokens, without padding, whose work has just been launched. Count each once, in one
 * of the processes.
 */
void ws_tokens(void *stream, double count);

/* Leave at 0 what is unknown. */
typedef struct ws_counts {
    size_t size; /* sizeof(ws_counts) */
    double tokens;
    double padded_tokens; /* the same with their padding */
    double samples;
} ws_counts;

/* Like ws_tokens, for a batch of which more is known. */
void ws_count(void *stream, const ws_counts *counts);

/*
 * Call these around the training thread's wait for its next batch. The time for which the stream
 * then has nothing else to do is reported as waiting for input.
 */
void ws_input_begin(void *stream);
void ws_input_end(void *stream);

/* Describes the run, as `measure --label` does. A key's latest value stands. */
void ws_label(const char *key, const char *value);

/* Of this node's GPUs over the last 10 to 20 seconds of counts; NAN while that is unknown. */
double ws_joules_per_token(void);

/* How the job stands. An unknown figure is NAN. All but the saving are of this node's GPUs. */
typedef struct ws_metrics {
    size_t size;             /* sizeof(ws_metrics) */
    double power_w;          /* the mean over the last five seconds */
    double energy_j;         /* since the `wattshed` command started */
    double carbon_g;         /* of that energy, with --carbon */
    double joules_per_token; /* as from ws_joules_per_token */
    double saving;           /* under `run`, the share of a step's energy, for the whole job */
    double saving_margin;    /* half the width of its 95% interval */
    int other_nodes;         /* not 0 if the job has GPUs on other nodes too */
    int simulated;           /* not 0 if the GPUs are simulated */
} ws_metrics;

/*
 * Fills in the latest figures, which arrive twice a second, and waits for nothing. They start to
 * arrive after a process's first call of any function from ws_phase_begin to this one, so that
 * call finds none. They are unknown again if `wattshed` ends, or is silent for five seconds.
 */
void ws_metrics_read(ws_metrics *metrics);

/* A batch to be generated. Fill in the job's own figures, and leave at 0 what may not change. */
typedef struct ws_batch {
    size_t size;           /* sizeof(ws_batch) */
    int concurrency;       /* the most sequences in flight at once */
    int granule;           /* which must be a multiple of this; 0 is as 1 */
    int group_size;        /* only a sweep changes this and the next, since they change */
    int completion_length; /* what is learned */
    int last_concurrency;  /* of the batch before, if that was not what it was given */
    int served;            /* not 0 if another program generates it, on GPUs of its own */
} ws_batch;

/*
 * Every rank calls it before each batch, and it replaces the figures with those to use. Ranks on
 * different nodes may be given different ones. It waits up to two seconds for them, and in a sweep
 * may also pause. Mark generation as the phase "rollout", and count its tokens.
 */
void ws_batch_begin(ws_batch *batch);

/*
 * Steering, for a trainer that reads its own power and has a lever of its own. This is arithmetic
 * alone, and works anywhere. Use a handle from one thread at a time. A NULL one has no setting
 * (NAN), and refuses every turn.
 */
typedef struct ws_steering ws_steering;

typedef struct ws_steering_config {
    size_t size; /* sizeof(ws_steering_config) */
    const double *settings;
    int setting_count; /* up to 64 */
    double budget_w;
    double violations;  /* the share of readings that may exceed it, such as 0.01 */
    double window_s;    /* over which power is judged; 0 takes each reading alone */
    const char *policy; /* a file from `wattshed control train`, or NULL */
} ws_steering_config;

/* What the job did at the setting that it was given. */
typedef struct ws_turn {
    size_t size; /* sizeof(ws_turn) */
    double seconds, tokens;
    const double *power_w; /* evenly spaced readings of the job's total */
    int reading_count;
    double budget_w; /* from the next turn on; 0 keeps it */
} ws_turn;

typedef enum ws_steering_state {
    WS_STEERING_REFUSED = -1, /* the turn made no sense, and has changed nothing */
    WS_STEERING_OK,
    WS_STEERING_NOTHING_FITS,
    WS_STEERING_LEVER_DEAD /* the budget is broken, and the settings all draw the same */
} ws_steering_state;

/* On failure it returns NULL, and says why in `error` unless that is NULL. */
ws_steering *ws_steering_open(const ws_steering_config *config, char *error, size_t error_size);

/* For the next turn. */
double ws_steering_setting(const ws_steering *steering);
ws_steering_state ws_steering_report(ws_steering *steering, const ws_turn *turn);

/* The latest state in words, or "" for WS_STEERING_OK. It lasts until the next report. */
const char *ws_steering_notice(const ws_steering *steering);
void ws_steering_close(ws_steering *steering);

#ifdef __cplusplus
}
#endif

#endif

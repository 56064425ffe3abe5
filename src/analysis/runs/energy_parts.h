/* Where a job's energy went: to training, or to one of the things that are not training. */
#pragma once

#include "analysis/runs/job_figures.h"

enum part_kind {
    PART_TRAINING, /* all work that is in no other part */
    PART_PADDING,
    PART_STARTUP,
    PART_EVALUATION,
    PART_CHECKPOINT,
    PART_INPUT,
    PART_RANKS,
    PART_PIPELINE,
    PART_PAUSE,
    PART_HOST, /* short gaps within steps, in which the host had launched nothing */
    PART_IDLE, /* whose cause is unknown */
    PART_EXIT, /* idle after the last step */
    PART_KINDS
};

struct energy_part {
    double energy_j;
    double gpu_s; /* summed over the GPUs */
};

/* The parts add up to the whole, which is that of the job's own GPUs. */
struct energy_parts {
    int gpus; /* 0 if the run is too short or incomplete to be divided */
    struct energy_part whole, of[PART_KINDS];
    int evaluations, checkpoints;
    double idle_w;    /* of one GPU, at which its waits are counted */
    bool in_rollouts; /* most of PART_HOST is in the phase ROLLOUT_PHASE */
};

bool energy_parts_find(const struct job_figures *job, const struct recording *recording,
                       struct energy_parts *parts, struct error *error);

static inline double part_share(const struct energy_parts *parts, enum part_kind kind)
{
    return parts->of[kind].energy_j / parts->whole.energy_j;
}

static inline double part_time_share(const struct energy_parts *parts, enum part_kind kind)
{
    return parts->of[kind].gpu_s / parts->whole.gpu_s;
}

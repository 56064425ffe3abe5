/*
 * A simulated GRPO job on A100s, in virtual time. A step generates a group of completions for each
 * prompt, scores them on the host, and updates the model.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/random.h"

enum { GRPO_SEQUENCES_MAX = 128, GRPO_TOP_MHZ = 1410, GRPO_LOW_MHZ = 210 };

#define GRPO_READING_S 0.5
#define GRPO_LEAST_LIMIT_W 100.0
#define GRPO_MOST_LIMIT_W 400.0

struct grpo_settings {
    int concurrency; /* the most completions that are generated at once */
    int group_size;
    int completion_length; /* at which a completion is cut off */
    double pause;          /* after the step, as a share of its time */
};

struct grpo_job {
    const char *name;
    int gpus, prompts;
    struct grpo_settings own;
    int microbatch_most; /* the sequences whose activations fit in memory */
    double budget_w;     /* of the published experiment */

    /* At the top clock, and for the whole model. */
    double weights_s;  /* to read the weights once */
    double sequence_s; /* of core time, for each sequence in a decoding pass */
    double token_s;    /* likewise, for each token in a training pass */
    double launch_s;   /* of the host, for each training pass */
    double score_s;    /* of the host, for each completion */
    double drift;      /* the deviation of working power, over seconds */
};

extern const struct grpo_job grpo_one_gpu, grpo_sharded;

/* Passes that are all alike. */
struct grpo_segment {
    double passes;
    double memory_s, core_s, host_s; /* of one */
};

struct grpo_run {
    const struct grpo_job *job;
    uint64_t seed;
    struct random noise;
    int core_mhz;   /* 0 is unlocked; this and the limit may be changed at any time */
    double limit_w; /* for each GPU */
    bool capped;    /* the limit has lowered the clock since this was last cleared */

    long steps;
    double now_s, energy_j;
    double step_tokens, began_s, pause;
    struct grpo_segment segments[GRPO_SEQUENCES_MAX + 3];
    int segment_count, at;

    double drift, reading_s, reading_j; /* of the reading under way */
};

void grpo_start(struct grpo_run *run, const struct grpo_job *job, uint64_t seed);

/* Prompts times group size must not exceed GRPO_SEQUENCES_MAX. */
void grpo_begin_step(struct grpo_run *run, struct grpo_settings settings);

/* Runs up to the next reading of all GPUs' total. Returns false if the step ends before that. */
bool grpo_read(struct grpo_run *run, double *power_w);

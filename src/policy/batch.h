/* A batch that a trainer is about to generate, and the settings that it can be given. */
#pragma once

#include "policy/budget/turn.h"

enum { BATCH_FIGURE_MAX = 1 << 29 };

/* A lever that the trainer does not offer is 0. */
struct batch_shape {
    int concurrency; /* the most sequences in flight at once */
    int granule;     /* which is a multiple of this */
    int group_size;
    int completion_length;
};

struct batch_call {
    long number; /* from 1, and the same in each of the job's processes */
    struct batch_shape own;
    int last_concurrency; /* that the batch before really had, or 0 if as it was told */
    bool served;          /* by another program, on GPUs of its own */
};

struct batch_answer {
    long number;
    struct batch_shape shape;
    double pause_s; /* before the batch */
};

/* The concurrencies that cut the batch into 1, 2, 3, 4, 6 and 8 waves, as far as they differ. */
struct menu batch_wave_sizes(struct batch_shape shape);

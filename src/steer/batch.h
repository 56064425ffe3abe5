/* A batch that a trainer is about to generate, and the settings that it can be given. */
#pragma once

#include "steer/turn.h"

/* A lever that the trainer does not offer is 0. */
struct batch_shape {
    int concurrency; /* the most sequences in flight at once */
    int granule;     /* which is a multiple of this */
    int group_size;
    int completion_length;
};

/* The concurrencies that cut the batch into 1, 2, 3, 4, 6 and 8 waves, as far as they differ. */
struct menu batch_wave_sizes(struct batch_shape shape);

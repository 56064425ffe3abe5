/*
 * Assigns to GPUs the rows of a log that has no GPU index. They come in bursts of one for each GPU:
 * if nine in ten of the first rows lie in bursts of one length, that is the count, and otherwise 1.
 *
 * A clock that shows only seconds makes bursts of one GPU's readings too, and a slow query leaves
 * no pause between bursts. Then the readings must agree with the count, by being more like those a
 * round before than like their neighbours.
 */
#pragma once

#include "analysis/recording.h"

enum { SPLITTER_ROWS = 1 << 16 };

struct gpu_splitter {
    struct power_reading *held; /* room for SPLITTER_ROWS */
    int given_gpus;             /* or 0 */
    bool coarse;                /* the times have few decimals; the rest starts zeroed */
    int held_count;
    int gpus;        /* 0 until they are counted */
    int likely_gpus; /* if the count is in doubt, and otherwise 0 */
    int turn;
    double within_s; /* rows nearer than this are in one burst */
    double last_s;
};

/* A row whose power is NAN still takes its turn. */
bool gpu_splitter_add(struct gpu_splitter *splitter, struct recording *recording,
                      struct power_reading reading, struct error *error);

bool gpu_splitter_finish(struct gpu_splitter *splitter, struct recording *recording,
                         struct error *error);

/* The length of the clear bursts in which one GPU's readings come, as if of several; or 1. */
int track_count_bursts(const struct track *track);

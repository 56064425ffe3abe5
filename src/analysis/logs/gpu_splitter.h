/*
 * Deals out the rows of a log that has no GPU index. They come in bursts of one for each GPU: if
 * nine in ten of the first rows lie in bursts of one length, that is the count, and otherwise 1.
 */
#pragma once

#include "analysis/recording.h"

enum { DEALER_ROWS = 1 << 16 };

struct dealer {
    struct power_reading *held; /* room for DEALER_ROWS; the rest starts zeroed */
    int held_count;
    int gpus; /* 0 until they are counted */
    int turn;
    double within_s; /* rows nearer than this are in one burst */
    double last_s;
};

/* A row whose power is NAN still takes its turn. */
bool dealer_add(struct dealer *dealer, struct recording *recording, struct power_reading reading,
                struct error *error);

bool dealer_finish(struct dealer *dealer, struct recording *recording, struct error *error);

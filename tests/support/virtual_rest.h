/*
 * A rank is polled every half a millisecond, and nearly every poll finds nothing to do. Jobs in
 * virtual time leave those out, which changes no bit of their results.
 */
#pragma once

#include "rank/rank.h"

/* Until when a rank does nothing, unless its stream or its meter moves or a message arrives. */
double rank_rests_until_s(const struct rank *rank);

/*
 * Stops all of a job's hosts before the same step, so that none is left waiting in a collective. If
 * one is past that step, or does not come to it, the others are let go and a later step is named.
 */
#pragma once

#include "session/rank_table.h"

/* A zeroed pause barrier has not been called. */
struct pause_barrier {
    long step;       /* 0 for none */
    bool taken;      /* all hosts wait */
    int misses;      /* steps that were named in vain */
    double gather_s; /* when the first host was seen waiting; 0 until one is */
};

/* Whether the site asks for a pause, and every rank is there to take it. */
bool pause_barrier_is_due(const struct rank_table *rank_table);

/* `step_s` is a usual step or NAN, and `round_trip_s` a message's way to the leader and back. */
void pause_barrier_call(struct pause_barrier *pause_barrier, const struct rank_table *rank_table,
                        double step_s, double round_trip_s, double now_s);

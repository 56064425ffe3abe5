/*
 * Stops all of a job's hosts before the same step, so that none is left waiting in a collective. If
 * one is past that step, or does not come to it, the others are let go and a later step is named.
 */
#pragma once

#include "leader/team.h"

/* A zeroed recess has not been called. */
struct recess {
    long step;       /* 0 for none */
    bool taken;      /* all hosts wait */
    int misses;      /* steps that were named in vain */
    double gather_s; /* when the first host was seen waiting; 0 until one is */
};

/* Whether the site asks for a pause, and every rank is there to take it. */
bool recess_is_due(const struct team *team);

/* `step_s` is a usual step or NAN, and `round_trip_s` a message's way to the leader and back. */
void recess_call(struct recess *recess, const struct team *team, double step_s, double round_trip_s,
                 double now_s);

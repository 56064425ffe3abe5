/*
 * Where a training thread waits out a pause, which its site or its budget may ask for. The thread
 * keeps the time itself, and every reason to wait runs out, so nobody can leave it waiting.
 */
#pragma once

#include <pthread.h>

#include "policy/budget/pauser.h"
#include "rank/meter.h"

/* A zeroed gate is open. */
struct gate {
    /* For a site, the polling thread shuts it before one step, and only for a while. */
    _Atomic long shut_before; /* a step, or 0 */
    _Atomic double opens_s;

    /* Only the training thread writes these. */
    _Atomic long next_step;
    atomic_bool waiting; /* with a mark in its stream that says so */

    pthread_mutex_t
        mutex; /* for the pauser, but not its table; never held in a call to the driver */
    struct pauser pauser;
};

/* Lets a budget shut the gate. */
void gate_join(struct gate *gate, struct pause_table *table, int ranks, double now_s);

static inline bool gate_has_budget(const struct gate *gate)
{
    return gate->pauser.table;
}

/* A `step` of 0 opens it. */
void gate_shut(struct gate *gate, long step, double until_s);

/* For the training thread: how long to wait before asking again, or 0 once it may go on. */
double gate_wait_s(struct gate *gate, struct pause_place place, double now_s);

/* It goes on. The other argument and the result are those of `pauser_pass`. */
bool gate_pass(struct gate *gate, struct pause_place place, bool marked);

/* For the polling thread, like `pauser_reach`. */
void gate_follow(struct gate *gate, enum activity activity, bool begins_segment, double at_s);

/* A budget shuts the gate only while this is called with `in_force`. */
void gate_poll(struct gate *gate, struct meter *meter, bool in_force, double now_s);

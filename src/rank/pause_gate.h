/*
 * Where a training thread waits out a pause. The polling thread shuts the gate before one step, and
 * only for a while: the training thread keeps the time itself, so nobody can leave it waiting.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* A zeroed gate is open. */
struct gate {
    _Atomic long shut_before; /* a step, or 0 */
    _Atomic double opens_s;

    /* Only the training thread writes these. */
    _Atomic long next_step;
    atomic_bool waiting;
    double since_s, waited_s;
};

/* A `step` of 0 opens it. */
void gate_shut(struct gate *gate, long step, double until_s);

/* Whether the next step has to wait. Ask until it does not. */
bool gate_holds(struct gate *gate, double now_s);

/* Counts a step as launched, and returns how long it had waited. */
double gate_pass(struct gate *gate);

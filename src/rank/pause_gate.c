#include "rank/pause_gate.h"

void gate_shut(struct gate *gate, long step, double until_s)
{
    gate->opens_s = until_s;
    gate->shut_before = step;
}

/* A host that is past the step goes on, and the leader names another. */
bool gate_holds(struct gate *gate, double now_s)
{
    bool holds = gate->next_step && gate->next_step == gate->shut_before && now_s < gate->opens_s;

    if (gate->waiting) {
        gate->waited_s = now_s - gate->since_s;
    } else if (holds) {
        gate->since_s = now_s;
        gate->waiting = true;
    }
    return holds;
}

double gate_pass(struct gate *gate)
{
    double waited_s = gate->waited_s;

    gate->waited_s = 0;
    gate->waiting = false;
    gate->next_step++;
    return waited_s;
}

#include "rank/gate.h"

#define SITE_POLL_S 0.01
#define BUDGET_POLL_S 0.0005

#define UNKNOWN_LIMIT_W 1000

void gate_join(struct gate *gate, struct pause_table *table, int ranks, double now_s)
{
    pthread_mutex_init(&gate->mutex, NULL);
    pauser_open(&gate->pauser, table, ranks, now_s);
}

void gate_shut(struct gate *gate, long step, double until_s)
{
    gate->opens_s = until_s;
    gate->shut_before = step;
}

/* A host that is past the site's step goes on, and the main session names another. */
double gate_wait_s(struct gate *gate, struct pause_place place, double now_s)
{
    if (place.activity == BETWEEN_PASSES && gate->next_step &&
        gate->next_step == gate->shut_before && now_s < gate->opens_s)
        return SITE_POLL_S;
    if (!gate_has_budget(gate))
        return 0;
    pthread_mutex_lock(&gate->mutex);
    bool holds = pauser_holds(&gate->pauser, place, now_s);
    pthread_mutex_unlock(&gate->mutex);
    return holds ? BUDGET_POLL_S : 0;
}

bool gate_pass(struct gate *gate, struct pause_place place, bool marked)
{
    if (gate->waiting)
        gate->waiting = false;
    if (place.activity == BETWEEN_PASSES)
        gate->next_step++;
    if (!gate_has_budget(gate))
        return false;
    pthread_mutex_lock(&gate->mutex);
    bool begins_segment = pauser_pass(&gate->pauser, place, marked);
    pthread_mutex_unlock(&gate->mutex);
    return begins_segment;
}

void gate_follow(struct gate *gate, enum activity activity, bool begins_segment, double at_s)
{
    if (!gate_has_budget(gate))
        return;
    pthread_mutex_lock(&gate->mutex);
    pauser_reach(&gate->pauser, activity, begins_segment, at_s);
    pthread_mutex_unlock(&gate->mutex);
}

/* A meter that fails later leaves the powers that it has shown, and pauses go on by those. */
void gate_poll(struct gate *gate, struct meter *meter, bool in_force, double now_s)
{
    if (!gate_has_budget(gate))
        return;

    struct counter_step step = meter_latest_step(meter);
    pthread_mutex_lock(&gate->mutex);
    if (in_force && (meter->state == METER_RUNNING || step.at_s > 0))
        pauser_post(&gate->pauser, meter->facts.uuid,
                    meter->facts.limit_w > 0 ? meter->facts.limit_w : UNKNOWN_LIMIT_W, step, now_s);
    else
        pauser_close(&gate->pauser);
    pthread_mutex_unlock(&gate->mutex);
}

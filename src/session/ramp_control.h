/* Connects a ramp to a recorded job: its sensors, its leases, its log and its ranks' fillers. */
#pragma once

#include "policy/ramp/ramp_policy.h"
#include "session/lease_group.h"
#include "session/recorder.h"

/* Zero it, and set the policy's terms and the log. */
struct ramp_control {
    struct ramp_policy policy;
    FILE *log;
    double logged_s;
};

/* `socket` is the one at which the ranks will find the session. */
bool ramp_control_offer_filler(struct ramp_control *control, const char *socket,
                               struct error *error);

/* Call every RAMP_PERIOD_S. What is left to do is added to the job's decision. */
void ramp_control_tick(struct ramp_control *control, const struct recorder *recorder,
                       struct lease_group *leases, struct live_job *job, double node_share,
                       double now_s);

/* A job under a budget or a sweep, in virtual time: the real recorder, policy and leases. */
#pragma once

#include "daemon/lease.h"
#include "session/lever_control.h"
#include "support/port.h"
#include "support/virtual_measure.h"

enum { STAGE_GPUS_MAX = 4, ALL_GPUS = -1 };

struct stage {
    struct sim_world *world;
    struct take *take;
    struct lever_control control;

    struct daemon_context daemon_context;
    struct lease leases[STAGE_GPUS_MAX];
    struct port daemon_ends[STAGE_GPUS_MAX], client_ends[STAGE_GPUS_MAX];
    struct port job_end, recorder_end;
    struct link job;
    long batches;
    struct power_cap power_cap; /* of each GPU, once the stage has joined a site */
};

/* There is one stage at a time. */
struct stage *stage_start(struct sim_world *world, bool privileged,
                          struct lever_control_options options);

/* Puts the GPUs in a site that grants each so much. That does not bound the leases' own limits. */
void stage_grant(struct stage *stage, int limit_w);

/* Ends the leases, and checks that the GPUs are unlocked and have their `limit_w`. */
void stage_finish(struct stage *stage, double limit_w);

/* Each of these lets the time pass that it takes. */
void stage_idle(struct stage *stage, double seconds);
void stage_work(struct stage *stage, int gpu, double seconds, double load);

void stage_restart_job(struct stage *stage);
void stage_note(struct stage *stage, const char *phase, double tokens);
struct batch_answer stage_begin_batch(struct stage *stage, struct batch_shape own, bool served);

/* The simulator's own count, for all the GPUs. */
double stage_energy_j(struct stage *stage);

int stage_count_warnings(const struct stage *stage, const char *part);

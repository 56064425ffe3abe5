/* A job under a budget or a sweep, in virtual time: the real session and leases. */
#pragma once

#include "daemon/lease.h"
#include "support/port.h"
#include "support/virtual_session.h"

enum { BUDGET_JOB_GPUS_MAX = 4, ALL_GPUS = -1 };

struct budget_job {
    struct sim_world *world;
    struct virtual_session *virtual;
    struct lever_options options;
    struct lever_control *control; /* the session's */

    struct daemon_context daemon_context;
    struct lease leases[BUDGET_JOB_GPUS_MAX];
    struct port daemon_ends[BUDGET_JOB_GPUS_MAX], client_ends[BUDGET_JOB_GPUS_MAX];
    struct port job_end, session_end;
    struct link link;
    long batches;
    struct power_cap power_cap; /* of each GPU, once the job has joined a site */
};

/* There is one job at a time. */
struct budget_job *budget_job_start(struct sim_world *world, bool privileged,
                                    struct lever_options options);

/* Puts the GPUs in a site that grants each so much. That does not bound the leases' own limits. */
void budget_job_grant(struct budget_job *job, int limit_w);

/* Ends the leases, and checks that the GPUs are unlocked and have their `limit_w`. */
void budget_job_finish(struct budget_job *job, double limit_w);

/* Each of these lets the time pass that it takes. */
void budget_job_idle(struct budget_job *job, double seconds);
void budget_job_work(struct budget_job *job, int gpu, double seconds, double load);

void budget_job_restart(struct budget_job *job);
void budget_job_note(struct budget_job *job, const char *phase, double tokens);
struct batch_answer budget_job_begin_batch(struct budget_job *job, struct batch_shape own,
                                           bool served);

/* The simulator's own count, for all the GPUs. */
double budget_job_energy_j(struct budget_job *job);

int budget_job_count_warnings(const struct budget_job *job, const char *part);

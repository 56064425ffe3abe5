/* A job under a budget or a sweep, in virtual time: the real session and leases. */
#pragma once

#include "daemon/lease.h"
#include "support/port.h"
#include "support/swing_audit.h"
#include "support/virtual_session.h"

enum { BUDGET_JOB_GPUS_MAX = 8, ALL_GPUS = -1, AUDIT_POINTS = 512 };

/* Judges the simulator's true power ten times a second. Start with `{.terms = ...}`. */
struct budget_audit {
    struct terms terms;
    double earlier_w, changed_s; /* the budget before its latest change */
    double judged, over;
    double worst_debt; /* the most by which `over` has been beyond what was allowed by then */
    long points;
    struct energy_point ring[AUDIT_POINTS];
};

/* Call at least every few milliseconds. */
void budget_audit_follow(struct budget_audit *audit, struct sim_world *world);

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
    bool session_hangs; /* so that only the thread that serves its leases runs */
    struct budget_audit audit;
    struct swing_audit swings;  /* under a ramp */
    struct power_cap power_cap; /* of each GPU, once the job has joined a site */
    bool grant_binds;           /* the GPUs' limits, as a daemon in a site has it */
};

/* There is one job at a time. */
struct budget_job *budget_job_start(struct sim_world *world, bool privileged,
                                    struct lever_options options);

/* Asks for new leases, once the first have ended. */
void budget_job_lease(struct budget_job *job);

void budget_job_set_budget(struct budget_job *job, double budget_w);

/* Puts the GPUs in a site that grants each so much. That bounds their limits only if `grant_binds`.
 */
void budget_job_grant(struct budget_job *job, int limit_w);

/* Ends the leases, and checks that the GPUs are unlocked and have their `limit_w`. */
void budget_job_finish(struct budget_job *job, double limit_w);

void budget_job_launch(struct budget_job *job, int gpu, double seconds, double load);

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

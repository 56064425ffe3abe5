/*
 * One job under `run`, `measure` or `control sweep`. A session always records the job in a run
 * folder. It may also save energy, and hold a budget and a ramp or sweep the levers; `measure` asks
 * for none of those.
 *
 * It is given links and the time, and starts no thread or process, so the same code runs live
 * (launch.c) and in the tests' virtual time. Whoever drives it polls the recorder's sensors, calls
 * `session_receive` for each link that has messages, and calls `session_poll` when that is due.
 */
#pragma once

#include "session/energy_control.h"
#include "session/lever_control.h"
#include "session/observer.h"
#include "session/progress.h"

struct session_options {
    char **command;
    char name[RUN_NAME_SIZE]; /* which tells the job from its user's others in a site */
    double interval_s;        /* between rows of power.csv */
    struct label labels[LABELS_MAX];
    int label_count;
    struct power_stats_options stats; /* for the summary */

    const struct energy_options *energy; /* NULL to save no energy */
    const struct lever_options *levers;  /* NULL for no budget, ramp or sweep */
    bool dry_run;                        /* GPU settings are written down, and not made */

    void (*say)(const char *text);
};

/* A job on several nodes has a session on each. The one that has rank 0 is its main session. */
struct job_role {
    bool first;     /* no launcher says that this is a task other than the first */
    bool has_ranks; /* any has said hello */
    bool main;
    bool moved; /* a rank has found the main session on another node */
};

/* Zero it, and then set `options`, `folder` and `role.first`. */
struct session {
    struct session_options options;
    struct run_folder folder;
    struct job_role role;

    struct recorder recorder;
    struct rank_table rank_table;
    struct lease_group leases;
    struct observer observer;
    struct energy_control energy;
    struct lever_control levers;
    struct job_progress progress;

    struct error rank_trouble; /* the first, when there is no energy control to stop */
    int energy_warnings;       /* that have been recorded */
    double tick_s, ramp_tick_s, check_s, result_s, notice_s;
    json_t *result; /* the latest that was stored, or NULL */
};

static inline bool session_controls(const struct session_options *options)
{
    return options->energy || options->levers;
}

/* Whether it may change the job's batches. */
static inline bool session_steers(const struct session_options *options)
{
    return options->levers && (options->levers->sweep || options->levers->budget.steers);
}

/* Whether the session holds the GPUs' leases. Otherwise each rank holds its own, or nobody does. */
static inline bool session_holds_leases(const struct session_options *options)
{
    return options->levers || options->dry_run;
}

/* Whether it is plain `run`. The job's sessions then share a folder, which the main one keeps. */
static inline bool session_only_saves(const struct session_options *options)
{
    return options->energy && !options->levers;
}

/* The main session reports on the job. While none is known to be that one, the first does. */
static inline bool session_reports_on_job(const struct session *session)
{
    return session->role.main || (!session->role.moved && session->role.first);
}

/*
 * `epoch_s` is to be added to a time, for one that counts from 1970. Without a folder it warns and
 * goes on, unless recording is all that it was to do.
 */
bool session_open(struct session *session, const struct visible_gpus *gpus, double epoch_s,
                  double now_s, struct error *error);

/* Call as the job starts. */
void session_start(struct session *session, double now_s);

/*
 * Takes what a process has sent, which is `remote` if it is on another node. Returns false once the
 * link has ended and can be closed.
 */
bool session_receive(struct session *session, struct link *link, bool remote, double now_s);

/* Decides, gives orders and keeps the records. Returns when it is next due. */
double session_poll(struct session *session, double now_s);

/*
 * Call when the job has ended and the sensors have finished. Returns whether this session is to
 * report on the job, from its folder.
 */
bool session_finish(struct session *session, double now_s);

void session_free(struct session *session);

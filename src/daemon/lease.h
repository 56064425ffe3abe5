/*
 * One client's right to change one GPU. Outside a site, nothing else changes a GPU except to undo
 * that.
 */
#pragma once

#include "daemon/context.h"

struct cap;

struct leased_clock {
    int low_mhz, top_mhz; /* that may be asked for */
    struct clock_lock resting;
    int set_mhz;  /* the latest that the driver accepted, or 0 */
    bool changed; /* it may be locked now */
};

/* Start with `{.daemon_context = ...}`. */
struct lease {
    const struct daemon_context *daemon_context;
    long journal_failures; /* over all leases of this GPU */
    struct device device;  /* which may have been opened already */
    struct cap *cap;       /* that sets the power limit instead, or NULL */

    bool held;
    const struct ranges *ranges;
    struct journal_entry entry;
    struct leased_clock clocks[CLOCK_KINDS];

    unsigned found_limit_mw;         /* the operator's */
    int least_limit_w, most_limit_w; /* that may be asked for; both 0 if none can be */
    unsigned set_limit_mw;           /* that we have put in its place, or 0 */
    bool limit_unsure;               /* a call has failed that may have changed it */

    char run[RUN_NAME_SIZE]; /* empty until the job has made claims */
    struct job_claims claims;
};

/* Carries out a lease, clock, memory, limit or claims request, and returns the reply. */
json_t *lease_answer(struct lease *lease, const json_t *request);

/*
 * Keeps the journal's entry correct and on the disk. If that fails, end the lease while it can be
 * undone.
 */
bool lease_check(struct lease *lease, struct error *error);

/* Restores the GPU. If that fails the entry stays, to be restored as an orphan. */
bool lease_end(struct lease *lease, struct error *error);

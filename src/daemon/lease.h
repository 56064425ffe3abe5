/*
 * One client's right to change one GPU. Outside a site, nothing else changes a GPU except to undo
 * that.
 */
#pragma once

#include "daemon/context.h"
#include "gpu/lock_detector.h"

struct cap;

struct leased_clock {
    int low_mhz, top_mhz; /* that may be asked for */
    struct clock_lock resting;
    int set_mhz;  /* the latest that the driver accepted, or 0 */
    bool changed; /* it may be locked now */

    /* Any call would undo a lock that was set by hand, so the first waits for a verdict. */
    struct lock_detector detector;
    int deferred_mhz; /* that is waiting for it, or 0 */
    bool called;      /* this lease has made one */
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

    unsigned read_limit_mw;          /* the latest, whoever set it */
    unsigned found_limit_mw;         /* the operator's */
    int least_limit_w, most_limit_w; /* that may be asked for; both 0 if none can be */
    int wanted_limit_w;              /* or 0 */
    unsigned set_limit_mw;           /* that we have put in its place, or 0 */
    bool limit_unsure;               /* a call has failed that may have changed it */

    char run[RUN_NAME_SIZE]; /* empty until the job has made claims */
    struct job_claims claims;
};

/* Carries out a lease, clock, memory, limit or claims request, and returns the reply. */
json_t *lease_answer(struct lease *lease, const json_t *request);

/* While this is so, give it frequent readings. With them it sets a clock that had to wait. */
bool lease_watches_clocks(const struct lease *lease);
void lease_take_reading(struct lease *lease, const struct clock_reading *reading);

/*
 * Puts back a limit that has been lifted, and keeps the journal's entry correct and on the disk. If
 * the latter fails, end the lease while it can be undone.
 */
bool lease_check(struct lease *lease, struct error *error);

/* Restores the GPU. If that fails the entry stays, to be restored as an orphan. */
bool lease_end(struct lease *lease, struct error *error);

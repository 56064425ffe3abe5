/* What the latest jobs on one GPU have used and saved. It is told the time. */
#pragma once

#include <jansson.h>

#include "daemon/process.h"
#include "gpu/energy_counter.h"

/* How long a bill outlasts its job, so that its last figures are scraped. */
#define BILL_KEPT_S 300

enum { BILLS_MAX = 8 };

struct bill {
    struct owner owner;
    double used_j;  /* NAN until known */
    double saved_j; /* by the job's own report; NAN without one */
    bool whole;     /* it has all the energy since Slurm's prolog */
    double seen_s;
};

/* A zeroed one is empty. */
struct billing {
    int count;
    struct bill bills[BILLS_MAX]; /* latest first */
    bool booked;                  /* Slurm has given the GPU to the first */
};

/*
 * Charges the job that has booked the GPU, else `user` unless that is NULL. If that is another of
 * Slurm's jobs, the booking's epilog has been missed, and it ends.
 */
void billing_charge(struct billing *billing, const struct owner *user, struct energy_update update,
                    double now_s);

void billing_book(struct billing *billing, struct owner owner, double now_s);

/* Ends a Slurm job's booking, if it has one. Returns its bill, or NULL. */
struct bill *billing_settle(struct billing *billing, long slurm_id);

/* Adds to the latest bill of a user. Fails if there is none. */
bool billing_credit(struct billing *billing, uid_t user, double added_j);

json_t *json_of_bill(const struct bill *bill);

/* What the latest jobs on one GPU have used and saved. It is told the time. */
#pragma once

#include "base/stats.h"
#include "daemon/journal.h"
#include "daemon/processes.h"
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
    double saved_margin_j; /* half the width of the saving's 95% interval; NAN without one */
};

/* A zeroed one is empty. */
struct billing {
    int count;
    struct bill bills[BILLS_MAX]; /* latest first */
    bool allocated;               /* Slurm has allocated the GPU to the first bill's job */
};

/*
 * Charges the job to which Slurm has allocated the GPU, or else `user` unless that is NULL. If
 * `user` is another Slurm job, the first one's epilog was missed, and its allocation ends.
 */
void billing_charge(struct billing *billing, const struct owner *user, struct energy_update update,
                    double now_s);

void billing_begin_job(struct billing *billing, struct owner owner, double now_s);

/* Ends a Slurm job's allocation, if it has one. Returns its bill, or NULL. */
struct bill *billing_end_job(struct billing *billing, long slurm_id);

/* Adds to the latest bill of a user. Fails if there is none. */
bool billing_credit(struct billing *billing, uid_t user, struct estimate added_j);

json_t *json_of_bill(const struct bill *bill);

/*
 * The bill of the Slurm job that has a GPU is stored in the journal's folder. The next daemon
 * counts on from the counter's value, so a restart loses none of the job's energy.
 */
struct stored_bill {
    struct bill bill;
    double counter_j, counted_s; /* the energy counter's value, and when that appeared */
};

enum lookup bill_load(const struct journal *journal, const char *uuid, struct stored_bill *stored,
                      struct error *error);

/* NULL removes the stored bill. */
bool bill_store(const struct journal *journal, const char *uuid, const struct stored_bill *stored,
                struct error *error);

/*
 * The bill of the Slurm job that has a GPU, as it outlives the daemon in the journal's folder. The
 * next daemon counts on from the counter's reading, so a restart costs the job none of its energy.
 */
#pragma once

#include "daemon/billing.h"
#include "daemon/journal.h"

struct booking {
    struct bill bill;
    double counter_j, counted_s; /* as in the GPU's readings */
};

enum lookup booking_load(const struct journal *journal, const char *uuid, struct booking *booking,
                         struct error *error);

/* With NULL, the GPU has none. */
bool booking_store(const struct journal *journal, const char *uuid, const struct booking *booking,
                   struct error *error);

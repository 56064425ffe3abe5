/*
 * How long the heaviest rank is known to need for each interval of the next few steps. The ranks of
 * a session share one table in memory, and the relay carries its cells between sessions. A cell
 * only ever rises, so nothing is locked and nobody waits, and a table that lacks some ranks' times
 * is only too cautious.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "policy/energy/balance_terms.h"

enum { ARRIVAL_STEPS = 8 };

/* A zeroed table is empty. A cell has a step's number above, and a time in microseconds below. */
struct arrivals {
    _Atomic uint64_t cells[ARRIVAL_STEPS][BALANCED_OPS_MAX];
    atomic_uint changes;
};

/* Maps and empties the table that lies beside a session's socket. Returns NULL if it cannot. */
struct arrivals *arrivals_map(const char *socket);
void arrivals_unmap(struct arrivals *arrivals);

/* An interval is known by its last operation. */
void arrivals_post(struct arrivals *arrivals, long step, int op, double time_s);
double arrivals_read(const struct arrivals *arrivals, long step, int op); /* 0 if none is posted */

/* Whether any cell differs from `sent`. */
bool arrivals_differ(const struct arrivals *arrivals, struct arrivals *sent);

/*
 * Writes as many of the cells that differ from `sent` as fit in the zeroed `bytes`, and notes them.
 */
void arrivals_export(const struct arrivals *arrivals, struct arrivals *sent, char *bytes,
                     size_t size);

/*
 * Cells that all other tables get too need not be sent back. If these are not such, `sent` is NULL.
 */
void arrivals_import(struct arrivals *arrivals, struct arrivals *sent, const char *bytes,
                     size_t size);

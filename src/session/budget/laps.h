/* Cuts a job into laps at the best marks that it gives: batches, else token counts, else steps. */
#pragma once

#include "analysis/runs/progress.h"
#include "policy/budget/budget_result.h"
#include "session/token_rate.h"

enum lap_kind { NO_LAPS, STEP_LAPS, TOKEN_LAPS, BATCH_LAPS };

/* One lap, or the sum of several. */
struct leg {
    double laps, seconds, tokens;
    double energy_j, energy_s; /* a step is heard of late, so energy has a span of its own */
};

void leg_add(struct leg *sum, struct leg leg);

/* A zeroed one has seen nothing. */
struct laps {
    enum lap_kind kind;
    int era;        /* changes with the kind, and when the job restarts */
    struct leg all; /* of this era */

    /*
     * Ranks count at almost one moment and in any order. So token laps hold only the first
     * process's counts, which are scaled to all of them afterwards.
     */
    int first_counter;
    int newest, newest_at_mark; /* of the processes that have counted */
    double first_tokens, tokens;

    struct running_totals mark;
    double ended_s; /* the latest lap */
};

/* Each returns whether a lap has ended, and gives it. `now` has the energy used so far. */
bool laps_hear(struct laps *laps, const struct event *event, double at_s, struct running_totals now,
               struct leg *leg);
bool laps_hear_batch(struct laps *laps, struct running_totals now, struct leg *leg);

/* What work is counted in, and how much of it a leg holds. */
const char *laps_unit(const struct laps *laps);
double laps_work(const struct laps *laps, struct leg leg);

struct yield laps_yield(const struct laps *laps, struct leg leg);

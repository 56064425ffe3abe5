/*
 * Takes a tuned job on to regions of kernels, under `run --kernels`.
 *
 *   AWAITING_PLAN -> AUDITIONING -> AUDITIONED -> ARRANGED
 *                         ^                          |
 *                         +--------------------------+  the profile or the kernels have changed
 *
 * It borrows steps from the pacer for an audition, writes the scores, and credits their gains to
 * the tuner's profile. The tuner then plans and guards as ever, knowing only that some clocks have
 * become cheaper. If that gains nothing, the arranger has RETIRED.
 */
#pragma once

#include "control/pacer.h"
#include "kernels/book.h"

enum arranging { RETIRED, AWAITING_PLAN, AUDITIONING, AUDITIONED, ARRANGED };

struct arranger {
    enum arranging stage;
    struct pacer *pacer;
    struct clocks memory;
    int profiles_learnt;
    double memory_switch_s;
    bool has_contrast;
    struct lags contrast_lags;
    struct audition audition;
    struct book book;
    int straying; /* steps in which most passes departed, less the others */
    int books_opened, books_abandoned;
    bool rationed;
    int interruptions; /* of auditions, by that */
};

/* Unless it is `wanted` it starts retired. `memory` has the clocks to use, or only the top one. */
void arranger_open(struct arranger *arranger, struct pacer *pacer, bool wanted,
                   struct clocks memory);
void arranger_close(struct arranger *arranger);

/* Leaves the job to the coarser plan, and keeps the reason in its history. */
void arranger_retire(struct arranger *arranger, const char *reason);

/* Says whether a site's limit holds the job back. No audition runs while it does. */
void arranger_ration(struct arranger *arranger, bool rationed);

/* Takes a step of each replica, and passes on to the pacer those that are not its own. */
bool arranger_observe(struct arranger *arranger, const struct step *steps, struct recital recital,
                      struct error *error);

/* What the arranger makes of a coming step. */
struct arrangement {
    const struct audition_leg *leg; /* NULL if the step is the pacer's to direct */
    bool timed;
};

struct arrangement arranger_direct(struct arranger *arranger, long step);

/* Whether an operation is timed in such a step, and its score under a directive, or NULL. */
bool arranger_times(const struct arranger *arranger, struct arrangement arrangement, int op);
const struct score *arranger_find_score(const struct arranger *arranger,
                                        struct arrangement arrangement, struct directive directive,
                                        int op);

/* An audition's steps are probes. The pacer names the others. */
const char *arranger_name_order(const struct arranger *arranger, int order);

/* A job's region schedules: one for each clock of each kind of pass, where regions beat that clock.
 */
#pragma once

#include "policy/kernels/costing.h"
#include "policy/kernels/playback.h"

/* A part's entries, one for each point of its curve. */
struct chapter {
    struct costing costing;
    struct entry {
        struct region_schedule *region_schedule; /* may be NULL */
        double gain_j;
    } *entries;
};

/* A zeroed book is empty. */
struct book {
    int count;
    struct chapter *chapters; /* by part_number */
};

/* Infers each part's costs. The book lasts no longer than the audition, whose memory it uses. */
bool book_open(struct book *book, struct kernel_profiler *kernel_profiler, bool with_memory,
               struct error *error);

/* Shares out each rank's energy among its parts and their kernels; see costing_weigh. */
void book_weigh(struct book *book, const struct kernel_profiler *kernel_profiler,
                double least_activity);

bool book_write(struct book *book, struct kernel_profiler *kernel_profiler, struct lags lags,
                int *last_id, struct error *error);

/* Gives the profile the book's energies. Open another book before weighing after this. */
void book_credit(const struct book *book, struct profile *profile, bool with_region_schedules);

/* The region schedule that stands in for an operation's clock, or NULL. */
const struct region_schedule *book_find(const struct book *book, struct op op, int core_mhz);

/*
 * What a session and the ranks on its node share in memory, to hold a budget by pausing. The
 * session writes the terms, and each rank its own row. Nothing is locked, so no process can hold up
 * another, and a row that is no longer written counts for nothing.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { PAUSE_TABLE_VERSION = 1, PAUSE_ROWS = 256, PAUSE_SLOTS = 32 };

#define PAUSE_TABLE_SUFFIX ".pauses" /* after the path of the session's socket */
#define PAUSE_SLOT_S 0.1

/* However low its budget is, a job works for this share of the time. */
#define LEAST_WORKING_SHARE 0.1

/* A segment is the work from one mark at which a job may pause to the next. */
struct pause_row {
    _Atomic double posted_s; /* 0 once the rank has left */
    _Atomic uint64_t gpu;    /* its key */
    atomic_int ranks;        /* of its job */

    _Atomic uint64_t passed; /* the number of the latest mark that its host has passed */
    _Atomic double seen_s;   /* when its host was last at a mark */

    _Atomic double idle_w, work_w; /* the second is above idle, as are the next three */
    _Atomic double queued_j;       /* of the segments that are launched and not finished */
    _Atomic double next_j;         /* of the one after those */
    _Atomic double longest_j;      /* of its longest kind of segment; NAN while that is unknown */
    _Atomic double peak_j;         /* of its fullest window, if it launched the next segment now */

    /* These go on from where the row's last rank left them. */
    _Atomic double used_j, paused_s;

    /* By the counter, the energy used until each multiple of PAUSE_SLOT_S. */
    _Atomic long first_slot, end_slot;
    _Atomic double slots_j[PAUSE_SLOTS];
};

struct pause_table {
    int version;
    double window_s;
    _Atomic double budget_w; /* for the ranks' GPUs together; INFINITY for no pauses */

    atomic_bool staged; /* the job is a pipeline */
    atomic_uint joined;
    struct pause_row rows[PAUSE_ROWS];
};

/* The sums of the rows that count. */
struct pause_totals {
    int gpus;
    double idle_w, work_w, queued_j, next_j, longest_j;
    double queued_s, seen_s; /* the longest, and the latest */
};

/* How many rows have ever been used. */
int pause_table_size(const struct pause_table *table);

bool pause_row_is_live(const struct pause_row *row, double now_s);

uint64_t pause_table_key(const char *gpu_uuid);

/* The first live row that has a GPU, or NULL. Of ranks that share a GPU, only that one counts. */
const struct pause_row *pause_table_find(const struct pause_table *table, uint64_t gpu,
                                         double now_s);

static inline bool pause_row_counts(const struct pause_table *table, const struct pause_row *row,
                                    double now_s)
{
    return pause_row_is_live(row, now_s) && pause_table_find(table, row->gpu, now_s) == row;
}

struct pause_totals pause_table_add_up(const struct pause_table *table, double now_s);

/* The lowest budget that pauses hold. */
static inline double least_budget_w(struct pause_totals totals)
{
    return totals.idle_w + LEAST_WORKING_SHARE * totals.work_w;
}

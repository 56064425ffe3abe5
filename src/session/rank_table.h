/* A job's ranks, whose reports are gathered here into whole steps. */
#pragma once

#include "base/link.h"
#include "base/stats.h"
#include "rank/messages.h"

enum { RANK_TABLE_MAX = 1024, REPORTS_MAX = 256 };

/* Each rank on a node has one for its steps and one for its notes, and rank 0 one for the relay. */
enum { CONNECTIONS_MAX = 2 * RANK_TABLE_MAX + 1 };

/* However short the steps are, ranks are given no orders further ahead than this. */
enum { LEAD_STEPS_MAX = 128 };

struct job_rank {
    struct link *link; /* NULL while absent */
    struct hello hello;
    bool remote; /* it is on another node */
    int role;    /* its place in the graph; data-parallel replicas share one */
    int replica;
    const char *kind; /* of the step that its first report is of, for the record */
    struct step_report reports[REPORTS_MAX];
    int report_count;
    int region_schedules[REGION_SCHEDULE_SLOTS]; /* the ids of those that it has been sent */
    struct tally ahead_s;                        /* its steps since the last that all reported */
    struct cap_status cap_status;
    int ignored_locks; /* steps in a row in which its GPU ran above its lock */
    bool has_site_order;
};

/* A zeroed rank table is empty. */
struct rank_table {
    int size, present;
    int replicas;
    struct job_rank *ranks;
};

/* Adds a rank. Once all ranks have left, the next to join may be of a job of another size. */
bool rank_table_join(struct rank_table *table, struct link *link, const struct hello *hello,
                     struct error *error);
void rank_table_leave(struct rank_table *table, const struct link *link); /* or any other link */
struct job_rank *rank_table_find(const struct rank_table *table, const struct link *link);
void rank_table_free(struct rank_table *table);

/* Fills an empty table with the ranks that are present, without reports; or none, if memory fails.
 */
void rank_table_copy_present(const struct rank_table *table, struct rank_table *copy);

/* Takes over the report's memory. */
void job_rank_add_report(struct job_rank *rank, struct step_report *report);

/* Whether every rank's first report is now of the same step. Drops those that cannot be. */
bool rank_table_has_step(struct rank_table *table);
void rank_table_drop_step(struct rank_table *table);

/* Builds the graph that this step followed, and gives each rank its role and its replica. */
bool rank_table_build_graph(struct rank_table *table, struct arena *arena, struct graph *graph,
                            struct error *error);

enum shape {
    SHAPE_BROKEN,   /* not a whole training step on every rank */
    SHAPE_UNMARKED, /* no rank showed any passes */
    SHAPE_LOOP,
    SHAPE_PIPELINE,
};

enum shape rank_table_step_shape(const struct rank_table *table);

/* Makes each rank's passes in this step into one, as if it had not shown them. */
void rank_table_flatten_step(struct rank_table *table);

bool rank_table_step_follows(const struct rank_table *table, const struct graph *graph);

/* One replica's step, in `op_s` and `ranks`. */
struct step rank_table_read_step(const struct rank_table *table, const struct graph *graph,
                                 int replica, struct step_parts parts);

/* All ranks' region statistics in this step, with the slowest memory clock change. */
struct region_stats rank_table_read_region_stats(const struct rank_table *table);

/* Whether, in this step, any rank's host paused; and any rank's GPU throttled for power. */
bool rank_table_step_paused(const struct rank_table *table);
bool rank_table_step_throttled(const struct rank_table *table);

/* Whether an earlier rank has the same GPU, so that its energy is counted already. */
bool rank_table_shares_gpu(const struct rank_table *table, const struct job_rank *rank);

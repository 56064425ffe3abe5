/* A job's ranks as their leader sees them: it gathers their reports into whole steps. */
#pragma once

#include "wire/link.h"
#include "wire/messages.h"

enum { TEAM_MAX = 1024, REPORTS_MAX = 256 };

struct member {
    struct link *link; /* NULL while absent */
    struct hello hello;
    int role; /* its rank in the graph; data-parallel replicas share one */
    struct step_report reports[REPORTS_MAX];
    int report_count;
};

/* A zeroed team is empty. */
struct team {
    int size, present;
    struct member *members;
};

/* Takes a place for a rank. A whole new team may follow one whose ranks have all left. */
bool team_join(struct team *team, struct link *link, const struct hello *hello,
               struct error *error);
void team_leave(struct team *team, struct member *member);
struct member *team_find(const struct team *team, const struct link *link);
void team_free(struct team *team);

/* Takes over the report's memory. */
void member_add_report(struct member *member, struct step_report *report);

/* Whether every member's first report is now of the same step. Drops those that cannot be. */
bool team_has_step(struct team *team);
void team_drop_step(struct team *team);

/* Builds the graph that this step followed, and gives each member its role in it. */
bool team_draw_graph(struct team *team, struct arena *arena, struct graph *graph,
                     struct error *error);

/* Whether this step is a whole training step on every rank, and whether it followed `graph`. */
bool team_step_is_whole(const struct team *team);
bool team_step_follows(const struct team *team, const struct graph *graph);

/* Averages replicas' times and adds up their energy, into `op_s` and `ranks`. */
struct step team_merge_step(const struct team *team, const struct graph *graph, double *op_s,
                            struct rank_step *ranks);

/* Whether an earlier member has the same GPU, so that its energy is counted already. */
bool team_shares_gpu(const struct team *team, const struct member *member);

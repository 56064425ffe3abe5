/* A job's ranks as their leader sees them: it gathers their reports into whole steps. */
#pragma once

#include "base/stats.h"
#include "wire/brief_messages.h"
#include "wire/link.h"
#include "wire/messages.h"

enum { TEAM_MAX = 1024, REPORTS_MAX = 256 };

/* However short its steps are, a team is told of nothing further ahead than this. */
enum { LEAD_STEPS_MAX = 128 };

struct member {
    struct link *link; /* NULL while absent */
    struct hello hello;
    int role; /* its rank in the graph; data-parallel replicas share one */
    int replica;
    const char *kind; /* of the step that its first report is of, for the record */
    struct step_report reports[REPORTS_MAX];
    int report_count;
    int scores[SCORE_SLOTS]; /* the ids of those that it has been sent, as it keeps them */
    struct tally ahead_s;    /* its steps since the last that all reported */
    struct standing standing;
    bool briefed;
};

/* A zeroed team is empty. */
struct team {
    int size, present;
    int replicas;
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

/* Builds the graph that this step followed, and gives each member its role and its replica. */
bool team_draw_graph(struct team *team, struct arena *arena, struct graph *graph,
                     struct error *error);

enum shape {
    SHAPE_BROKEN,   /* not a whole training step on every rank */
    SHAPE_UNMARKED, /* no rank showed any passes */
    SHAPE_LOOP,
    SHAPE_PIPELINE,
};

enum shape team_step_shape(const struct team *team);

/* Makes each rank's passes in this step into one, as if it had not shown them. */
void team_flatten_step(struct team *team);

bool team_step_follows(const struct team *team, const struct graph *graph);

/* One replica's step, in `op_s` and `ranks`. */
struct step team_read_step(const struct team *team, const struct graph *graph, int replica,
                           double *op_s, struct rank_step *ranks);

/* What all members made of their scores in this step, and the slowest one's memory call. */
struct recital team_read_recital(const struct team *team);

/* Whether, in this step, any member's host paused; and any member's GPU throttled for power. */
bool team_step_paused(const struct team *team);
bool team_step_throttled(const struct team *team);

/* Whether an earlier member has the same GPU, so that its energy is counted already. */
bool team_shares_gpu(const struct team *team, const struct member *member);

/*
 * A coordinator's view of one node. Each GPU has a bound: the highest that its limit is, or may
 * become under any grant that has been sent. A bound rises before such a grant is sent, and falls
 * only when the node reports that it has accepted a lower grant and applied it.
 *
 * A killed daemon cannot fall to its safe share, so a new leader that only waited for grants to
 * expire would count its node too low.
 */
#pragma once

#include "site/demand.h"

/* The bounds of a node's GPUs, as one leader leaves them to the next. */
struct node_bounds {
    int count;
    int bound_w[NODE_GPUS_MAX];
};

struct node_gpu_state {
    int granted_w;
    int next_w; /* for the coming grant; never above the bound */
    bool pause, wants_pause;
    double asked_s; /* since when its job has been chosen to pause; 0 if it is not */
    double ran_s;   /* when it was last reported as not paused */
    struct demand demand;
};

/* A zeroed state is that of a node that has never reported. */
struct node_state {
    struct node_bounds bounds, recorded;
    struct node_gpu_state gpus[NODE_GPUS_MAX];
    long serial, changed_serial; /* of the latest grant, and of the first with its limits */
    bool acked;                  /* the node has acknowledged a grant with those limits */
    bool answered;               /* the latest report has had a grant */
    double reported_s, unacked_s;
    struct former_incarnation {
        long incarnation;
        double sent_s;
        int returns; /* how often it has reappeared in quick succession */
        double returned_s;
    } former;
    bool duplicated; /* two daemons have its name, so it gets no grants and counts twice */
    struct node_report report; /* the latest; it has no GPUs until there is one */
};

/* `revision` is the coordinator's, or 0 while it does not lead. */
void node_receive(struct node_state *state, const struct node_report *report, long revision,
                  double now_s);

/* Starts from the last leader's bounds. If those have no GPUs, the known bounds stay. */
void node_inherit(struct node_state *state, const struct node_bounds *record, double now_s);

/* The sum of its GPUs' bounds, or `safe_w` while they are unknown. */
double node_bound_w(const struct node_state *state, double safe_w);

bool node_is_reporting(const struct node_state *state, double lifetime_s, double now_s);

/* Whether it can be relied on to follow a change of its limits. */
bool node_is_responsive(const struct node_state *state, double lifetime_s, double now_s);

bool node_is_recorded(const struct node_state *state);

/* Returns whether a grant is due. It raises nothing beyond what is recorded. */
bool node_grant(struct node_state *state, long revision, double lifetime_s, double now_s,
                struct grant *grant);

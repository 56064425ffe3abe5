/*
 * What a coordinator counts one node at. Each GPU has a bound, which is the most that its limit is
 * or may become by any grant that has been sent. A bound rises before such a grant leaves, and
 * falls only when the node says that it has taken a lower one, and has acted on it.
 */
#pragma once

#include "site/demand.h"

/* The bounds of a node's GPUs, as one leader leaves them to the next. */
struct bounds_record {
    int count;
    int bound_w[NODE_GPUS_MAX];
};

struct gpu_tab {
    int granted_w;
    int next_w; /* for the coming grant; never above the bound */
    bool pause, wants_pause;
    struct demand demand;
};

/* A zeroed tab is of a node that nobody has heard from. */
struct tab {
    struct bounds_record bounds, recorded;
    struct gpu_tab gpus[NODE_GPUS_MAX];
    long serial, changed_serial; /* of the latest grant, and the first to have its limits */
    bool settled;                /* the node has taken one of those */
    bool answered;               /* the latest report has had a grant */
    double heard_s, unsettled_s;
    struct former_incarnation {
        long incarnation;
        double sent_s;
        int returns; /* from the dead, each soon after the one before */
        double returned_s;
    } former;
    bool twinned; /* two daemons have its name, so it gets no grants and counts twice */
    struct node_report report; /* the latest; it has no GPUs until there is one */
};

/* `revision` is the coordinator's, or 0 while it does not lead. */
void tab_hear(struct tab *tab, const struct node_report *report, long revision, double now_s);

/* Starts a term of office. A record without GPUs leaves the bounds as they are known. */
void tab_inherit(struct tab *tab, const struct bounds_record *record, double now_s);

/* Of all its GPUs. Until anything is known of them, that is the safe share. */
double tab_bound_w(const struct tab *tab, double safe_w);

bool tab_is_heard(const struct tab *tab, double lifetime_s, double now_s);

/* Whether it can be relied on to follow a change of its limits. */
bool tab_is_responsive(const struct tab *tab, double lifetime_s, double now_s);

bool tab_is_recorded(const struct tab *tab);

/* Returns whether a grant is due. It raises nothing beyond what is recorded. */
bool tab_grant(struct tab *tab, long revision, double lifetime_s, double now_s,
               struct grant *grant);

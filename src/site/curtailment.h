/* What the grid asks of a site, and the target that follows that within a ramp limit. */
#pragma once

#include <stdbool.h>

/* Times are seconds since 1970. */
struct curtailment {
    double start_s, end_s; /* the end may be INFINITY */
    double limit_w;
};

struct curtailments {
    int count;
    struct curtailment *items; /* in order, and none overlaps the next */
    bool of_whole_site;        /* the limits are for the meter, and so cover cooling and the like */
};

/* The one in force, or NULL. */
const struct curtailment *curtailment_at(const struct curtailments *curtailments, double at_s);

/* Start with the budget and the ramp, which may be INFINITY. */
struct follower {
    double budget_w, ramp_w_per_s;
    double target_w, at_s; /* 0 before the first step */
};

/*
 * Sets off early enough to be there as a curtailment starts. For one that it hears of later, the
 * ramp limit comes first.
 */
double follow_curtailments(struct follower *follower, const struct curtailments *curtailments,
                           double now_s);

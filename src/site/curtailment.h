/* What the grid asks of a site, and the target that follows that within a ramp limit. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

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

/* The index of the first that ends after `at_s`, or their count. */
int curtailments_find(const struct curtailments *curtailments, double at_s);

/* The one in force, or NULL. */
const struct curtailment *curtailment_at(const struct curtailments *curtailments, double at_s);

struct lower_limits {
    struct curtailments limits;
    double first_until_s, second_until_s; /* when each is last the lower of the two; or 0 */
};

/* Finds the lower of two sets of limits at each moment. */
bool curtailments_lower(const struct curtailments *first, const struct curtailments *second,
                        struct arena *arena, struct lower_limits *lower, struct error *error);

/* Initialise the budget and the ramp rate, which may be INFINITY. */
struct target_ramp {
    double budget_w, ramp_w_per_s;
    double target_w, at_s;                   /* 0 before the first step */
    const struct curtailments *curtailments; /* as of the latest step */
    bool awaits_pauses; /* it falls at the last moment, since a lower limit delays a pause */
};

/*
 * Returns the target. It ramps down early enough to meet a curtailment at its start. For one that
 * is announced too late for that, the ramp limit takes precedence.
 */
double target_ramp_step(struct target_ramp *ramp, const struct curtailments *curtailments,
                        double now_s);

/* The lowest that the target will be in the next `ahead_s`. Call it straight after a step. */
double target_ramp_lowest_w(const struct target_ramp *ramp, double ahead_s);

enum { GRID_LIMITS_MAX = 200000 };

struct grid_limit {
    double start_s, end_s; /* the end may be INFINITY */
    double limit_w;
    double priority; /* the lowest wins, and then the lowest limit */
    bool is_default; /* it holds only where no other kind does */
};

/* The limits that grid events ask for, which may overlap. Initialise only the arena. */
struct grid_limits {
    struct arena *arena;
    int count, capacity;
    struct grid_limit *items;
};

/* Skips a limit that covers no time. */
bool grid_limits_add(struct grid_limits *limits, struct grid_limit limit, struct error *error);

/* Finds the limit that wins at each moment, and joins equal neighbours. Reorders `limits`. */
bool grid_limits_resolve(struct grid_limits *limits, struct arena *arena,
                         struct curtailments *curtailments, struct error *error);

/*
 * What a site is held to: its budget, racks and rows, other loads, safe shares, ramp, grid
 * events, and jobs' weights and floors. The leader stores these beside the leader record. Each
 * coordinator follows the stricter of the stored term and its own, so that neither a takeover nor a
 * restart raises anything.
 */
#pragma once

#include "site/files/grid_events.h"
#include "site/files/job_priorities.h"

/* Initialise the first five fields, and zero the rest. */
struct site_terms {
    const struct site *own;
    double own_ramp_w_per_s; /* may be INFINITY */
    struct grid_events *events;
    struct job_priorities *jobs;
    bool replaces; /* the operator has asked that its own replace those stored at its start */

    struct site site; /* these two are in force */
    double ramp_w_per_s;
    struct arena arena;
    struct warnings differences; /* between its own and those stored */
    json_t *first_seen;
};

void site_terms_open(struct site_terms *terms);
void site_terms_close(struct site_terms *terms);

/*
 *   {"version": 1, "other_w": 0, "ramp_w_per_s": null, "limits": [["the site", 900, -1]],
 *    "nodes": {"a": [400, 100, 0]}, "events": {...}, "jobs": {...}}
 *
 * A limit has its name, power and parent. A node has its safe share, other load and limit.
 */
json_t *json_of_site_terms(const struct site_terms *terms, double now_s);

/*
 * `stored` is NULL if the site has none yet. Fails if this coordinator cannot hold the site to
 * them, and then it must not lead. `now_s` is since 1970.
 */
bool site_terms_inherit(struct site_terms *terms, const json_t *stored, double now_s,
                        struct error *error);

/* Adds a warning for each term that is not this coordinator's own. */
void site_terms_warn(const struct site_terms *terms, double now_s, struct warnings *warnings);

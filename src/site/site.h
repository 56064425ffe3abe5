/* A live site as its operator describes it. */
#pragma once

#include "base/names.h"
#include "site/allocation/fleet.h"

struct site_node {
    double safe_w;  /* for all its GPUs together */
    double other_w; /* all of its other load */
    int limit;      /* the innermost that holds it */
};

/* Such a node has gone for good, so whatever it last held is free. */
static inline bool node_is_retired(const struct site_node *node)
{
    return node->safe_w == 0;
}

struct site {
    struct fleet_limit *limits; /* the first is the budget */
    int limit_count;
    struct names names; /* of the nodes */
    struct site_node *nodes;
    double other_w; /* load outside the nodes, such as cooling */
};

/* Goes through the limits around a node, outwards. */
#define FOR_LIMITS_OF_NODE(site, node, i) \
    for (int(i) = (site)->nodes[node].limit; (i) != NO_LIMIT; (i) = (site)->limits[i].parent)

/* Refuses safe shares that, with the other loads, would break a limit. */
bool site_check(const struct site *site, struct error *error);

/* The weights and floors that the operator has set for some jobs. A zeroed list has none. */
struct job_terms {
    struct names names;
    struct job_term {
        double weight, floor;
    } *items;
};

/*
 * All that is not a GPU, under each of a site's limits. It counts as the operator stated it, unless
 * the limit has a meter. What a meter changes also changes the limits around it that have none.
 */
#pragma once

#include "site/node_state.h"
#include "site/site.h"
#include "site/site_meter.h"

/* Initialise `terms`, which stay zeroed for a site without meters. */
struct other_loads {
    struct meter_terms terms;

    /* These are by limit. */
    struct site_meter *meters;
    struct limit_load *loads;
    double *counted_w;
    double *measured_w; /* without margins */

    bool metered; /* some of the site's `measured_w` comes from a sound meter */
    double updated_s;
};

/* The arena says whether it failed. */
void other_loads_open(struct other_loads *others, int limit_count, struct arena *arena);

struct site_view {
    const struct site *site;
    const struct node_state *states;
    double lifetime_s, ramp_w_per_s;
};

/*
 * Returns whether any count has risen. The site's falls no faster than its ramp, since GPUs take up
 * what it frees.
 */
bool other_loads_update(struct other_loads *others, struct site_view view, double now_s);

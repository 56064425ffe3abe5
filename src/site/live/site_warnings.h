/* What a coordinator tells its operator about the site's meters, and about events at risk. */
#pragma once

#include "site/coordinator.h"

/* Each text stays the same for as long as its cause does. */
void warn_of_meters(const struct coordinator *coordinator, struct warnings *warnings);

void warn_of_risks(const struct pause_plan *plan, struct warnings *warnings);

/* It starts zeroed. */
struct known_risks {
    struct known_risk {
        struct event_risk risk;
        double known_until_s;
    } items[2 * RISKS_MAX];
};

/* A risk near the edge comes and goes, so it is new again only after ten minutes without it. */
void warn_of_new_risks(const struct pause_plan *plan, struct known_risks *known, double now_s,
                       struct warnings *warnings);

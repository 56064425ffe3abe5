/* What a coordinator tells its operator about the site's meters, and about events at risk. */
#pragma once

#include "site/coordinator.h"

/* Each text stays the same for as long as its cause does. */
void warn_of_meters(const struct coordinator *coordinator, struct warnings *warnings);

/* Leaves out the events that are at risk in `known` too, which may be NULL. */
void warn_of_risks(const struct pause_plan *plan, const struct pause_plan *known,
                   struct warnings *warnings);

/* A job's link to its site, through its ranks: power caps come in, and claims go out. */
#pragma once

#include "session/energy_control.h"

/* Takes a rank's report of its power cap, and of whether it is paused. `member` may be NULL. */
void site_link_hear(struct energy_control *control, struct member *member, const json_t *message);

/* Starts or ends a pause, and tells the ranks. Returns when it is next due, or INFINITY. */
double site_link_poll(struct energy_control *control, double now_s);

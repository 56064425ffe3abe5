/* A leader's orders to its ranks. */
#pragma once

#include "session/leader.h"

/* NAN until a step has been seen. */
double usual_step_s(const struct leader *leader);

/* From a step's end until orders that know of it reach the ranks. */
double round_trip_s(const struct leader *leader);

/* The step after the one just reported is already running, so orders are for later ones. */
void send_orders(struct leader *leader, long reported);

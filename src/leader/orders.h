/* A leader's orders to its ranks. */
#pragma once

#include "leader/leader.h"

/* The step after the one just reported is already running, so orders are for later ones. */
void send_orders(struct leader *leader, long reported);

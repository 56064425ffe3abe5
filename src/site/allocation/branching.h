/* Branch and bound for the best shares of a fleet's jobs, under nested limits. */
#pragma once

#include "site/allocation/allocation.h"

/* Improves an allocation that has every job at its least power, and sets its bound. */
bool branching_improve(const struct fleet *fleet, struct allocation *allocation,
                       struct error *error);

/* Gathers up the slivers of slack that rounding leaves in a plan. */
#pragma once

#include "plan/profile.h"

/* Improves `choice`, each operation's place on its menu, which ends within `limit_s` throughout. */
bool polish(const struct graph *graph, const struct profile *menus, double limit_s, int *choice,
            struct error *error);

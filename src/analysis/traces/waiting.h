/* Which rank the others wait for. */
#pragma once

#include "analysis/traces/breakdown.h"

/* Sets each rank's `waited_s` and `caused_s`, and the straggler if there is one. */
bool waiting_find(struct breakdown *breakdown, struct warnings *warnings, struct error *error);

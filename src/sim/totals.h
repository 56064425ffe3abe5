/* The truth about a world's GPUs, against which Wattshed's own figures are judged. */
#pragma once

#include <jansson.h>

#include "sim/world.h"

/* Locks the world itself. Returns NULL without memory. */
json_t *sim_totals(struct sim_world *world);

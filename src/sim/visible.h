/* CUDA's own numbering of GPUs, which NVML knows nothing of. */
#pragma once

#include "sim/world.h"

/*
 * Reads a value of CUDA_VISIBLE_DEVICES (NULL if unset) into indices of the world's GPUs, and
 * returns their count. The list ends at the first entry that names no GPU; a repeat empties it.
 */
int sim_visible_gpus(const struct sim_world *world, const char *list, int indices[SIM_GPUS_MAX]);

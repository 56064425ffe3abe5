/* How the stand-in for CUPTI hears of launches from the stand-in for the driver. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sim/workload.h"

struct sim_launch {
    void *context, *stream;
    const struct ws_sim_kernel *kernels;
    bool is_graph;
    int gpu;
    uint64_t first, end; /* in that GPU's queue; equal if the launch was captured */
};

/* `watcher` is called after each launch, with the world unlocked. */
void ws_sim_watch(void (*watcher)(const struct sim_launch *launch));

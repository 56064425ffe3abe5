/* Builds a world: which GPUs it has, how they behave, and what is wrong with them. */
#pragma once

#include <jansson.h>

#include "plan/profile.h"
#include "sim/world.h"

#define SIM_CUPTI_FILE "libcupti-stand-in.so"

struct sim_setup {
    const char *model; /* "a100", "h100" or "gddr" */
    int gpus;
    const struct profile *profile; /* if set, GPU i behaves like stage i, cyclically */
    double limit_w;                /* NAN for the model's own */
    double switch_s;               /* the median */
    double settling_s;             /* from that call's end until it acts; NAN for the model's own */
    double limit_delay_s;          /* from a power limit's call until that acts */
    double counter_period_s;
    uint64_t seed;
    bool virtual_time;
};

struct sim_world *sim_build(const char *path, const struct sim_setup *setup, struct error *error);

/* Adds a fault written as NAME[,code=N|hang][,after=S][,gpu=N]. */
bool sim_add_fault(struct sim_world *world, const char *text, struct error *error);

/* Exact totals to check Wattshed's figures against, or NULL without memory. It locks the world. */
json_t *sim_totals(struct sim_world *world);

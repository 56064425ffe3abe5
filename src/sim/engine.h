/* What simulated GPUs do as time passes. The world must be locked. */
#pragma once

#include "sim/world.h"

/* Runs all GPUs up to the world's present. */
void sim_advance(struct sim_world *world);

/* Takes account of a setting that has just changed, and brings the GPU's totals up to now. */
void sim_refresh(struct sim_world *world, struct sim_gpu *gpu);

/* Returns false if the queue is full. */
bool sim_enqueue(struct sim_world *world, struct sim_gpu *gpu, struct sim_item item);

/* The same for a kernel or an event in the second stream. */
bool sim_enqueue_beside(struct sim_world *world, struct sim_gpu *gpu, struct sim_item item);

static inline bool sim_is_busy(const struct sim_gpu *gpu)
{
    return gpu->working || gpu->side.retired < gpu->side.enqueued;
}

/* These ask for a clock, and return when the call should end. */
double sim_change_clock(struct sim_world *world, struct sim_gpu *gpu, int clock, bool locked);
double sim_change_memory(struct sim_world *world, struct sim_gpu *gpu, int clock, bool locked);

bool sim_is_persistent(const struct sim_world *world, const struct sim_gpu *gpu);

/* The limit can be read back at once, and acts after the world's delay. */
void sim_change_limit(struct sim_world *world, struct sim_gpu *gpu, double limit_w);

/* The code of the fault that `name` has now, or 0. `gpu` may be NULL. */
int sim_fault(const struct sim_world *world, const char *name, const struct sim_gpu *gpu);

/* Flaws that are not a failing call. */
#define SIM_COUNTER_RESET "counter-reset"
#define SIM_COUNTER_JUMP "counter-jump"
#define SIM_COUNTER_FAST "counter-fast"
#define SIM_STUCK_SENSOR "stuck-sensor"
#define SIM_SLOW_LOCK "slow-lock"
#define SIM_IGNORED_LOCK "ignored-lock"
#define SIM_NO_ACCESS "no-access"
#define SIM_MIG "mig"
#define SIM_SMOOTHING "power-smoothing"
#define SIM_LOW_BOOST "low-boost"
#define SIM_NO_PERSISTENCE "no-persistence"
#define SIM_REVERSED_MINORS "reversed-minors"

/* A simulated machine in virtual time, behind the same stand-in libraries that `simulate` uses. */
#pragma once

#include "sim/engine.h"
#include "sim/setup.h"
#include "sim/stand_in.h"
#include "support/support.h"

/* So many built-in A100s, with 5 ms clock changes and a 100 ms energy counter. */
struct sim_setup machine_setup(int gpus, uint64_t seed);

/* Replaces the process's machine. */
struct sim_world *machine_start(struct sim_setup setup);

void machine_add_fault(struct sim_world *world, const char *fault);

/* Makes a GPU's context this thread's, and returns a handle for its stream. */
void *machine_use_gpu(int gpu);

void machine_run_until(struct sim_world *world, double time_s);

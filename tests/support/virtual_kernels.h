/* Virtual jobs that launch the simulated transformer kernel by kernel, under the real tracer. */
#pragma once

#include "sim/transformer.h"
#include "support/virtual_job.h"

/*
 * Under `--kernels`, with a GPU for each stage of the model with memory clocks. One stage makes a
 * loop of one microbatch. Skips the test if the tracer is not built.
 */
struct scenario scenario_transformer(int stages, int sequences, uint64_t seed);

/* The launches of one pass of the latest such scenario. */
const struct ws_sim_kernel *transformer_pass(struct op op, int *count);
void launch_transformer(int step, struct op op);

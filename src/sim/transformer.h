/* A GPT-3-like training step as kernels: the model of 1.3 billion parameters. */
#pragma once

#include "plan/graph.h"
#include "sim/workload.h"

struct transformer_step {
    int count;
    struct ws_sim_kernel *launches;
    struct {
        int count;
        int *ends; /* each pass ends before this launch */
        struct op *ops;
    } passes;
};

/*
 * One microbatch, of so many sequences of 1,024 tokens. With one stage it is a whole step: forward,
 * backward and optimizer. With more, which must divide its 24 layers, it is each stage's forward
 * and backward pass.
 */
bool transformer_launch(int stages, int sequences, struct arena *arena,
                        struct transformer_step *step, struct error *error);

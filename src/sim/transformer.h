/* A GPT-3-like training step as kernels: the model of 1.3 billion parameters. */
#pragma once

#include "kernels/appraisal.h"
#include "sim/workload.h"

struct transformer_step {
    int count;
    struct ws_sim_kernel *launches;
    struct pass_marks passes;
};

/*
 * One microbatch, of so many sequences of 1,024 tokens. With one stage it is a whole step: forward,
 * backward and optimizer. With more, which must divide its 24 layers, it is each stage's forward
 * and backward pass.
 */
bool transformer_launch(int stages, int sequences, struct arena *arena,
                        struct transformer_step *step, struct error *error);

/* What a step of 8 sequences costs on the GPU model that has memory clocks. */
struct transformer {
    struct kernel_table table;
    const char **names; /* of its kernels */
    struct sequence sequence;
    struct pass_marks passes;
};

/* Changes are instant until the sequence is told otherwise. */
bool transformer_build(int stages, struct arena *arena, struct transformer *transformer,
                       struct error *error);

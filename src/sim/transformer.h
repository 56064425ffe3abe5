/* A GPT-3-like training step as kernels, on a GPU that has memory clocks. */
#pragma once

#include "kernels/appraisal.h"

/* The 1.3-billion-parameter model, for one microbatch of 8 sequences of 1,024 tokens. */
struct transformer {
    struct kernel_table table;
    const char **names; /* of its kernels */
    struct sequence sequence;
    struct pass_marks passes;
};

/*
 * With one stage it is a whole step: forward, backward and optimizer. With more, which must divide
 * its 24 layers, it is each stage's forward and backward pass. Changes are instant until the
 * sequence is told otherwise.
 */
bool transformer_build(int stages, struct arena *arena, struct transformer *transformer,
                       struct error *error);

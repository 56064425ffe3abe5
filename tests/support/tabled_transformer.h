/* The simulated transformer as a planner is given it: a table of costs, and a sequence. */
#pragma once

#include "plan/kernels/regions.h"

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

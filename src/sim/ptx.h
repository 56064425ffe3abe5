/*
 * Costs PTX without running it. A kernel is taken to be one loop, which each thread goes round as
 * often as the second argument says. Only its fused multiply-adds and 16-byte loads count.
 */
#pragma once

enum { PTX_NAME_SIZE = 64, PTX_FUNCTIONS_MAX = 8 };

struct CUfunc_st {
    char name[PTX_NAME_SIZE];
    double flops, bytes; /* of one thread's round */
};

struct CUmod_st {
    struct CUmod_st *older; /* among those that the process has loaded */
    int count;
    struct CUfunc_st functions[PTX_FUNCTIONS_MAX];
};

/* Returns a module to free, or NULL if the text has no kernel. */
struct CUmod_st *ptx_read(const char *text);

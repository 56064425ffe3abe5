/*
 * What a simulated job calls where a real one launches kernels. The stand-in libcuda.so.1 exports
 * these. Like launches they return at once, with a CUresult, and a NULL stream is the current
 * context's.
 */
#pragma once

enum ws_sim_work {
    WS_SIM_FORWARD,
    WS_SIM_BACKWARD,
    WS_SIM_OPTIMIZER,
    WS_SIM_COLLECTIVE,
    WS_SIM_WORK_KINDS
};

/* Work that takes `seconds` at the top clock. */
unsigned ws_sim_launch(void *stream, enum ws_sim_work work, double seconds);

/* The same for work that fills only the share `load` of the GPU, as a small batch does. */
unsigned ws_sim_launch_light(void *stream, enum ws_sim_work work, double seconds, double load);

/* A kernel, by its arithmetic and its memory traffic. CUPTI's stand-in sees these. */
struct ws_sim_kernel {
    const char *name;
    double flops, bytes;
};

unsigned ws_sim_launch_kernel(void *stream, const struct ws_sim_kernel *kernel);

/* Several as one launch, as a CUDA graph is. Their address tells one graph from another. */
unsigned ws_sim_launch_graph(void *stream, const struct ws_sim_kernel *kernels, int count);

/* The time and the energy that this GPU has truly used so far. */
unsigned ws_sim_read_totals(void *stream, double *time_s, double *energy_j);

/* What such work took in the profile that this GPU was given, or 0. */
double ws_sim_profiled_s(void *stream, enum ws_sim_work work);

/* A result travels to the device `peer`, whose stream waits for it by its tag. */
unsigned ws_sim_send(void *stream, int peer, int tag);
unsigned ws_sim_receive(void *stream, int tag);

/*
 * A collective among every `stride`th of the machine's first `gpus` GPUs, of which this is one.
 * Each spins until all have come. It then takes `seconds` at the top clock, and ends with the
 * slowest.
 */
unsigned ws_sim_collective(void *stream, int gpus, int stride, double seconds);

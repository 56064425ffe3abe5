/* The built-in GPU models. */
#pragma once

#include <stdbool.h>

enum { CLOCK_STEP_MHZ = 15, MEMORY_STEPS = 3 };

struct gpu_model {
    const char *key, *name;
    int top_mhz, low_mhz, knee_mhz;
    double knee_voltage; /* as a share of the voltage at the top clock */
    double idle_w;
    double working_w; /* of a pass at the top clock, were there no limit */
    double least_limit_w, limit_w;
    bool averages_power;
    double settling_s; /* from the end of a clock call until the change acts */

    int memory_mhz[MEMORY_STEPS];    /* highest first, and 0 for those that it lacks */
    double memory_idle_w;            /* besides `idle_w`, at the top memory clock */
    double flops_per_s, bytes_per_s; /* that kernels reach at the top clocks */
};

enum { A100, H100, GDDR, GPU_MODELS };

extern const struct gpu_model gpu_models[GPU_MODELS];

struct gpu_draw {
    double idle_w;
    double switching_w; /* what cores that are never idle add to that */
};

struct gpu_draw gpu_model_draw(const struct gpu_model *model, int core_mhz);
double gpu_model_memory_idle_w(const struct gpu_model *model, int memory_mhz);

struct kernel_run {
    double time_s, power_w;
};

struct kernel_run gpu_model_run(const struct gpu_model *model, double flops, double bytes,
                                int core_mhz, int memory_mhz);

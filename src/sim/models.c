/*
 * Working power is the clock times the square of the voltage, and voltage is flat up to a knee and
 * linear above. The A100's figures follow the shape of Perseus's measurements (Chung et al., SOSP
 * 2024); the H100's are an assumption built on its rated clock and power, and so are the third's,
 * on those of a large graphics card with GDDR6X memory. All that concerns kernels is assumed.
 * The H100's settling time is second-hand: DynamoLLM (Stojkovic et al., HPCA 2025) reports that a
 * change takes 50 to 80 ms.
 *
 * A kernel's arithmetic keeps the cores busy for a time, and its traffic the memory. It takes a
 * smooth maximum of the two, and each draws power for its share of that. Traffic passes through
 * caches that run on the core clock, so even a plain copy slows once that has fallen far enough.
 */
#include "sim/models.h"

#include <math.h>

#include "base/util.h"

#define CACHE_HEADROOM 1.8 /* its bandwidth over the memory's, at the top clocks */
#define CACHE_ACTIVITY 0.4 /* of the cores' power, that traffic alone draws */
#define MEMORY_BUSY_W 70
#define LAUNCH_S 4e-6

/* clang-format off */
const struct gpu_model gpu_models[GPU_MODELS] = {
    [A100] = {"a100", "Simulated A100", 1410, 210, 1050, 0.82, 80, 390, 100, 400, false, 0,
              {1593}, 0, 220e12, 1350e9},
    [H100] = {"h100", "Simulated H100", 1980, 345, 1260, 0.74, 115, 860, 200, 700, true, 0.06,
              {2619}, 0, 700e12, 2900e9},
    [GDDR] = {"gddr", "Simulated GDDR card", 1905, 705, 1305, 0.75, 70, 290, 150, 400, true, 0,
              {9501, 7001, 5001}, 30, 60e12, 800e9},
};
/* clang-format on */

struct gpu_draw gpu_model_draw(const struct gpu_model *model, int core_mhz)
{
    double share = (double)core_mhz / model->top_mhz;
    double above_knee =
        (double)max_int(core_mhz - model->knee_mhz, 0) / (model->top_mhz - model->knee_mhz);
    double voltage = model->knee_voltage + (1 - model->knee_voltage) * above_knee;

    return (struct gpu_draw){
        .idle_w = model->idle_w * (0.7 + 0.3 * square(voltage)),
        .switching_w = (model->working_w - model->idle_w) * share * square(voltage),
    };
}

static double memory_share(const struct gpu_model *model, int memory_mhz)
{
    return (double)memory_mhz / model->memory_mhz[0];
}

double gpu_model_memory_idle_w(const struct gpu_model *model, int memory_mhz)
{
    return model->memory_idle_w * memory_share(model, memory_mhz);
}

static double smooth_maximum(double a, double b, double c)
{
    return sqrt(sqrt(square(square(a)) + square(square(b)) + square(square(c))));
}

struct kernel_run gpu_model_run(const struct gpu_model *model, double flops, double bytes,
                                int core_mhz, int memory_mhz)
{
    struct gpu_draw draw = gpu_model_draw(model, core_mhz);
    double core = (double)core_mhz / model->top_mhz, memory = memory_share(model, memory_mhz);
    double arithmetic_s = flops / model->flops_per_s / core;
    double memory_s = bytes / model->bytes_per_s / memory;
    double cache_s = bytes / model->bytes_per_s / CACHE_HEADROOM / core;
    double time_s = LAUNCH_S + smooth_maximum(arithmetic_s, memory_s, cache_s);
    double switching_s = lesser(arithmetic_s + CACHE_ACTIVITY * cache_s, time_s);
    double working_j = draw.switching_w * switching_s + MEMORY_BUSY_W * memory * memory_s;

    return (struct kernel_run){time_s, draw.idle_w + gpu_model_memory_idle_w(model, memory_mhz) +
                                           working_j / time_s};
}

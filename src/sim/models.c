/*
 * Working power is the clock times the square of the voltage, and voltage is flat up to a knee and
 * linear above. The A100's figures follow the shape of Perseus's measurements (Chung et al., SOSP
 * 2024); the H100's are an assumption built on its rated clock and power, and so
 * are the third's, on those of a large graphics card with GDDR6X memory.
 */
#include "sim/models.h"

#include "base/util.h"

const struct gpu_model gpu_models[GPU_MODELS] = {
    [A100] = {"a100", "Simulated A100", 1410, 210, 1050, {1593}, 0.82, 80, 390, 100, 400, false},
    [H100] = {"h100", "Simulated H100", 1980, 345, 1260, {2619}, 0.74, 115, 860, 200, 700, true},
    [GDDR] = {"gddr",
              "Simulated GDDR card",
              1905,
              705,
              1305,
              {9501, 7001, 5001},
              0.75,
              70,
              290,
              150,
              400,
              true},
};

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

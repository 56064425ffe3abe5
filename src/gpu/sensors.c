#include "gpu/sensors.h"

#include <math.h>

/* No field's type is promised: each answer names its own. */
double device_read_field(const struct device *device, unsigned id)
{
    nvmlFieldValue_t field = {.fieldId = id};

    if (NVML_TRY(device->nvml, nvmlDeviceGetFieldValues, device->handle, 1, &field) !=
            NVML_SUCCESS ||
        field.nvmlReturn != NVML_SUCCESS)
        return NAN;
    switch (field.valueType) {
    case NVML_VALUE_TYPE_DOUBLE:
        return field.value.dVal;
    case NVML_VALUE_TYPE_UNSIGNED_INT:
        return field.value.uiVal;
    case NVML_VALUE_TYPE_UNSIGNED_LONG:
        return (double)field.value.ulVal;
    case NVML_VALUE_TYPE_UNSIGNED_LONG_LONG:
        return (double)field.value.ullVal;
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return (double)field.value.sllVal;
    case NVML_VALUE_TYPE_SIGNED_INT:
        return field.value.siVal;
    case NVML_VALUE_TYPE_UNSIGNED_SHORT:
        return field.value.usVal;
    default:
        return NAN;
    }
}

/* The plain power call is a one-second mean on most GPUs, so it comes second. */
bool device_read_power(const struct device *device, double *power_w, struct error *error)
{
    double instant_mw = device_read_field(device, NVML_FI_DEV_POWER_INSTANT);
    unsigned plain_mw = 0;

    if (isnan(instant_mw) &&
        !NVML_CALL(device->nvml, error, nvmlDeviceGetPowerUsage, device->handle, &plain_mw))
        return false;
    *power_w = (isnan(instant_mw) ? plain_mw : instant_mw) / 1e3;
    return true;
}

bool device_read_energy(const struct device *device, struct reading *reading, struct error *error)
{
    unsigned long long energy_mj = 0;
    nvmlReturn_t code =
        NVML_TRY(device->nvml, nvmlDeviceGetTotalEnergyConsumption, device->handle, &energy_mj);

    *reading = (struct reading){NAN, NAN};
    if (nvml_lacks(code))
        return device_read_power(device, &reading->power_w, error);
    reading->energy_j = (double)energy_mj / 1e3;
    return nvml_check(device->nvml, "nvmlDeviceGetTotalEnergyConsumption", code, error);
}

/* Old drivers have only the second name, and CUDA 13 deprecates it. */
static nvmlReturn_t ask_reasons(const struct device *device, unsigned long long *bits)
{
    const struct nvml *nvml = device->nvml;
    nvmlReturn_t code =
        NVML_TRY(nvml, nvmlDeviceGetCurrentClocksEventReasons, device->handle, bits);

    return nvml_lacks(code)
               ? NVML_TRY(nvml, nvmlDeviceGetCurrentClocksThrottleReasons, device->handle, bits)
               : code;
}

static bool answered(const struct device *device, const char *function, nvmlReturn_t code,
                     struct error *trouble)
{
    if (!nvml_lacks(code) && !*trouble->text)
        nvml_check(device->nvml, function, code, trouble);
    return code == NVML_SUCCESS;
}

#define ASK(function, ...)                                                                     \
    answered(device, #function, NVML_TRY(device->nvml, function, device->handle, __VA_ARGS__), \
             trouble)

double device_read(const struct device *device, enum sensor_kind sensor, struct error *trouble)
{
    nvmlUtilization_t rates = {0};
    unsigned long long wide = 0;
    unsigned value = 0;

    switch (sensor) {
    case SENSOR_ENERGY_J:
        return ASK(nvmlDeviceGetTotalEnergyConsumption, &wide) ? (double)wide / 1e3 : NAN;
    case SENSOR_LIMIT_W:
        return ASK(nvmlDeviceGetEnforcedPowerLimit, &value) ? value / 1e3 : NAN;
    case SENSOR_CORE_MHZ:
        return ASK(nvmlDeviceGetClockInfo, NVML_CLOCK_SM, &value) ? (double)value : NAN;
    case SENSOR_MEMORY_MHZ:
        return ASK(nvmlDeviceGetClockInfo, NVML_CLOCK_MEM, &value) ? (double)value : NAN;
    case SENSOR_UTILISATION:
        return ASK(nvmlDeviceGetUtilizationRates, &rates) ? rates.gpu / 100.0 : NAN;
    case SENSOR_REASONS:
        return answered(device, "nvmlDeviceGetCurrentClocksEventReasons",
                        ask_reasons(device, &wide), trouble)
                   ? (double)wide
                   : NAN;
    }
    return NAN;
}

bool device_read_clock(const struct device *device, int *core_mhz, unsigned *reasons,
                       struct error *error)
{
    const struct nvml *nvml = device->nvml;
    unsigned long long bits = 0;
    unsigned mhz = 0;

    /* The reasons are only recorded, so a driver that does not give them costs nothing. */
    (void)ask_reasons(device, &bits);
    bool ok = NVML_CALL(nvml, error, nvmlDeviceGetClockInfo, device->handle, NVML_CLOCK_SM, &mhz);
    *core_mhz = (int)mhz;
    *reasons = (unsigned)bits;
    return ok;
}

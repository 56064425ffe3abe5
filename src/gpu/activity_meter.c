#include "gpu/activity_meter.h"

#include "base/util.h"

#define PERIOD_S 1
#define LEAST_PERIOD_S 0.2 /* the driver refreshes its counters every 0.1 s */

static const struct {
    unsigned id;
    enum activity_kind kind;
} metrics[] = {
    {NVML_GPM_METRIC_GRAPHICS_UTIL, ACTIVITY_BUSY},
    {NVML_GPM_METRIC_ANY_TENSOR_UTIL, ACTIVITY_COMPUTE},
    {NVML_GPM_METRIC_FP32_UTIL, ACTIVITY_COMPUTE},
    {NVML_GPM_METRIC_FP16_UTIL, ACTIVITY_COMPUTE},
    {NVML_GPM_METRIC_DRAM_BW_UTIL, ACTIVITY_MEMORY},
};

#define SUCCEEDS(device, ...) (NVML_TRY((device)->nvml, __VA_ARGS__) == NVML_SUCCESS)

static void turn_off(struct activity_meter *meter)
{
    if (!meter->device)
        return;
    if (meter->older)
        (void)SUCCEEDS(meter->device, nvmlGpmSampleFree, meter->older);
    if (meter->newer)
        (void)SUCCEEDS(meter->device, nvmlGpmSampleFree, meter->newer);
    *meter = (struct activity_meter){.total = meter->total};
}

/* A board that is split with MIG would show the work of other jobs' slices too. */
static bool has_metrics(const struct device *device)
{
    nvmlGpmSupport_t support = {.version = NVML_GPM_SUPPORT_VERSION};
    unsigned mode = 0, pending;

    if (SUCCEEDS(device, nvmlDeviceGetMigMode, device->handle, &mode, &pending) &&
        mode == NVML_DEVICE_MIG_ENABLE)
        return false;
    return SUCCEEDS(device, nvmlGpmQueryDeviceSupport, device->handle, &support) &&
           support.isSupportedDevice;
}

void activity_meter_open(struct activity_meter *meter, const struct device *device, double now_s)
{
    *meter = (struct activity_meter){.device = device, .sampled_s = now_s};
    if (!has_metrics(device) || !SUCCEEDS(device, nvmlGpmSampleAlloc, &meter->older) ||
        !SUCCEEDS(device, nvmlGpmSampleAlloc, &meter->newer) ||
        !SUCCEEDS(device, nvmlGpmSampleGet, device->handle, meter->older))
        turn_off(meter);
}

/* Adds the time between the two samples, unless one of its metrics is unknown. */
static void add_interval(struct activity_meter *meter, const nvmlGpmMetric_t *answers,
                         double span_s)
{
    double shares[ACTIVITY_KINDS] = {0};

    for (int i = 0; i < COUNT_OF(metrics); i++) {
        if (answers[i].nvmlReturn != NVML_SUCCESS || !(answers[i].value >= 0))
            return;
        shares[metrics[i].kind] += answers[i].value / 100;
    }
    for (int kind = 0; kind < ACTIVITY_KINDS; kind++)
        meter->total.time_s[kind] +=
            span_s * lesser(shares[kind], lesser(shares[ACTIVITY_BUSY], 1));
}

static void take_sample(struct activity_meter *meter, double now_s)
{
    nvmlGpmMetricsGet_t query = {.version = NVML_GPM_METRICS_GET_VERSION,
                                 .numMetrics = COUNT_OF(metrics),
                                 .sample1 = meter->older,
                                 .sample2 = meter->newer};
    nvmlGpmSample_t spare = meter->older;

    for (int i = 0; i < COUNT_OF(metrics); i++)
        query.metrics[i].metricId = metrics[i].id;
    if (!SUCCEEDS(meter->device, nvmlGpmSampleGet, meter->device->handle, meter->newer) ||
        !SUCCEEDS(meter->device, nvmlGpmMetricsGet, &query)) {
        turn_off(meter);
        return;
    }
    add_interval(meter, query.metrics, now_s - meter->sampled_s);
    meter->older = meter->newer;
    meter->newer = spare;
    meter->sampled_s = now_s;
}

void activity_meter_poll(struct activity_meter *meter, double now_s)
{
    if (meter->device && now_s - meter->sampled_s >= PERIOD_S)
        take_sample(meter, now_s);
}

void activity_meter_close(struct activity_meter *meter, double now_s)
{
    if (meter->device && now_s - meter->sampled_s >= LEAST_PERIOD_S)
        take_sample(meter, now_s);
    turn_off(meter);
}

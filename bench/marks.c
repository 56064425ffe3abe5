/*
 * What marking a pass costs the training thread, through the C API:
 *
 *     wattshed simulate --gpus 1 -- wattshed run -- bench-marks
 *
 * The time includes the stand-in driver's calls, which are also timed by themselves.
 */
#include <stdio.h>
#include <stdlib.h>

#include <wattshed/wattshed.h>

#include "base/clock.h"
#include "base/stats.h"
#include "sim/stand_in.h"

enum { STEPS = 1001, MICROBATCHES = 16, PASSES = 2 * MICROBATCHES };

#define REST_S 0.002 /* after each step, so that the worker thread keeps up as it would */

static void mark_step(ws_job *job)
{
    ws_step(job, NULL);
    for (int pass = 0; pass < PASSES; pass++) {
        ws_pass_begin(job, NULL, pass % 2 ? WS_PASS_BACKWARD : WS_PASS_FORWARD, 0, pass / 2);
        ws_pass_end(job, NULL);
    }
}

static void call_driver_alike(CUevent event)
{
    CUstreamCaptureStatus status;

    for (int mark = 0; mark < 2 * PASSES + 1; mark++) {
        cuStreamIsCapturing(NULL, &status);
        cuEventRecord(event, NULL);
    }
}

static void show(const char *name, double step_s[static STEPS])
{
    sort_ascending(step_s, STEPS);
    printf("%-32s %5.2f us a pass (quartiles %.2f and %.2f)\n", name,
           1e6 * step_s[STEPS / 2] / PASSES, 1e6 * step_s[STEPS / 4] / PASSES,
           1e6 * step_s[3 * STEPS / 4] / PASSES);
}

static ws_job *open_job(void)
{
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    nvmlDevice_t device;
    CUcontext context;

    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        nvmlInit_v2() || nvmlDeviceGetHandleByIndex_v2(0, &device) ||
        nvmlDeviceGetUUID(device, uuid, sizeof uuid))
        return NULL;
    return ws_job_open(
        &(ws_job_config){.size = sizeof(ws_job_config), .ranks = 1, .gpu_uuid = uuid});
}

int main(void)
{
    double marks_s[STEPS], driver_s[STEPS];
    ws_job *job = open_job();
    CUevent event;

    if (!job || cuEventCreate(&event, CU_EVENT_DEFAULT)) {
        fputs("usage: wattshed simulate --gpus 1 -- wattshed run -- bench-marks\n", stderr);
        return EXIT_FAILURE;
    }
    for (int step = 0; step < STEPS; step++) {
        double start_s = clock_now_s();
        mark_step(job);
        double middle_s = clock_now_s();
        call_driver_alike(event);
        marks_s[step] = middle_s - start_s;
        driver_s[step] = clock_now_s() - middle_s;
        clock_sleep(REST_S);
    }
    cuEventDestroy_v2(event);
    ws_job_close(job);
    show("C API", marks_s);
    show("  of which the stand-in driver", driver_s);
    return EXIT_SUCCESS;
}

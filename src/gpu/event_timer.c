#include "gpu/event_timer.h"

static bool succeeded(struct event_timer *watch, CUresult code)
{
    if (code != CUDA_SUCCESS)
        watch->failure = code;
    return code == CUDA_SUCCESS;
}

static bool is_capturing(struct event_timer *watch, CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult code = watch->cuda.cuStreamIsCapturing(stream, &status);

    return code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || !succeeded(watch, code) ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool event_timer_open(struct event_timer *timer, struct error *error)
{
    return cuda_load(&timer->cuda, error);
}

bool event_timer_find_gpu(const struct event_timer *timer, char uuid[static BARE_UUID_SIZE])
{
    CUdevice device;

    return timer->cuda.cuCtxGetDevice && timer->cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS &&
           cuda_uuid(&timer->cuda, device, uuid);
}

bool event_timer_suits_thread(const struct event_timer *watch)
{
    CUcontext context = NULL;

    return watch->cuda.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context &&
           (!watch->context || watch->context == context);
}

int event_timer_reserve(struct event_timer *watch, void *stream)
{
    unsigned long dropped = watch->dropped;
    int slot = (int)(dropped % EVENT_TIMER_SLOTS);

    /* The last event picked is the start of the next lap, so its slot is not free yet. */
    if (watch->failure || dropped - watch->picked >= EVENT_TIMER_SLOTS - 1 ||
        is_capturing(watch, stream))
        return -1;
    if (!watch->context && !succeeded(watch, watch->cuda.cuCtxGetCurrent(&watch->context)))
        return -1;
    if (!watch->events[slot] &&
        !succeeded(watch, watch->cuda.cuEventCreate(&watch->events[slot], CU_EVENT_DEFAULT)))
        return -1;
    return slot;
}

bool event_timer_drop(struct event_timer *watch, void *stream)
{
    CUevent event = watch->events[watch->dropped % EVENT_TIMER_SLOTS];

    if (!succeeded(watch, watch->cuda.cuEventRecord(event, stream)))
        return false;
    watch->dropped++;
    return true;
}

/* Outside relaxed mode, a query from this thread would break a graph capture in any other. */
static CUresult adopt_context(struct event_timer *watch)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult code = watch->cuda.cuThreadExchangeStreamCaptureMode(&mode);

    if (code == CUDA_SUCCESS)
        code = watch->cuda.cuCtxSetCurrent(watch->context);
    watch->adopted = code == CUDA_SUCCESS;
    return code;
}

static CUresult time_lap(struct event_timer *watch, unsigned long lap, float *elapsed_ms)
{
    CUevent event = watch->events[lap % EVENT_TIMER_SLOTS];
    CUresult code = watch->adopted ? CUDA_SUCCESS : adopt_context(watch);

    if (code == CUDA_SUCCESS)
        code = watch->cuda.cuEventQuery(event);
    if (code != CUDA_SUCCESS || lap == 0)
        return code;
    return watch->cuda.cuEventElapsedTime(elapsed_ms, watch->events[(lap - 1) % EVENT_TIMER_SLOTS],
                                          event);
}

enum lap event_timer_pick(struct event_timer *watch, int *slot, double *since_last_s,
                          struct error *error)
{
    unsigned long lap = watch->picked;
    CUresult code = watch->failure;
    float elapsed_ms = 0;

    if (code == CUDA_SUCCESS)
        code = lap == watch->dropped ? CUDA_ERROR_NOT_READY : time_lap(watch, lap, &elapsed_ms);
    /* A process that exits without closing its job shuts the driver down under this thread. */
    if (code == CUDA_ERROR_NOT_READY || code == CUDA_ERROR_DEINITIALIZED)
        return LAP_NOT_YET;
    if (code != CUDA_SUCCESS) {
        watch->failure = code;
        error_set(error, false, "the job's CUDA stream cannot be timed (CUDA error %u)", code);
        return LAP_FAILED;
    }
    *slot = (int)(lap % EVENT_TIMER_SLOTS);
    *since_last_s = elapsed_ms / 1e3;
    watch->picked++;
    return LAP_DONE;
}

void event_timer_close(struct event_timer *watch)
{
    for (int slot = 0; slot < EVENT_TIMER_SLOTS && watch->events[slot]; slot++)
        watch->cuda.cuEventDestroy_v2(watch->events[slot]);
}

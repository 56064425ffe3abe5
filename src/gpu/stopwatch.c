#include "gpu/stopwatch.h"

static bool succeeded(struct stopwatch *watch, CUresult code)
{
    if (code != CUDA_SUCCESS)
        watch->failure = code;
    return code == CUDA_SUCCESS;
}

static bool is_capturing(struct stopwatch *watch, CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult code = watch->cuda.cuStreamIsCapturing(stream, &status);

    return code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || !succeeded(watch, code) ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool stopwatch_suits_thread(const struct stopwatch *watch)
{
    CUcontext context = NULL;

    return watch->cuda.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context &&
           (!watch->context || watch->context == context);
}

int stopwatch_reserve(struct stopwatch *watch, void *stream)
{
    unsigned long dropped = watch->dropped;
    int slot = (int)(dropped % STOPWATCH_SLOTS);

    /* The last event picked is the start of the next lap, so its slot is not free yet. */
    if (watch->failure || dropped - watch->picked >= STOPWATCH_SLOTS - 1 ||
        is_capturing(watch, stream))
        return -1;
    if (!watch->context && !succeeded(watch, watch->cuda.cuCtxGetCurrent(&watch->context)))
        return -1;
    if (!watch->events[slot] &&
        !succeeded(watch, watch->cuda.cuEventCreate(&watch->events[slot], CU_EVENT_DEFAULT)))
        return -1;
    return slot;
}

bool stopwatch_drop(struct stopwatch *watch, void *stream)
{
    CUevent event = watch->events[watch->dropped % STOPWATCH_SLOTS];

    if (!succeeded(watch, watch->cuda.cuEventRecord(event, stream)))
        return false;
    watch->dropped++;
    return true;
}

/* Outside relaxed mode, a query from this thread would break a graph capture in any other. */
static CUresult adopt_context(struct stopwatch *watch)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult code = watch->cuda.cuThreadExchangeStreamCaptureMode(&mode);

    if (code == CUDA_SUCCESS)
        code = watch->cuda.cuCtxSetCurrent(watch->context);
    watch->adopted = code == CUDA_SUCCESS;
    return code;
}

static CUresult time_lap(struct stopwatch *watch, unsigned long lap, float *elapsed_ms)
{
    CUevent event = watch->events[lap % STOPWATCH_SLOTS];
    CUresult code = watch->adopted ? CUDA_SUCCESS : adopt_context(watch);

    if (code == CUDA_SUCCESS)
        code = watch->cuda.cuEventQuery(event);
    if (code != CUDA_SUCCESS || lap == 0)
        return code;
    return watch->cuda.cuEventElapsedTime(elapsed_ms, watch->events[(lap - 1) % STOPWATCH_SLOTS],
                                          event);
}

enum lap stopwatch_pick(struct stopwatch *watch, int *slot, double *since_last_s,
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
    *slot = (int)(lap % STOPWATCH_SLOTS);
    *since_last_s = elapsed_ms / 1e3;
    watch->picked++;
    return LAP_DONE;
}

void stopwatch_close(struct stopwatch *watch)
{
    for (int slot = 0; slot < STOPWATCH_SLOTS && watch->events[slot]; slot++)
        watch->cuda.cuEventDestroy_v2(watch->events[slot]);
}

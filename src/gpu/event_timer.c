#include "gpu/event_timer.h"

static bool succeeded(struct event_timer *timer, CUresult code)
{
    if (code != CUDA_SUCCESS)
        timer->failure = code;
    return code == CUDA_SUCCESS;
}

static bool is_capturing(struct event_timer *timer, CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUresult code = timer->cuda.cuStreamIsCapturing(stream, &status);

    return code == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || !succeeded(timer, code) ||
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

bool event_timer_suits_thread(const struct event_timer *timer)
{
    CUcontext context = NULL;

    return timer->cuda.cuCtxGetCurrent(&context) == CUDA_SUCCESS && context &&
           (!timer->context || timer->context == context);
}

int event_timer_reserve(struct event_timer *timer, void *stream)
{
    unsigned long recorded = timer->recorded;
    int slot = (int)(recorded % EVENT_TIMER_SLOTS);

    /* The last event collected starts the next interval, so its slot is not free yet. */
    if (timer->failure || recorded - timer->completed >= EVENT_TIMER_SLOTS - 1 ||
        is_capturing(timer, stream))
        return -1;
    if (!timer->context && !succeeded(timer, timer->cuda.cuCtxGetCurrent(&timer->context)))
        return -1;
    if (!timer->events[slot] &&
        !succeeded(timer, timer->cuda.cuEventCreate(&timer->events[slot], CU_EVENT_DEFAULT)))
        return -1;
    return slot;
}

bool event_timer_record(struct event_timer *timer, void *stream)
{
    CUevent event = timer->events[timer->recorded % EVENT_TIMER_SLOTS];

    if (!succeeded(timer, timer->cuda.cuEventRecord(event, stream)))
        return false;
    timer->recorded++;
    return true;
}

/* Outside relaxed mode, a query from this thread would break a graph capture in any other. */
static CUresult adopt_context(struct event_timer *timer)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult code = timer->cuda.cuThreadExchangeStreamCaptureMode(&mode);

    if (code == CUDA_SUCCESS)
        code = timer->cuda.cuCtxSetCurrent(timer->context);
    timer->adopted = code == CUDA_SUCCESS;
    return code;
}

static CUresult time_event(struct event_timer *timer, unsigned long index, float *elapsed_ms)
{
    CUevent event = timer->events[index % EVENT_TIMER_SLOTS];
    CUresult code = timer->adopted ? CUDA_SUCCESS : adopt_context(timer);

    if (code == CUDA_SUCCESS)
        code = timer->cuda.cuEventQuery(event);
    if (code != CUDA_SUCCESS || index == 0)
        return code;
    return timer->cuda.cuEventElapsedTime(elapsed_ms,
                                          timer->events[(index - 1) % EVENT_TIMER_SLOTS], event);
}

enum timer_status event_timer_next(struct event_timer *timer, int *slot, double *since_last_s,
                                   struct error *error)
{
    unsigned long index = timer->completed;
    CUresult code = timer->failure;
    float elapsed_ms = 0;

    if (code == CUDA_SUCCESS)
        code =
            index == timer->recorded ? CUDA_ERROR_NOT_READY : time_event(timer, index, &elapsed_ms);
    /* A process that exits without closing its job shuts the driver down under this thread. */
    if (code == CUDA_ERROR_NOT_READY || code == CUDA_ERROR_DEINITIALIZED)
        return TIMER_PENDING;
    if (code != CUDA_SUCCESS) {
        timer->failure = code;
        error_set(error, false, "the job's CUDA stream cannot be timed (CUDA error %u)", code);
        return TIMER_FAILED;
    }
    *slot = (int)(index % EVENT_TIMER_SLOTS);
    *since_last_s = elapsed_ms / 1e3;
    timer->completed++;
    return TIMER_PASSED;
}

void event_timer_close(struct event_timer *timer)
{
    for (int slot = 0; slot < EVENT_TIMER_SLOTS && timer->events[slot]; slot++)
        timer->cuda.cuEventDestroy_v2(timer->events[slot]);
}

/*
 * The library that the CUDA driver injects under `run --kernels`. CUPTI has room for one profiler,
 * and each thing that it reports slows the job, so it is held only as far as some rank needs it.
 */
#include <pthread.h>
#include <stdlib.h>

#include "gpu/tracer/launches.h"

int InitializeInjection(void);

struct cupti cupti;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int users[TRACING_LEVELS];
static enum tracing level;
static atomic_bool exiting; /* so CUPTI may be shutting down under a rank that was never closed */
static CUpti_SubscriberHandle subscriber;

static bool start_listening(struct error *error)
{
    if (!cupti_load(&cupti, error) ||
        !CUPTI_CALL(&cupti, error, cuptiSubscribe, &subscriber, note_launch, NULL))
        return false;
    level = TRACE_LAUNCHES;
    return listen_for_launches(subscriber, error);
}

static bool start_timing(struct error *error)
{
    level = TRACE_TIMES;
    return CUPTI_CALL(&cupti, error, cuptiActivityRegisterCallbacks, allocate_buffer, note_times) &&
           CUPTI_CALL(&cupti, error, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
           CUPTI_CALL(&cupti, error, cuptiActivityEnable, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
}

/* Buffers that stayed with CUPTI would be handed to the next profiler to free. */
static void stop_timing(void)
{
    cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    level = TRACE_LAUNCHES;
}

static bool move_to(enum tracing wanted, struct error *error)
{
    if (level == TRACE_TIMES && wanted < TRACE_TIMES)
        stop_timing();
    if (level == TRACE_LAUNCHES && wanted == TRACE_NOTHING) {
        cupti.cuptiUnsubscribe(subscriber);
        level = TRACE_NOTHING;
    }
    return (level >= TRACE_LAUNCHES || wanted < TRACE_LAUNCHES || start_listening(error)) &&
           (level >= wanted || start_timing(error));
}

static enum tracing most_wanted(void)
{
    return users[TRACE_TIMES]      ? TRACE_TIMES
           : users[TRACE_LAUNCHES] ? TRACE_LAUNCHES
                                   : TRACE_NOTHING;
}

static bool ask(enum tracing was, enum tracing wanted, struct error *error)
{
    struct error unused;

    pthread_mutex_lock(&mutex);
    users[was]--;
    users[wanted]++;
    bool moved = exiting || move_to(most_wanted(), error);
    if (!moved) {
        users[wanted]--;
        move_to(most_wanted(), &unused);
    }
    pthread_mutex_unlock(&mutex);
    return moved;
}

static void collect(void)
{
    pthread_mutex_lock(&mutex);
    if (level == TRACE_TIMES && !exiting)
        cupti.cuptiActivityFlushAll(0);
    pthread_mutex_unlock(&mutex);
}

/* It takes no lock, which a thread that a fork has left behind could hold for ever. */
static void note_exit(void)
{
    exiting = true;
}

struct launch_log LAUNCH_LOG;

/* Subscribing now lets CUPTI see graphs being made. On failure, a rank that asks is told why. */
int InitializeInjection(void)
{
    struct error unused;

    pthread_mutex_lock(&mutex);
    LAUNCH_LOG.ask = ask;
    LAUNCH_LOG.collect = collect;
    if (level == TRACE_NOTHING && !move_to(TRACE_LAUNCHES, &unused))
        move_to(TRACE_NOTHING, &unused);
    atexit(note_exit);
    pthread_mutex_unlock(&mutex);
    return 1;
}

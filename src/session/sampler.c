#include "session/sampler.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"

#define START_PATIENCE_S 5
#define START_POLL_S 0.002
#define COUNTER_LAG_S 0.1
enum { STOP_PATIENCE_S = 1 };

/*
 * All threads poll at the same times, so that the GPUs are read together. Returns whether to go on.
 */
static bool await_next_poll(struct sampler *sampler)
{
    double polls = floor((clock_now_s() - sampler->first_s) / sampler->poll_s) + 1;
    double due_s = sampler->first_s + polls * sampler->poll_s;

    pthread_mutex_lock(&sampler->mutex);
    while (!sampler->stopping && clock_now_s() < due_s)
        thread_wait(&sampler->stopped, &sampler->mutex, due_s);
    bool stopping = sampler->stopping;
    pthread_mutex_unlock(&sampler->mutex);
    return !stopping;
}

static void *sample(void *argument)
{
    const struct sampling_thread *thread = argument;

    if (!sensor_start(thread->sensor))
        return NULL;
    do
        sensor_poll(thread->sensor, clock_now_s());
    while (await_next_poll(thread->sampler));
    sensor_poll(thread->sensor, clock_now_s());
    sensor_finish(thread->sensor);
    return NULL;
}

void sampler_extend(struct sampler *sampler, struct recorder *recorder)
{
    for (; sampler->count < recorder->gpu_count; sampler->count++) {
        struct sampling_thread *thread = &sampler->threads[sampler->count];

        *thread = (struct sampling_thread){.sampler = sampler,
                                           .sensor = recorder->gpus[sampler->count].sensor};
        thread->started = thread_start(&thread->id, sample, thread, "wattshed-gpu");
    }
}

void sampler_start(struct sampler *sampler, struct recorder *recorder)
{
    *sampler = (struct sampler){.poll_s = recorder->sensor_group.poll_s,
                                .first_s = clock_now_s(),
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    thread_init_condition(&sampler->stopped);
    sampler_extend(sampler, recorder);
    for (int i = 0; i < sampler->count; i++)
        while (sensor_status(sampler->threads[i].sensor).state == SENSOR_STARTING &&
               clock_now_s() < sampler->first_s + START_PATIENCE_S)
            clock_sleep(START_POLL_S);
}

bool sampler_stop(struct sampler *sampler, struct recorder *recorder)
{
    bool joined = true;

    clock_sleep(COUNTER_LAG_S);
    pthread_mutex_lock(&sampler->mutex);
    sampler->stopping = true;
    pthread_cond_broadcast(&sampler->stopped);
    pthread_mutex_unlock(&sampler->mutex);

    double until_s = clock_now_s() + STOP_PATIENCE_S;
    for (int i = 0; i < sampler->count; i++) {
        const struct sampling_thread *thread = &sampler->threads[i];
        if (thread->started && thread_join(thread->id, until_s))
            continue;
        recorder_give_up(recorder, i, clock_now_s());
        joined = false;
    }
    return joined;
}

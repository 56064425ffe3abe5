/* A thread for each of a recorder's sensors, so that a GPU that hangs holds up no other. */
#pragma once

#include "session/recorder.h"

struct sampling_thread {
    struct sampler *sampler;
    struct sensor *sensor;
    pthread_t id;
    bool started;
};

struct sampler {
    double poll_s, first_s;
    pthread_mutex_t mutex;
    pthread_cond_t stopped;
    bool stopping;
    int count;
    struct sampling_thread threads[VISIBLE_GPUS_MAX];
};

/* Returns once each GPU has a first reading, or has kept the job waiting long enough. */
void sampler_start(struct sampler *sampler, struct recorder *recorder);

/* Starts on any sensors that the recorder has added since. */
void sampler_extend(struct sampler *sampler, struct recorder *recorder);

/*
 * Takes the last readings. Returns false if a thread is stuck in the driver: neither the sampler
 * nor the recorder may then be freed.
 */
bool sampler_stop(struct sampler *sampler, struct recorder *recorder);

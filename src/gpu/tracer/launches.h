/* CUPTI's callbacks, which fill the launch log. They make no CUDA call: CUPTI allows none there. */
#pragma once

#include "gpu/launch_log.h"
#include "gpu/tracer/cupti_library.h"

extern struct launch_log LAUNCH_LOG;
extern struct cupti cupti;

/* Has the subscriber told of each call that launches something. */
bool listen_for_launches(CUpti_SubscriberHandle subscriber, struct error *error);

void CUPTIAPI note_launch(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void *data);
void CUPTIAPI allocate_buffer(uint8_t **buffer, size_t *size, size_t *records);
void CUPTIAPI note_times(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                         size_t filled);

/* Carries microbatches' sizes from the training thread to the polling thread, without a lock. */
#pragma once

#include <stdatomic.h>

#include "policy/energy/step.h"

enum { SIZE_QUEUE_SLOTS = 4096 };

struct announcement {
    long step;
    int microbatch;
    struct batch_size size;
};

/* A zeroed queue is empty. */
struct size_queue {
    struct announcement items[SIZE_QUEUE_SLOTS];
    atomic_ulong added, taken;
};

/* A full queue drops it, and that microbatch's size stays unknown. */
static inline void size_queue_add(struct size_queue *queue, struct announcement item)
{
    if (queue->added - queue->taken == SIZE_QUEUE_SLOTS)
        return;
    queue->items[queue->added % SIZE_QUEUE_SLOTS] = item;
    queue->added++;
}

/* Takes the oldest, unless it is for a step after `last_step`. */
static inline bool size_queue_take(struct size_queue *queue, long last_step,
                                   struct announcement *item)
{
    if (queue->taken == queue->added)
        return false;
    *item = queue->items[queue->taken % SIZE_QUEUE_SLOTS];
    queue->taken += item->step <= last_step;
    return item->step <= last_step;
}

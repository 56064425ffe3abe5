#include "gpu/parallel.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"

struct task_thread {
    struct task_thread *next;
    pthread_t id;
    void (*run)(void *task);
    void *original;
    max_align_t task[];
};

static void *run_task(void *argument)
{
    struct task_thread *thread = argument;

    thread->run(thread->task);
    return NULL;
}

bool parallel_run(void (*run)(void *task), void *tasks, size_t size, int count, double timeout_s,
                  struct error *error)
{
    struct task_thread *started = NULL;
    bool ok = true;

    for (int i = 0; i < count; i++) {
        struct task_thread *thread = malloc(sizeof *thread + size);

        if (thread) {
            *thread =
                (struct task_thread){started, .run = run, .original = (char *)tasks + i * size};
            memcpy(thread->task, thread->original, size);
        }
        if (thread && thread_start(&thread->id, run_task, thread, "wattshed-gpu")) {
            started = thread;
        } else {
            ok = fail(error, "cannot start a thread");
            free(thread);
        }
    }

    double until_s = clock_now_s() + timeout_s;
    for (struct task_thread *thread = started, *next; thread; thread = next) {
        next = thread->next;
        if (!thread_join(thread->id, until_s))
            continue; /* it keeps its memory, in case it ever returns */
        memcpy(thread->original, thread->task, size);
        free(thread);
    }
    return ok;
}

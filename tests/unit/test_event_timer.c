#include "support/machine.h"

#include <stdlib.h>

#include "gpu/event_timer.h"
#include "gpu/launch_log.h"

static struct event_timer *new_watch(struct arena *arena)
{
    struct event_timer *timer = NEW(arena, struct event_timer, 1);
    struct error error;

    assert_ok(event_timer_open(timer, &error), &error);
    machine_use_gpu(0);
    return timer;
}

static bool drop(struct event_timer *timer)
{
    return event_timer_reserve(timer, NULL) >= 0 && event_timer_record(timer, NULL);
}

static enum timer_status pick(struct event_timer *timer, double *seconds)
{
    struct error error;
    int slot;

    return event_timer_next(timer, &slot, seconds, &error);
}

TEST(events_come_in_stream_time_however_far_the_host_runs_ahead)
{
    SCRATCH(arena);
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct event_timer *timer = new_watch(&arena);
    double seconds;

    assert_true(drop(timer));
    ws_sim_launch(NULL, WS_SIM_FORWARD, 2);
    assert_true(drop(timer));
    assert_int_equal(pick(timer, &seconds), TIMER_PASSED);
    machine_run_until(world, 1.9);
    assert_int_equal(pick(timer, &seconds), TIMER_PENDING);
    machine_run_until(world, 9);
    assert_int_equal(pick(timer, &seconds), TIMER_PASSED);
    assert_near(seconds, world->gpus[0].busy_s, 1e-6);
    assert_int_equal(world->gpus[0].synchronisations, 0);
    event_timer_close(timer);
}

/* A launch that is compiled for per-thread streams names its own as NULL, and a mark may not. */
TEST(every_handle_of_a_default_stream_is_the_same_stream)
{
    SCRATCH(arena);
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct event_timer *timer = new_watch(&arena);
    void *const handles[] = {NULL, (void *)1, (void *)2};

    for (int i = 0; i < COUNT_OF(handles); i++) {
        assert_true(event_timer_reserve(timer, handles[i]) >= 0 &&
                    event_timer_record(timer, handles[i]));
        assert_null(plain_stream(handles[i]));
    }
    assert_int_equal(world->gpus[0].enqueued, COUNT_OF(handles));
    event_timer_close(timer);
}

TEST(a_full_ring_drops_marks_rather_than_wait)
{
    SCRATCH(arena);
    double seconds;
    int recorded = 0;

    machine_start(machine_setup(1, 1));
    struct event_timer *timer = new_watch(&arena);
    while (drop(timer))
        recorded++;
    assert_int_equal(recorded, EVENT_TIMER_SLOTS - 1);
    assert_int_equal(pick(timer, &seconds), TIMER_PASSED);
    assert_true(drop(timer));
    event_timer_close(timer);
}

static void *pick_in_thread(void *timer)
{
    double seconds;

    return pick(timer, &seconds) == TIMER_PASSED ? timer : NULL;
}

static void *query_in_thread(void *timer)
{
    return cuEventQuery(((struct event_timer *)timer)->events[0]) == CUDA_SUCCESS ? timer : NULL;
}

/* Runs a thread during a capture, and returns how the capture ends. */
static CUresult capture_beside(void *(*run)(void *), struct event_timer *timer, bool should_succeed)
{
    pthread_t thread;
    CUgraph graph;
    void *result;

    assert_int_equal(cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    assert_false(drop(timer));
    assert_int_equal(pthread_create(&thread, NULL, run, timer), 0);
    pthread_join(thread, &result);
    assert_int_equal(result != NULL, should_succeed);
    return cuStreamEndCapture(NULL, &graph);
}

TEST(a_graph_capture_survives_the_event_timer_but_not_a_plain_query)
{
    SCRATCH(arena);

    machine_start(machine_setup(1, 1));
    struct event_timer *timer = new_watch(&arena);
    assert_true(drop(timer));
    assert_int_equal(capture_beside(pick_in_thread, timer, true), CUDA_SUCCESS);
    assert_int_equal(capture_beside(query_in_thread, timer, false),
                     CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    event_timer_close(timer);
}

RUN_TESTS(T(events_come_in_stream_time_however_far_the_host_runs_ahead),
          T(every_handle_of_a_default_stream_is_the_same_stream),
          T(a_full_ring_drops_marks_rather_than_wait),
          T(a_graph_capture_survives_the_event_timer_but_not_a_plain_query))

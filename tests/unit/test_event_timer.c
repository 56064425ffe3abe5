#include "support/machine.h"

#include <stdlib.h>

#include "gpu/event_timer.h"
#include "gpu/launch_log.h"

static struct event_timer *new_watch(struct arena *arena)
{
    struct event_timer *watch = NEW(arena, struct event_timer, 1);
    struct error error;

    assert_ok(event_timer_open(watch, &error), &error);
    machine_use_gpu(0);
    return watch;
}

static bool drop(struct event_timer *watch)
{
    return event_timer_reserve(watch, NULL) >= 0 && event_timer_drop(watch, NULL);
}

static enum lap pick(struct event_timer *watch, double *seconds)
{
    struct error error;
    int slot;

    return event_timer_pick(watch, &slot, seconds, &error);
}

TEST(laps_come_in_stream_time_however_far_the_host_runs_ahead)
{
    SCRATCH(arena);
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct event_timer *watch = new_watch(&arena);
    double seconds;

    assert_true(drop(watch));
    ws_sim_launch(NULL, WS_SIM_FORWARD, 2);
    assert_true(drop(watch));
    assert_int_equal(pick(watch, &seconds), LAP_DONE);
    machine_run_until(world, 1.9);
    assert_int_equal(pick(watch, &seconds), LAP_NOT_YET);
    machine_run_until(world, 9);
    assert_int_equal(pick(watch, &seconds), LAP_DONE);
    assert_near(seconds, world->gpus[0].busy_s, 1e-6);
    assert_int_equal(world->gpus[0].synchronisations, 0);
    event_timer_close(watch);
}

/* A launch that is compiled for per-thread streams names its own as NULL, and a mark may not. */
TEST(every_handle_of_a_default_stream_is_the_same_stream)
{
    SCRATCH(arena);
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct event_timer *watch = new_watch(&arena);
    void *const handles[] = {NULL, (void *)1, (void *)2};

    for (int i = 0; i < COUNT_OF(handles); i++) {
        assert_true(event_timer_reserve(watch, handles[i]) >= 0 &&
                    event_timer_drop(watch, handles[i]));
        assert_null(plain_stream(handles[i]));
    }
    assert_int_equal(world->gpus[0].enqueued, COUNT_OF(handles));
    event_timer_close(watch);
}

TEST(a_full_ring_drops_marks_rather_than_wait)
{
    SCRATCH(arena);
    double seconds;
    int dropped = 0;

    machine_start(machine_setup(1, 1));
    struct event_timer *watch = new_watch(&arena);
    while (drop(watch))
        dropped++;
    assert_int_equal(dropped, EVENT_TIMER_SLOTS - 1);
    assert_int_equal(pick(watch, &seconds), LAP_DONE);
    assert_true(drop(watch));
    event_timer_close(watch);
}

static void *pick_in_thread(void *watch)
{
    double seconds;

    return pick(watch, &seconds) == LAP_DONE ? watch : NULL;
}

static void *query_in_thread(void *watch)
{
    return cuEventQuery(((struct event_timer *)watch)->events[0]) == CUDA_SUCCESS ? watch : NULL;
}

/* Runs a thread during a capture, and returns how the capture ends. */
static CUresult capture_beside(void *(*run)(void *), struct event_timer *watch, bool should_succeed)
{
    pthread_t thread;
    CUgraph graph;
    void *result;

    assert_int_equal(cuStreamBeginCapture_v2(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    assert_false(drop(watch));
    assert_int_equal(pthread_create(&thread, NULL, run, watch), 0);
    pthread_join(thread, &result);
    assert_int_equal(result != NULL, should_succeed);
    return cuStreamEndCapture(NULL, &graph);
}

TEST(a_graph_capture_survives_the_event_timer_but_not_a_plain_query)
{
    SCRATCH(arena);

    machine_start(machine_setup(1, 1));
    struct event_timer *watch = new_watch(&arena);
    assert_true(drop(watch));
    assert_int_equal(capture_beside(pick_in_thread, watch, true), CUDA_SUCCESS);
    assert_int_equal(capture_beside(query_in_thread, watch, false),
                     CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    event_timer_close(watch);
}

RUN_TESTS(T(laps_come_in_stream_time_however_far_the_host_runs_ahead),
          T(every_handle_of_a_default_stream_is_the_same_stream),
          T(a_full_ring_drops_marks_rather_than_wait),
          T(a_graph_capture_survives_the_event_timer_but_not_a_plain_query))

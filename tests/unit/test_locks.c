/* A clock that somebody has locked by hand gets no call, and nothing else is taken for one. */
#include "support/machine.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/client/requests.h"
#include "daemon/lease.h"

#define READING_S 0.025

static struct sim_world *world;
static struct daemon_context daemon_context;
static struct lease lease;
static double reading_s;

static void start(const char *model, double limit_w, const char *fault)
{
    struct path runtime = scratch_path("runtime");
    struct sim_setup setup = machine_setup(1, 1);
    struct error error;

    setup.model = model;
    setup.limit_w = limit_w;
    setup.settling_s = 0.2;
    world = machine_start(setup);
    if (fault)
        machine_add_fault(world, fault);
    folder_remove(runtime.text);
    daemon_context.config = (struct config){0};
    assert_ok(driver_start(&daemon_context.driver, &error), &error);
    assert_ok(journal_open(runtime.text, &daemon_context.journal, &error), &error);
    lease = (struct lease){.daemon_context = &daemon_context};
}

static void lock_by_hand(enum clock_kind kind, int floor_mhz, int top_mhz)
{
    struct device device;
    struct error error;

    assert_ok(device_open_index(&daemon_context.driver, 0, &device, &error), &error);
    assert_int_equal(device_lock(&device, kind, (struct clock_lock){floor_mhz, top_mhz}, &error),
                     CHANGE_MADE);
    machine_run_until(world, world->now_s + 1);
    world->gpus->setter_calls = 0;
}

/* Returns "done", or the trouble. */
static struct error ask(json_t *request)
{
    json_t *reply = lease_answer(&lease, request);
    struct error answer;

    TEXT_COPY(answer.text, message_type(reply) == MESSAGE_DONE ? "done" : read_trouble(reply));
    json_decref(request);
    json_decref(reply);
    return answer;
}

static void take_lease(void)
{
    assert_string_equal(ask(message_lease(world->gpus->uuid)).text, "done");
    reading_s = clock_now_s();
}

static void end_lease(void)
{
    struct error error;

    assert_ok(lease_end(&lease, &error), &error);
}

/* Reads the clocks meanwhile, as the daemon's monitor does. */
static void pass_time(double seconds)
{
    for (double until_s = world->now_s + seconds; world->now_s < until_s;) {
        machine_run_until(world, world->now_s + READING_S);
        reading_s += READING_S;

        struct clock_reading reading = device_read_clocks(&lease.device, reading_s);
        if (lease_watches_clocks(&lease))
            lease_take_reading(&lease, &reading);
    }
}

static void launch(enum ws_sim_work work, double seconds)
{
    assert_true(
        sim_enqueue(world, world->gpus, (struct sim_item){SIM_WORK, work, .seconds = seconds}));
}

static void launch_steps(void)
{
    for (int step = 0; step < 40; step++) {
        launch(WS_SIM_BACKWARD, 0.3);
        launch(WS_SIM_OPTIMIZER, 0.03);
    }
}

TEST(a_locked_clock_is_refused_with_the_remedy_and_the_power_limit_is_still_of_use)
{
    static const struct {
        const char *model, *fault;
        int floor_mhz, top_mhz;
    } cases[] = {
        {"a100", NULL, 1005, 1005},        {"a100", NULL, 210, 1005},  {"a100", NULL, 1350, 1350},
        {"a100", NULL, 1395, 1395},        {"h100", NULL, 1410, 1410}, {"h100", NULL, 1905, 1905},
        {"gddr", "low-boost", 1500, 1500},
    };

    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        int top_mhz = cases[i / 2].top_mhz;
        bool leased_first = i % 2;

        set_case("case %d", i);
        start(cases[i / 2].model, NAN, cases[i / 2].fault);
        if (leased_first)
            take_lease();
        lock_by_hand(CORE_CLOCK, cases[i / 2].floor_mhz, top_mhz);
        if (leased_first)
            pass_time(READING_S);
        launch_steps();
        if (!leased_first)
            take_lease();
        pass_time(1);
        assert_contains(ask(message_clock(900)).text,
                        phrase_format("locked_core_clock = %d ", top_mhz).text);
        assert_string_equal(ask(message_clock(0)).text, "done");
        assert_int_equal(world->gpus->setter_calls, 0);

        assert_string_equal(ask(message_limit(250)).text, "done");
        assert_near(world->gpus->limit_w, 250, 0);
        end_lease();
        machine_run_until(world, world->now_s + 1);
        assert_int_equal(world->core_mhz[world->gpus->clock], top_mhz);
    }
}

TEST(a_lock_above_the_throttled_clock_shows_before_the_work_begins)
{
    start("h100", 300, NULL);
    lock_by_hand(CORE_CLOCK, 1800, 1800);
    take_lease();
    launch(WS_SIM_BACKWARD, 10);
    pass_time(1);
    assert_contains(ask(message_clock(900)).text, "locked_core_clock = 1800 ");
    end_lease();
}

TEST(a_gpu_that_is_throttled_or_never_reaches_its_top_clock_is_not_taken_for_locked)
{
    static const struct {
        const char *model, *fault;
        double limit_w;
    } cases[] = {{"a100", NULL, NAN},        {"a100", NULL, 120},
                 {"h100", NULL, NAN},        {"gddr", "low-boost", NAN},
                 {"gddr", "low-boost", 150}, {"a100", "nvmlDeviceGetClockInfo", NAN}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_case("case %d", i);
        start(cases[i].model, cases[i].limit_w, cases[i].fault);
        launch_steps();
        take_lease();
        pass_time(1);
        assert_string_equal(ask(message_clock(900)).text, "done");
        assert_true(world->gpus->locked);
        end_lease();
    }
}

TEST(a_request_that_comes_too_soon_to_tell_makes_no_call_on_a_locked_gpu)
{
    start("a100", NAN, NULL);
    lock_by_hand(CORE_CLOCK, 1005, 1005);
    take_lease();
    assert_string_equal(ask(message_clock(900)).text, "done");
    pass_time(5);
    launch_steps();
    pass_time(1);
    assert_contains(ask(message_clock(915)).text, "nvidia-smi -rgc");
    end_lease();
    assert_int_equal(world->gpus->setter_calls, 0);
}

TEST(the_last_leases_lock_is_not_taken_for_somebodys_while_it_lifts)
{
    start("a100", NAN, NULL);
    launch_steps();
    take_lease();
    assert_string_equal(ask(message_clock(900)).text, "done");
    pass_time(1);
    end_lease();
    take_lease();
    assert_string_equal(ask(message_clock(1200)).text, "done");
    pass_time(0.5);
    assert_int_equal(world->core_mhz[world->gpus->clock], 1200);
    end_lease();
}

TEST(a_lock_that_the_settings_name_is_worked_beneath_but_a_lower_one_is_left_alone)
{
    for (int mhz = 1005; mhz <= 1275; mhz += 270) {
        start("a100", NAN, NULL);
        daemon_context.config.ranges.clocks[CORE_CLOCK].resting = (struct clock_lock){1275, 1275};
        lock_by_hand(CORE_CLOCK, mhz, mhz);
        launch_steps();
        take_lease();
        pass_time(1);
        assert_contains(ask(message_clock(900)).text, mhz == 1275 ? "done" : "has locked");
        end_lease();
        machine_run_until(world, world->now_s + 1);
        assert_int_equal(world->core_mhz[world->gpus->clock], mhz);
    }
}

TEST(a_locked_memory_clock_is_left_alone_while_the_core_clock_is_used)
{
    start("gddr", 200, NULL);
    lock_by_hand(MEMORY_CLOCK, 7001, 7001);
    launch_steps();
    take_lease();
    pass_time(1);
    assert_contains(ask(message_memory(5001)).text, "locked_memory_clock = 7001 ");
    assert_string_equal(ask(message_clock(900)).text, "done");
    end_lease();
    machine_run_until(world, world->now_s + 1);
    assert_int_equal(world->memory_mhz[world->gpus->memory_clock], 7001);
    assert_int_equal(world->gpus->setter_calls, 2);
}

/* Real GPUs do these, and simulated ones do not. */
TEST(a_gpu_that_idles_slowly_or_is_hot_is_not_taken_for_locked)
{
    struct lock_detector detector = {CORE_CLOCK, .unlocked_mhz = 1400};

    for (int second = 1; second <= 10; second++) {
        bool idle = second <= 5;

        lock_detector_add(&detector,
                          &(struct clock_reading){second, {idle ? 210 : 1200}, idle, !idle});
        assert_int_equal(lock_detector_verdict(&detector), idle ? LOCK_UNDECIDED : LOCK_ABSENT);
    }
    lock_detector_add(&detector, &(struct clock_reading){11, {600}, .idle = true});
    assert_int_equal(lock_detector_verdict(&detector), LOCK_ABSENT);
}

RUN_TESTS(T(a_locked_clock_is_refused_with_the_remedy_and_the_power_limit_is_still_of_use),
          T(a_lock_above_the_throttled_clock_shows_before_the_work_begins),
          T(a_gpu_that_is_throttled_or_never_reaches_its_top_clock_is_not_taken_for_locked),
          T(a_request_that_comes_too_soon_to_tell_makes_no_call_on_a_locked_gpu),
          T(the_last_leases_lock_is_not_taken_for_somebodys_while_it_lifts),
          T(a_lock_that_the_settings_name_is_worked_beneath_but_a_lower_one_is_left_alone),
          T(a_locked_memory_clock_is_left_alone_while_the_core_clock_is_used),
          T(a_gpu_that_idles_slowly_or_is_hot_is_not_taken_for_locked))

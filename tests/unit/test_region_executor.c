/* Region schedules: on the wire, in the pass model, and as a rank follows them. */
#include "policy/kernels/pass_model.h"
#include "rank/messages.h"
#include "rank/region_executor.h"
#include "support/support.h"

enum { LAUNCHES = 1000, ID = 7, LOW_MHZ = 900, PLAN_MHZ = 1400 };

static struct launch_log launch_log;
static struct region_executor region_executor;
static struct region_schedule region_schedule;
static const char stream, other_stream;

static void launch(const void *into, uint32_t identity)
{
    struct launch *launch = &launch_log.launches[launch_log.launched++ % LAUNCH_SLOTS];

    launch->stream = into;
    launch->identity = identity;
}

static void launch_range(int first, int end)
{
    for (int i = first; i < end; i++)
        launch(&stream, (uint32_t)i % 10);
}

/* The second half of a pass of one second runs at a low clock. */
static void write_region_schedule(void)
{
    uint32_t fingerprint = 0;

    region_schedule = (struct region_schedule){.id = ID,
                                               .signature.launches = LAUNCHES,
                                               .request_count = 1,
                                               .requests = {{0.5, {LOW_MHZ, 5001}, LAUNCHES / 2}},
                                               .release_s = 0.9};
    for (int i = 0; i < LAUNCHES; i++) {
        int check = signature_check_at(&region_schedule.signature, i + 1);

        fingerprint = fingerprint_add(fingerprint, (uint32_t)i % 10);
        if (check >= 0)
            region_schedule.signature.checks[check] = fingerprint;
    }
}

static void begin_pass(void)
{
    region_executor_close(&region_executor);
    region_executor = (struct region_executor){0};
    write_region_schedule();
    region_executor_add(&region_executor, &region_schedule);
    region_executor_begin(&region_executor, ID,
                          (struct launch_range){NULL, &stream, launch_log.launched, 0}, 0);
}

static int mhz_at(double now_s)
{
    struct clock_pair clocks = {PLAN_MHZ, 0};

    region_executor_follow(&region_executor, &launch_log, launch_log.launched, now_s);
    region_executor_override(&region_executor, now_s, &clocks);
    return clocks.core_mhz;
}

TEST(requests_follow_the_mark_and_other_streams_do_not_count)
{
    begin_pass();
    launch_range(0, 600);
    launch(&other_stream, 99);
    launch_range(600, LAUNCHES);
    assert_int_equal(mhz_at(0), PLAN_MHZ);
    assert_near(region_executor_due_s(&region_executor, 0), 0.5, 0);
    assert_int_equal(mhz_at(0.499), PLAN_MHZ);
    assert_int_equal(mhz_at(0.5), LOW_MHZ);
    assert_int_equal(mhz_at(0.9), PLAN_MHZ);
    region_executor_end(&region_executor, &launch_log, launch_log.launched, 1);
    assert_int_equal(region_executor.scheduled, 1);
    assert_int_equal(region_executor.mismatched, 0);
}

TEST(a_pass_that_waits_for_its_data_starts_with_its_first_launch)
{
    begin_pass();
    assert_int_equal(mhz_at(0.6), PLAN_MHZ);
    launch_range(0, LAUNCHES);
    assert_int_equal(mhz_at(0.7), PLAN_MHZ);
    assert_int_equal(mhz_at(1.1), PLAN_MHZ);
    assert_int_equal(mhz_at(1.21), LOW_MHZ);
}

TEST(an_unexpected_launch_ends_the_schedule_long_before_the_pass_ends)
{
    begin_pass();
    launch_range(0, 600);
    mhz_at(0);
    assert_int_equal(mhz_at(0.55), LOW_MHZ);
    launch(&stream, 99);
    launch_range(601, 605);
    assert_int_equal(mhz_at(0.56), PLAN_MHZ);
    assert_int_equal(region_executor.mismatched, 1);
}

TEST(so_does_a_stalled_host_a_pass_of_another_length_and_a_log_that_has_gone_round)
{
    static const int launches[] = {400, LAUNCHES - 1, LAUNCHES + 1, LAUNCH_SLOTS};

    for (int i = 0; i < COUNT_OF(launches); i++) {
        set_case("%d launches", launches[i]);
        begin_pass();
        launch_range(0, launches[i]);
        mhz_at(0);
        assert_int_equal(mhz_at(0.6), launches[i] == LAUNCHES - 1 ? LOW_MHZ : PLAN_MHZ);
        region_executor_end(&region_executor, &launch_log, launch_log.launched, 1);
        assert_int_equal(region_executor.mismatched, 1);
    }
}

TEST(a_region_schedule_that_has_lost_its_slot_is_not_followed)
{
    begin_pass();
    launch_range(0, LAUNCHES);
    region_schedule.id += REGION_SCHEDULE_SLOTS;
    region_executor_add(&region_executor, &region_schedule);
    mhz_at(0);
    assert_int_equal(mhz_at(0.6), PLAN_MHZ);
    region_executor_begin(&region_executor, ID, (struct launch_range){0}, 1);
    assert_null(region_executor.schedule);
}

TEST(region_schedules_and_timings_cross_the_wire_whole)
{
    SCRATCH(arena);
    struct timed_launch launches[] = {
        {"gemm", UINT32_MAX, 0.002}, {"add", 0, 0}, {"gemm", UINT32_MAX, 0.003}};
    struct region_schedule received = {0};
    struct timing timing;

    write_region_schedule();
    json_t *message = message_region_schedule(&region_schedule);
    assert_true(read_region_schedule(message, &received));
    assert_memory_equal(&received.signature, &region_schedule.signature,
                        sizeof region_schedule.signature);
    assert_int_equal(received.requests->clocks.memory_mhz, 5001);
    assert_false(read_timing(message, &arena, &timing));
    json_array_remove(json_object_get(json_object_get(message, "score"), "checks"), 0);
    assert_false(read_region_schedule(message, &received));
    json_decref(message);

    message = message_timing(&(struct timing){3, {2, BACKWARD, 0}, COUNT_OF(launches), launches});
    require(read_timing(message, &arena, &timing));
    assert_true(timing.order == 3 && op_equal(timing.op, (struct op){2, BACKWARD, 0}));
    for (int i = 0; i < COUNT_OF(launches); i++) {
        assert_string_equal(timing.launches[i].name, launches[i].name);
        assert_int_equal(timing.launches[i].identity, launches[i].identity);
        assert_true(timing.launches[i].time_s > 0);
        assert_near(timing.launches[i].time_s, launches[i].time_s, 1e-9);
    }
    json_decref(message);
}

/* One kernel of a second, which takes two at the lower core clock and three at the lower memory. */
static struct cost simulate_one_kernel(struct switch_times switch_times, int setting, double from_s,
                                       double to_s)
{
    struct clock_pair clocks[] = {{2, 2}, {1, 2}, {2, 1}, {1, 1}};
    struct cost costs[] = {{1, 100}, {2, 60}, {3, 90}, {3, 50}};
    struct kernel_table table = {1, COUNT_OF(clocks), clocks, costs};
    struct sequence sequence = {&table, table.settings, &(int){0}, 1, 0, 0};
    struct setting_request requests[] = {{from_s, setting}, {to_s, TOP_SETTING}};

    return pass_model_simulate(&sequence, switch_times, requests, COUNT_OF(requests));
}

TEST(the_model_runs_at_the_old_clock_until_a_change_acts)
{
    struct cost instant = simulate_one_kernel((struct switch_times){0, 0}, 1, 0.2, 0.6);
    struct cost lagging = simulate_one_kernel((struct switch_times){0.05, 0}, 1, 0.2, 0.6);
    struct cost queued = simulate_one_kernel((struct switch_times){0.1, 0}, 1, 0.2, 0.201);
    struct cost both = simulate_one_kernel((struct switch_times){0, 0.05}, 3, 0.2, 0.5);

    assert_near(instant.time_s, 1.2, 1e-9);
    assert_near(instant.energy_j, 0.8 * 100 + 0.2 * 60, 1e-9);
    assert_near(lagging.time_s, instant.time_s, 1e-9);
    /* A change cannot be called back, and the next waits for it. Lags average 1.1 medians. */
    assert_near(queued.time_s, 1 + 0.11 / 2, 0.001);
    /* The core's changes come first, both ways. */
    assert_near(both.time_s, 1 + 0.055 / 2 + 0.3 * 2 / 3, 0.001);
}

RUN_TESTS(T(requests_follow_the_mark_and_other_streams_do_not_count),
          T(a_pass_that_waits_for_its_data_starts_with_its_first_launch),
          T(an_unexpected_launch_ends_the_schedule_long_before_the_pass_ends),
          T(so_does_a_stalled_host_a_pass_of_another_length_and_a_log_that_has_gone_round),
          T(a_region_schedule_that_has_lost_its_slot_is_not_followed),
          T(region_schedules_and_timings_cross_the_wire_whole),
          T(the_model_runs_at_the_old_clock_until_a_change_acts))

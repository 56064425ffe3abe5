/* A process can be stopped anywhere, as by Ctrl-Z. No GPU or daemon is to blame for that time. */
#include <math.h>

#include "job/lessee.h"
#include "job/meter.h"
#include "support/port.h"
#include "support/virtual_job.h"
#include "support/virtual_measure.h"

#define STOPPED_S 200

static double stop_s;

static bool is_suspended(double now_s)
{
    return now_s > stop_s && now_s < stop_s + STOPPED_S;
}

TEST(a_job_goes_on_saving_wherever_in_a_step_it_was_stopped)
{
    static struct comparison runs;

    for (int moment = 0; moment < 12; moment++) {
        struct scenario scenario = scenario_default(1);

        stop_s = 25 + 0.05 * moment;
        set_case("stopped at %g s", stop_s);
        scenario.setup.gpus = 2;
        scenario.microbatches = 2;
        scenario.steps = 90;
        scenario.is_suspended = is_suspended;
        job_compare(&scenario, &runs);

        assert_int_equal(runs.tuned.obstacles, 0);
        assert_between(runs.tuned.truth[70].time_s, stop_s + STOPPED_S, INFINITY);
        assert_between(true_saving(&runs, 70, scenario.steps), 0.03, 1);
    }
}

/* The first poll has looked at its watch before the stop, and reads the counter after it. */
TEST(a_meter_does_not_take_a_late_reading_for_an_old_one)
{
    static struct meter meter;
    struct sim_world *world = machine_start(machine_setup(1, 1));

    meter_init(&meter, world->gpus->uuid);
    meter_poll(&meter, 0);
    machine_run_until(world, SENSOR_STALE_S + 1.05);
    meter_poll(&meter, METER_PERIOD_S);
    meter_poll(&meter, world->now_s);
    assert_int_equal(meter.state, METER_RUNNING);
}

TEST(nor_does_a_sensor)
{
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct take *take = take_start(world, 0.02);
    struct sensor *sensor = take->recorder.gpus->sensor;

    machine_run_until(world, SENSOR_STALE_S + 1.05);
    sensor_poll(sensor, 0.02);
    sensor_poll(sensor, world->now_s);
    assert_string_equal(sensor->own.trouble.text, "");
    recorder_free(&take->recorder);
}

TEST(a_recorder_that_wakes_before_its_sensors_gives_them_their_time)
{
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct take *take = take_start(world, 0.1);
    struct recorder *recorder = &take->recorder;

    take_run_until(take, 5, false);
    for (int round = 0; round < 14; round++) {
        assert_int_equal(recorder->warnings.count, round > 11);
        recorder_tend(recorder, STOPPED_S + round * RECORDER_PERIOD_S);
    }
    assert_contains(recorder->warnings.text[0], "driver is not answering");
    recorder_free(recorder);
}

TEST(a_daemon_that_was_stopped_too_gets_its_time_to_answer)
{
    struct port near, far;
    struct error error;
    int seconds = 0;

    ports_join(&near, &far);
    struct lessee lessee = {.daemon = port_link(&near), .leased = true, .wanted_mhz = 900};
    assert_ok(lessee_poll(&lessee, 0, &error), &error);
    while (lessee_poll(&lessee, STOPPED_S + seconds, &error))
        seconds++;
    assert_int_equal(seconds, 5);
    assert_contains(error.text, "wattshedd is not answering");
    ports_free(&near, &far);
}

RUN_TESTS(T(a_job_goes_on_saving_wherever_in_a_step_it_was_stopped),
          T(a_meter_does_not_take_a_late_reading_for_an_old_one), T(nor_does_a_sensor),
          T(a_recorder_that_wakes_before_its_sensors_gives_them_their_time),
          T(a_daemon_that_was_stopped_too_gets_its_time_to_answer))

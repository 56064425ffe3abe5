/* A process can be stopped anywhere, as by Ctrl-Z. No GPU or daemon is to blame for that time. */
#include "daemon/client/lease_client.h"
#include "rank/meter.h"
#include "support/port.h"
#include "support/virtual_job.h"
#include "support/virtual_session.h"

#define STOPPED_S 60

static double stop_s, resumption_s;

static bool is_suspended(double now_s)
{
    return now_s > stop_s && now_s < resumption_s;
}

static struct scenario short_job(void)
{
    struct scenario scenario = scenario_default(1);

    scenario.microbatches = 2;
    scenario.forward_s = 0.015;
    scenario.steps = 120;
    return scenario;
}

static void assert_saves_in_the_end(const struct scenario *scenario)
{
    static struct comparison runs;

    job_compare(scenario, &runs);
    struct account account = ledger_headline(&runs.tuned.history.ledger);
    double saving = true_saving(&runs, 100, scenario->steps);

    assert_int_equal(runs.tuned.obstacles, 0);
    assert_between(saving, 0.05, 1);
    assert_near(account_saving(&account).value, saving, 0.02);
}

TEST(a_job_saves_and_reports_truly_wherever_it_was_stopped)
{
    struct scenario scenario = short_job();

    scenario.is_suspended = is_suspended;
    for (int moment = 0; moment < 16; moment++) {
        stop_s = 0.1 + 1.13 * moment; /* through the baseline and the probes, and into the plan */
        resumption_s = stop_s + (moment % 2 ? 1 : STOPPED_S);
        set_case("stopped from %g s until %g s", stop_s, resumption_s);
        assert_saves_in_the_end(&scenario);
    }
}

static void hold_up_a_change(int step, struct sim_world *world)
{
    world->switch_s = step == 27 ? 2 : machine_setup(1, 1).switch_s;
}

TEST(a_clock_change_that_was_held_up_is_not_taken_for_a_usual_one)
{
    struct scenario scenario = short_job();

    scenario.on_step = hold_up_a_change;
    assert_saves_in_the_end(&scenario);
}

/* The first poll has read the time before the stop, and reads the counter after it. */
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
    struct virtual_session *run = virtual_measure(world, 0.02);
    struct sensor *sensor = run->session.recorder.gpus->sensor;

    machine_run_until(world, SENSOR_STALE_S + 1.05);
    sensor_poll(sensor, 0.02);
    sensor_poll(sensor, world->now_s);
    assert_string_equal(sensor->own.trouble.text, "");
    session_free(&run->session);
}

TEST(a_recorder_that_wakes_before_its_sensors_gives_them_their_time)
{
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct virtual_session *run = virtual_measure(world, 0.1);
    struct recorder *recorder = &run->session.recorder;

    virtual_run_until(run, 5, false);
    for (int round = 0; round < 14; round++) {
        assert_int_equal(recorder->warnings.count, round > 11);
        recorder_check(recorder, STOPPED_S + round * RECORDER_PERIOD_S);
    }
    assert_contains(recorder->warnings.text[0], "driver is not answering");
    session_free(&run->session);
}

TEST(a_daemon_that_was_stopped_too_gets_its_time_to_answer)
{
    struct port near, far;
    struct error error;
    int seconds = 0;

    ports_join(&near, &far);
    struct lease_client lease_client = {
        .daemon = port_link(&near), .leased = true, .wanted_mhz = 900};
    assert_ok(lease_client_poll(&lease_client, 0, &error), &error);
    while (lease_client_poll(&lease_client, STOPPED_S + seconds, &error))
        seconds++;
    assert_int_equal(seconds, 5);
    assert_contains(error.text, "wattshedd is not answering");
    ports_free(&near, &far);
}

RUN_TESTS(T(a_job_saves_and_reports_truly_wherever_it_was_stopped),
          T(a_clock_change_that_was_held_up_is_not_taken_for_a_usual_one),
          T(a_meter_does_not_take_a_late_reading_for_an_old_one), T(nor_does_a_sensor),
          T(a_recorder_that_wakes_before_its_sensors_gives_them_their_time),
          T(a_daemon_that_was_stopped_too_gets_its_time_to_answer))

/* The one treatment of an energy counter's faults, and that all who read a counter share it. */
#include "daemon/gpu_state.h"
#include "rank/meter.h"
#include "support/virtual_session.h"

struct row {
    double at_s, counter_j;
    enum counter_state state;
    double total_j;
    long gaps;
};

#define NO_COUNTER (-1)

/* The power is always 100 W. */
static void check_rows(double period_s, const struct row *rows, int count)
{
    struct energy_counter counter;

    energy_counter_init(&counter, period_s, 0);
    for (const struct row *row = rows; row < rows + count; row++) {
        struct energy_counter before = counter;
        struct gpu_sample sample = sample_empty(row->at_s);

        set_case("at %g s", row->at_s);
        sample.lacks_counter = row->counter_j == NO_COUNTER;
        sample.counter_j = sample.lacks_counter ? NAN : row->counter_j;
        sample.power_w = 100;
        struct energy_update update = energy_counter_add(&counter, &sample);
        assert_int_equal(update.state, row->state);
        assert_near(counter.total_j, row->total_j, 0);
        assert_int_equal(counter.gaps, row->gaps);
        assert_int_equal(counter.has_total, row->total_j > 0);
        assert_near(fmax(update.added_j, 0), row->total_j - before.total_j, 0);
        assert_int_equal(update.is_gap, row->gaps - before.gaps);
    }
}

#define CHECK_ROWS(period_s, ...) \
    check_rows(period_s, (struct row[]){__VA_ARGS__}, COUNT_OF(((struct row[]){__VA_ARGS__})))

TEST(a_later_value_makes_up_for_those_that_were_not_read)
{
    CHECK_ROWS(1, {0, NAN, COUNTER_UNREAD, 0, 0}, {1, 5000, COUNTER_FIRST, 0, 0},
               {2, 5100, COUNTER_ROSE, 100, 0}, {3, NAN, COUNTER_UNREAD, 100, 0},
               {9, 5800, COUNTER_ROSE, 800, 0});
}

TEST(a_reset_or_a_jump_is_a_gap_and_counting_goes_on_from_the_new_value)
{
    CHECK_ROWS(1, {0, 5000, COUNTER_FIRST, 0, 0}, {1, 20, COUNTER_JUMPED, 0, 1},
               {2, 120, COUNTER_ROSE, 100, 1}, {3, 1e6, COUNTER_JUMPED, 100, 2},
               {4, 1e6 + 50, COUNTER_ROSE, 150, 2});
}

TEST(a_counter_is_stuck_after_three_seconds_and_counts_in_full_if_it_recovers)
{
    CHECK_ROWS(1, {0, 5000, COUNTER_FIRST, 0, 0}, {1, 5000, COUNTER_UNCHANGED, 0, 0},
               {3.9, 5000, COUNTER_UNCHANGED, 0, 0}, {4, 5000, COUNTER_STUCK, 0, 0},
               {5, NAN, COUNTER_UNREAD, 0, 0}, {99, 5000, COUNTER_STUCK, 0, 0},
               {100, 45000, COUNTER_ROSE, 40000, 0}, {101, 45000, COUNTER_UNCHANGED, 40000, 0});
}

/* The second sample noted its time before the stop, and read the GPU after it. */
TEST(a_counter_is_not_blamed_for_a_stopped_reader)
{
    CHECK_ROWS(1, {0, 5000, COUNTER_FIRST, 0, 0}, {1, 11000, COUNTER_ROSE, 6000, 0},
               {60, 11000, COUNTER_UNCHANGED, 6000, 0}, {600, 65000, COUNTER_ROSE, 60000, 0});
}

TEST(power_is_integrated_over_the_usual_period_but_not_over_a_stop)
{
    CHECK_ROWS(1, {0, NO_COUNTER, COUNTER_ABSENT, 0, 1}, {1, NO_COUNTER, COUNTER_ABSENT, 100, 1},
               {11, NO_COUNTER, COUNTER_ABSENT, 100, 2}, {12, NO_COUNTER, COUNTER_ABSENT, 200, 2});
    CHECK_ROWS(10, {0, NO_COUNTER, COUNTER_ABSENT, 0, 1},
               {10, NO_COUNTER, COUNTER_ABSENT, 1000, 1});
}

TEST(a_counter_that_goes_and_comes_back_counts_nothing_twice)
{
    CHECK_ROWS(1, {0, 5000, COUNTER_FIRST, 0, 0}, {1, NO_COUNTER, COUNTER_ABSENT, 100, 0},
               {2, 5200, COUNTER_FIRST, 200, 0}, {3, 5300, COUNTER_ROSE, 300, 0});
}

/* What one of the counter's users has made of a run, going by what it shows to others. */
struct user_view {
    double energy_j;
    bool has_gap;
    double stuck_s; /* when it first said so, or 0 */
};

enum { RANK, SESSION, DAEMON, USERS };

static void note_stuck(struct user_view *view, bool is_stuck, double now_s)
{
    if (is_stuck && view->stuck_s == 0)
        view->stuck_s = now_s;
}

/* All three read one idle GPU for 20 s, apart from a time for which they are stopped. */
static void run_users(const char *fault, double stopped_s, struct user_view views[static USERS])
{
    static struct meter meter;
    struct sim_world *world = machine_start(machine_setup(1, 1));
    struct billing billing = {0};
    struct readings readings;
    struct gpu_sample sample;
    struct error error;

    if (fault)
        machine_add_fault(world, fault);
    struct virtual_session *run = virtual_measure(world, METER_PERIOD_S);
    struct sensor *sensor = run->session.recorder.gpus->sensor;
    meter_init(&meter, world->gpus->uuid);
    readings_open(&readings, METER_PERIOD_S, 0);
    for (int poll = 0; world->now_s < 20; poll++) {
        meter_poll(&meter, world->now_s);
        virtual_poll(run);
        assert_ok(device_sample(&meter.device, SAMPLE_ALL, world->now_s, &sample, &error), &error);
        billing_charge(&billing, NULL, readings_add(&readings, &sample), world->now_s);
        if (poll == 0)
            billing_begin_job(&billing, (struct owner){1000, .slurm_id = 1}, 0);
        note_stuck(&views[RANK], strstr(meter.error.text, "stuck"), world->now_s);
        note_stuck(&views[SESSION], strstr(sensor_status(sensor).trouble.text, "stuck"),
                   world->now_s);
        note_stuck(&views[DAEMON], readings_are_stale(&readings, world->now_s), world->now_s);
        machine_run_until(world, world->now_s + METER_PERIOD_S + (poll == 250 ? stopped_s : 0));
    }

    const struct energy_total *last = &meter.ticks[(meter.tick_count - 1) % METER_TICKS];
    struct sensor_status status = sensor_status(sensor);
    views[RANK].energy_j = last->energy_j;
    views[RANK].has_gap = last->gaps > meter.integrated;
    views[SESSION].energy_j = status.used_j;
    views[SESSION].has_gap =
        strstr(status.trouble.text, "jumped") || (status.gaps > 1 && views[SESSION].stuck_s == 0);
    views[DAEMON].energy_j = billing.bills[0].used_j;
    views[DAEMON].has_gap = !billing.bills[0].whole;
    session_free(&run->session);
}

TEST(a_rank_a_session_and_the_daemon_agree_on_each_fault)
{
    static const char no_counter[] = "nvmlDeviceGetTotalEnergyConsumption,code=3";
    const double idle_w = 80, step_s = 0.1;
    const struct {
        const char *fault;
        double stopped_s, counted_s;
        bool has_gap;
        double stuck_s;
    } cases[] = {
        {NULL, 0, 20, false, 0},
        {NULL, 8, 20, false, 0},
        {no_counter, 0, 20, false, 0},
        {no_counter, 8, 12, true, 0},
        {"counter-reset,after=10s", 0, 20 - step_s, true, 0},
        {"counter-jump,after=10s", 0, 20 - step_s, true, 0},
        {"stuck-sensor,after=10s", 0, 10, false, 10 + SENSOR_STALE_S},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct user_view views[USERS] = {0};

        run_users(cases[i].fault, cases[i].stopped_s, views);
        for (int user = 0; user < USERS; user++) {
            set_case("case %d, user %d", i, user);
            assert_near(views[user].energy_j, idle_w * cases[i].counted_s, idle_w * step_s);
            assert_int_equal(views[user].has_gap, cases[i].has_gap);
            assert_near(views[user].stuck_s, cases[i].stuck_s, step_s);
            assert_near(views[user].stuck_s, views[RANK].stuck_s, 0);
        }
    }
}

RUN_TESTS(T(a_later_value_makes_up_for_those_that_were_not_read),
          T(a_reset_or_a_jump_is_a_gap_and_counting_goes_on_from_the_new_value),
          T(a_counter_is_stuck_after_three_seconds_and_counts_in_full_if_it_recovers),
          T(a_counter_is_not_blamed_for_a_stopped_reader),
          T(power_is_integrated_over_the_usual_period_but_not_over_a_stop),
          T(a_counter_that_goes_and_comes_back_counts_nothing_twice),
          T(a_rank_a_session_and_the_daemon_agree_on_each_fault))

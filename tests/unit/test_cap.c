/* One GPU in a site: nothing lifts its limit above its grant, and no report understates it. */
#include "support/machine.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "daemon/cap.h"
#include "daemon/client/requests.h"
#include "daemon/recovery.h"
#include "daemon/worker.h"
#include "site/live/site_messages.h"

enum { LEAST_W = 100, SAFE_W = 250, TOP_W = 400 };

static struct sim_world *world;
static struct daemon_context daemon_context;
static struct gpu_state gpu_state;
static struct worker worker;
static struct node_report report;

#define assert_limit(expected_w) assert_near(world->gpus[0].limit_w, expected_w, 0)

static void check_cap(void)
{
    worker.checked_s = -INFINITY;
    worker_turn(&worker);
}

/* A turn in which no periodic check is due, however slow the machine. */
static void turn(void)
{
    worker.checked_s = INFINITY;
    worker_turn(&worker);
}

static void die(void)
{
    if (worker.lease.held)
        journal_unlock(&worker.lease.entry);
    if (gpu_state.context)
        gpu_state_free(&gpu_state);
    worker = (struct worker){0};
    gpu_state = (struct gpu_state){0};
}

static void open_gpu_state(void)
{
    struct error error;

    die();
    assert_ok(gpu_state_open(&gpu_state, &daemon_context, 0, 1, clock_now_s(), &error), &error);
    worker_open(&worker, &gpu_state);
}

static void restart(void)
{
    open_gpu_state();
    check_cap();
}

static void build_node(void)
{
    struct path runtime = scratch_path("runtime"), state = scratch_path("state");
    struct error error;

    die();
    world = machine_start(machine_setup(1, 1));
    folder_remove(runtime.text);
    folder_remove(state.text);
    daemon_context.is_private = false;
    daemon_context.config = (struct config){.site = {.servers = "none", .safe_w = SAFE_W}};
    TEXT_COPY(daemon_context.config.site.state, state.text);
    assert_ok(driver_start(&daemon_context.driver, &error), &error);
    assert_ok(journal_open(runtime.text, &daemon_context.journal, &error), &error);
}

static void start(void)
{
    build_node();
    restart();
}

static void reboot(void)
{
    world->gpus[0].limit_w = TOP_W;
    *daemon_context.journal.boot_id = *daemon_context.journal.boot_id == 'x' ? 'y' : 'x';
    restart();
}

static void stop(void)
{
    gpu_state_close(&gpu_state);
    turn();
}

static void restore(void)
{
    struct error error;

    die();
    assert_ok(apply_fallbacks(&daemon_context, &error), &error);
}

static void hand_over(int limit_w, double lasts_s)
{
    gpu_state_grant(&gpu_state,
                    (struct held_grant){limit_w, SAFE_W, clock_now_s() + lasts_s, false});
}

static void grant(int limit_w)
{
    hand_over(limit_w, 1e6);
    turn();
}

static struct node_gpu reported(void)
{
    report = (struct node_report){.sent_s = gpu_state.view.work.posted_s};
    require(node_report_add(&report, "node", &gpu_state.view, 0));
    return report.gpus[0];
}

/* Returns "done", or the trouble. */
static struct error ask(struct lease *lease, json_t *request)
{
    json_t *reply = lease_answer(lease, request);
    struct error answer;

    TEXT_COPY(answer.text, message_type(reply) == MESSAGE_DONE ? "done" : read_trouble(reply));
    json_decref(request);
    json_decref(reply);
    return answer;
}

/* A lease beside the worker's own, which would need a client. */
static struct lease take_lease(void)
{
    struct lease lease = {.daemon_context = &daemon_context, .cap = worker.lease.cap};

    assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
    return lease;
}

static void want(struct lease *lease, int limit_w)
{
    assert_string_equal(ask(lease, message_limit(limit_w)).text, "done");
}

static void end(struct lease *lease)
{
    struct error error;

    assert_ok(lease_end(lease, &error), &error);
}

static struct path state_file(void)
{
    struct error error;
    struct path path;

    assert_ok(gpu_file_path(daemon_context.config.site.state, world->gpus[0].uuid, ".fallback",
                            &path, &error),
              &error);
    return path;
}

static void fill_disk(bool full)
{
    struct rlimit size;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &size);
    size.rlim_cur = full ? 0 : size.rlim_max;
    setrlimit(RLIMIT_FSIZE, &size);
}

TEST(a_grant_expires_to_the_lesser_of_itself_and_the_safe_share)
{
    start();
    assert_limit(SAFE_W);
    grant(350);
    assert_limit(350);
    assert_near(cap_due_s(&worker.cap), gpu_state.view.held_grant.expires_s, 0);
    hand_over(350, -1);
    turn();
    assert_limit(SAFE_W);
    hand_over(150, -1);
    turn();
    assert_limit(150);
    assert_true(isinf(cap_due_s(&worker.cap)));
}

TEST(a_limit_keeps_to_the_operators_range_and_is_put_back_if_it_is_moved)
{
    build_node();
    world->gpus[0].limit_w = 320.5;
    daemon_context.config.ranges.min_limit_w = 140;
    restart();
    grant(TOP_W);
    assert_limit(320);
    grant(1);
    assert_limit(140);
    assert_int_equal(reported().ceiling_w, 140);
    world->gpus[0].limit_w = TOP_W;
    check_cap();
    assert_limit(140);

    restart();
    assert_int_equal(reported().top_w, 320);
    reboot();
    assert_int_equal(reported().top_w, TOP_W);
    daemon_context.config.ranges.max_limit_w = 300;
    restart();
    grant(TOP_W);
    assert_limit(300);
}

TEST(a_share_below_the_least_limit_is_unhealthy_and_not_promised)
{
    struct error error;

    build_node();
    daemon_context.config.site.safe_w = LEAST_W - 1;
    restart();
    assert_limit(LEAST_W);
    assert_int_equal(reported().ceiling_w, LEAST_W);
    assert_false(view_check(&daemon_context, &gpu_state.view, report.sent_s, &error));
    assert_contains(error.text, "100 W, is above its 99 W of the safe share");
}

TEST(a_lease_lifts_nothing_and_gets_its_limit_back_as_the_grant_rises)
{
    start();
    struct lease lease = take_lease();
    want(&lease, 300);
    assert_limit(SAFE_W);
    grant(TOP_W);
    assert_limit(300);
    want(&lease, 120);
    assert_int_equal(reported().ceiling_w, TOP_W);

    hand_over(150, 1e6); /* which the worker has had no turn to see */
    want(&lease, 0);
    assert_limit(150);
    want(&lease, 120);
    end(&lease);
    assert_limit(150);
}

TEST(an_orphans_entry_lifts_nothing)
{
    struct error error;
    int restored;

    build_node();
    daemon_context.config.site.safe_w = 0;
    struct lease lease = take_lease();
    want(&lease, 200);
    assert_string_equal(ask(&lease, message_clock(900)).text, "done");
    journal_unlock(&lease.entry);

    daemon_context.config.site.safe_w = SAFE_W;
    assert_ok(restore_orphans(&daemon_context, 0, &restored, &error), &error);
    assert_false(world->gpus[0].locked);
    assert_limit(200);
}

TEST(a_private_daemon_sets_no_limit_on_a_capped_node)
{
    build_node();
    daemon_context.is_private = true;
    restart();
    struct lease lease = take_lease();
    assert_contains(ask(&lease, message_limit(200)).text, "only the system's wattshedd");
    assert_contains(ask(&lease, message_claims("run", &(struct job_claims){0})).text, "in no site");
    end(&lease);
    stop();
    assert_int_equal(world->gpus[0].setter_calls, 0);
}

TEST(every_way_of_stopping_comes_back_to_the_fallback)
{
    void (*const ways[])(void) = {stop, restore, restart, reboot};

    for (int i = 0; i < COUNT_OF(ways); i++)
        for (int granted_w = 150; granted_w < TOP_W; granted_w += 200) {
            set_case("way %d from %d W", i, granted_w);
            start();
            grant(granted_w);
            ways[i]();
            assert_limit(min_int(granted_w, SAFE_W));
        }
    stop();
    grant(TOP_W);
    assert_limit(SAFE_W);
}

TEST(a_limit_outlasts_its_daemon_on_an_idle_gpu_that_was_not_in_persistence_mode)
{
    void (*const ways[])(void) = {stop, die, restore};

    for (int i = 0; i < COUNT_OF(ways); i++) {
        set_case("way %d", i);
        build_node();
        machine_add_fault(world, "no-persistence");
        restart();
        grant(150);
        if (ways[i] == restore)
            world->gpus[0].persistence = SIM_NOT_PERSISTENT;
        ways[i]();
        machine_run_until(world, 10);
        assert_limit(150);
    }
}

TEST(a_gpu_that_cannot_be_kept_in_persistence_mode_counts_at_its_highest_limit)
{
    struct error error;

    build_node();
    machine_add_fault(world, "no-persistence");
    machine_add_fault(world, "nvmlDeviceSetPersistenceMode,code=3");
    restart();
    assert_limit(SAFE_W);
    assert_true(reported().stuck);
    assert_int_equal(reported().ceiling_w, TOP_W);
    assert_false(view_check(&daemon_context, &gpu_state.view, report.sent_s, &error));
    assert_contains(error.text, "nvidia-smi -pm 1");
    machine_run_until(world, 10);
    assert_limit(TOP_W);

    world->gpus[0].persistence = SIM_PERSISTENT;
    check_cap();
    assert_limit(SAFE_W);
    assert_false(reported().stuck);
    assert_int_equal(reported().ceiling_w, SAFE_W);

    machine_add_fault(world, "nvmlDeviceGet*,code=15");
    check_cap();
    assert_true(reported().stuck);
    assert_string_equal(worker.cap.unkept.text, "");
}

TEST(a_higher_fallback_is_stored_late_or_at_a_clean_stop)
{
    start();
    grant(150);
    worker.cap.stored_s = INFINITY;
    grant(200);
    check_cap();
    restart();
    assert_limit(150);

    grant(200);
    check_cap();
    restart();
    assert_limit(200);

    grant(180);
    grant(220);
    stop();
    restart();
    assert_limit(220);
}

TEST(a_file_that_cannot_be_trusted_gives_the_least_limit)
{
    static const char *const texts[] = {
        "", "{\"version\": 1, \"boot_id\": \"\", \"fallback_w\": 2",
        "{\"version\": 0, \"boot_id\": \"\", \"fallback_w\": 200, \"found_limit_mw\": 400000}",
        "{\"version\": 1, \"boot_id\": \"\", \"fallback_w\": -5, \"found_limit_mw\": 400000}"};

    for (int i = 0; i < COUNT_OF(texts); i++) {
        set_case("text %d", i);
        start();
        assert_int_equal(rename(scratch_text("damaged", texts[i]).text, state_file().text), 0);
        reboot();
        assert_limit(LEAST_W);
        assert_int_equal(reported().ceiling_w, LEAST_W);
        grant(TOP_W);
        assert_limit(TOP_W);
    }
    start();
    chmod(daemon_context.config.site.state, 0777);
    restart();
    assert_limit(LEAST_W);
    assert_true(reported().stuck);
    assert_int_equal(reported().ceiling_w, SAFE_W);
}

TEST(a_newer_daemons_file_is_left_alone_and_nothing_is_promised_until_it_is_removed)
{
    start();
    assert_int_equal(rename(scratch_text("newer", "{\"version\": 2}").text, state_file().text), 0);
    reboot();
    check_cap();
    assert_limit(LEAST_W);
    assert_true(reported().stuck);
    assert_int_equal(reported().ceiling_w, SAFE_W);
    assert_contains(gpu_state.view.cap.stuck.text, "from a newer wattshedd");

    assert_int_equal(unlink(state_file().text), 0);
    check_cap();
    assert_false(reported().stuck);
    assert_int_equal(reported().ceiling_w, LEAST_W);
}

TEST(a_file_that_is_removed_is_written_again)
{
    start();
    grant(150);
    unlink(state_file().text);
    check_cap();
    reboot();
    assert_limit(150);
}

TEST(the_ceiling_rises_before_the_limit_and_falls_after_it)
{
    build_node();
    open_gpu_state();
    report = (struct node_report){.sent_s = gpu_state.view.work.posted_s};
    assert_false(node_report_add(&report, "node", &gpu_state.view, 0));
    check_cap();
    hand_over(350, 1e6);
    assert_int_equal(reported().ceiling_w, 350);
    turn();
    hand_over(150, 1e6);
    assert_int_equal(reported().ceiling_w, 350);
    turn();
    assert_int_equal(reported().ceiling_w, 150);
    assert_false(reported().stuck);
}

TEST(a_gpu_that_fails_is_stuck_at_the_highest_that_it_may_have)
{
    start();
    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit");
    grant(350);
    grant(150);
    assert_true(reported().stuck);
    assert_int_equal(reported().ceiling_w, 350);
    world->fault_count = 0;
    check_cap();
    assert_false(reported().stuck);
    assert_int_equal(reported().ceiling_w, 150);

    machine_add_fault(world, "nvmlDeviceGetPowerManagementLimit");
    check_cap();
    grant(200);
    assert_limit(150);
    grant(120);
    assert_limit(120);
    assert_true(reported().stuck);
    assert_int_equal(reported().ceiling_w, TOP_W);

    restart();
    assert_true(reported().stuck && reported().ceiling_w > TOP_W);
    machine_add_fault(world, "nvmlDeviceGetHandleByIndex_v2");
    restart();
    assert_true(reported().stuck && reported().ceiling_w > TOP_W);

    json_t *message = message_report(&report);
    assert_true(read_report(message, &report));
    json_decref(message);
    world->fault_count = 0;
    check_cap();
    assert_int_equal(reported().ceiling_w, 120);
}

/* The coordinator counts on the latest ceiling until it sends a higher grant. */
TEST(through_any_faults_a_node_stays_within_the_ceiling_that_it_reported)
{
    for (uint64_t seed = 1; seed <= 10; seed++) {
        struct random random = random_stream(seed, 0);
        int counted_w = SAFE_W;

        start();
        for (int step = 0; step < 40; step++) {
            int limit_w = LEAST_W + random_below(&random, TOP_W - LEAST_W),
                event = random_below(&random, 8);
            void (*const others[])(void) = {check_cap, restart, reboot};
            bool disk_is_full = random_below(&random, 3) == 0;

            set_case("seed %d, step %d", (int)seed, step);
            world->fault_count = 0;
            if (event >= COUNT_OF(others)) {
                if (random_below(&random, 4) == 0)
                    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit");
                hand_over(limit_w, random_below(&random, 4) ? 1e6 : -1);
                counted_w = max_int(counted_w, limit_w);
            }
            fill_disk(disk_is_full);
            (event < COUNT_OF(others) ? others[event] : turn)();
            fill_disk(false);
            assert_between(world->gpus[0].limit_w, LEAST_W, counted_w);
            counted_w = reported().ceiling_w;
            assert_between(world->gpus[0].limit_w, LEAST_W, counted_w);
        }
    }
}

static const char *job_of(const struct gpu_view *view, const char *node)
{
    report = (struct node_report){0};
    require(node_report_add(&report, node, view, 0));
    return report.gpus[0].job < 0 ? "none" : report.jobs[0].name;
}

TEST(a_job_is_named_by_slurm_or_its_run_or_its_pod_or_its_user)
{
    struct gpu_view view = {.cap.settled = true};
    char long_name[NODE_NAME_SIZE] = "";

    assert_string_equal(job_of(&view, "n1"), "none");
    TEXT_COPY(view.processes.doubt.text, "out of sight");
    assert_string_equal(job_of(&view, "n1"), "n1:unknown");
    view.processes = (struct gpu_processes){.count = 1, .first.user = 4000000000};
    assert_string_equal(job_of(&view, "n1"), "n1:4000000000");
    memset(long_name, 'n', sizeof long_name - 1);
    assert_contains(job_of(&view, long_name), "n:4000000000");
    TEXT_COPY(view.processes.pod.uid, "0a1b");
    assert_string_equal(job_of(&view, "n1"), "pod:0a1b");
    view.work.lease = (struct lease_status){.held = true, .owner.user = 7, .run = "r"};
    assert_string_equal(job_of(&view, "n1"), "run:7:r");
    view.processes.first.slurm_id = 41;
    assert_string_equal(job_of(&view, "n1"), "slurm:41");
    billing_begin_job(&view.billing, (struct owner){7, .slurm_id = 42}, 0);
    assert_string_equal(job_of(&view, "n1"), "slurm:42");

    view.work.lease.claims =
        (struct job_claims){.pausable = true, .point_count = 1, .points = {{200, 1}}};
    assert_true(node_report_add(&report, "n1", &view, 0));
    view.work.lease.claims = (struct job_claims){.paused = true};
    assert_true(node_report_add(&report, "n1", &view, 0));
    const struct job_claims *claims = &report.jobs[0].claims;
    assert_true(report.job_count == 1 && claims->pausable && claims->paused);
    assert_int_equal(claims->point_count, 1);
}

static void read_sensors(struct gpu_view *view, double at_s, double power_w, double reasons)
{
    readings_add(&view->readings,
                 &(struct gpu_sample){at_s, .lacks_counter = true, .power_w = power_w,
                                      .limit_w = 300, .reasons = reasons});
}

static struct node_gpu report_between(struct gpu_view *view, double reported_s, double now_s)
{
    report = (struct node_report){.sent_s = now_s};
    require(node_report_add(&report, "node", view, reported_s));
    return report.gpus[0];
}

TEST(being_at_the_limit_is_kept_until_it_is_reported_and_stale_power_is_unknown)
{
    struct gpu_view view = {.cap.settled = true};

    readings_open(&view.readings, 1, 0);
    read_sensors(&view, 1, 200, THROTTLE_POWER_CAP);
    assert_true(report_between(&view, 1.5, 1.8).at_limit);
    read_sensors(&view, 2, 299, 0);
    assert_true(report_between(&view, 0.5, 2.5).at_limit);
    assert_false(report_between(&view, 2.5, 2.8).at_limit);
    read_sensors(&view, 3, 280, NAN);
    assert_false(report_between(&view, 2.8, 3.5).at_limit);
    read_sensors(&view, 4, 290, NAN);
    assert_true(report_between(&view, 3.5, 4.5).at_limit);
    assert_near(report.gpus[0].power_w, 290, 0);
    assert_true(isnan(report_between(&view, 8, 9).power_w) && !report.gpus[0].at_limit);
}

RUN_TESTS(T(a_grant_expires_to_the_lesser_of_itself_and_the_safe_share),
          T(a_limit_keeps_to_the_operators_range_and_is_put_back_if_it_is_moved),
          T(a_lease_lifts_nothing_and_gets_its_limit_back_as_the_grant_rises),
          T(a_share_below_the_least_limit_is_unhealthy_and_not_promised),
          T(an_orphans_entry_lifts_nothing), T(a_private_daemon_sets_no_limit_on_a_capped_node),
          T(every_way_of_stopping_comes_back_to_the_fallback),
          T(a_limit_outlasts_its_daemon_on_an_idle_gpu_that_was_not_in_persistence_mode),
          T(a_gpu_that_cannot_be_kept_in_persistence_mode_counts_at_its_highest_limit),
          T(a_higher_fallback_is_stored_late_or_at_a_clean_stop),
          T(a_file_that_cannot_be_trusted_gives_the_least_limit),
          T(a_newer_daemons_file_is_left_alone_and_nothing_is_promised_until_it_is_removed),
          T(a_file_that_is_removed_is_written_again),
          T(the_ceiling_rises_before_the_limit_and_falls_after_it),
          T(a_gpu_that_fails_is_stuck_at_the_highest_that_it_may_have),
          T(through_any_faults_a_node_stays_within_the_ceiling_that_it_reported),
          T(a_job_is_named_by_slurm_or_its_run_or_its_pod_or_its_user),
          T(being_at_the_limit_is_kept_until_it_is_reported_and_stale_power_is_unknown))

#include "support/machine.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/client/requests.h"
#include "daemon/lease.h"
#include "daemon/recovery.h"

static struct sim_world *world;
static struct daemon_context daemon_context;

static struct lease start(void)
{
    struct path runtime = scratch_path("runtime");
    struct error error;

    world = machine_start(machine_setup(2, 1));
    folder_remove(runtime.text);
    assert_ok(driver_start(&daemon_context.driver, &error), &error);
    assert_ok(journal_open(runtime.text, &daemon_context.journal, &error), &error);
    return (struct lease){.daemon_context = &daemon_context};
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

static void lock_gpu(struct lease *lease, int gpu)
{
    assert_string_equal(ask(lease, message_lease(world->gpus[gpu].uuid)).text, "done");
    assert_string_equal(ask(lease, message_clock(900)).text, "done");
    assert_true(world->gpus[gpu].locked);
}

static bool is_journalled(const struct lease *lease)
{
    return access(lease->entry.path.text, F_OK) == 0;
}

/* All that the kernel does for a daemon that is killed. */
static void die(struct lease *lease)
{
    journal_unlock(&lease->entry);
}

static int restore(void)
{
    struct error error;
    int restored;

    assert_ok(restore_orphans(&daemon_context, 0, &restored, &error), &error);
    return restored;
}

static void end(struct lease *lease)
{
    struct error error;

    assert_ok(lease_end(lease, &error), &error);
    assert_false(is_journalled(lease));
}

TEST(a_lease_ends_with_the_gpu_as_the_operator_left_it)
{
    struct lease lease = start();

    world->gpus[0].limit_w = 300;
    lock_gpu(&lease, 0);
    assert_true(is_journalled(&lease));
    end(&lease);
    assert_false(world->gpus[0].locked);
    assert_near(world->gpus[0].limit_w, 300, 0);
    assert_int_equal(world->gpus[1].setter_calls, 0);
}

static void limit_gpu(struct lease *lease, int limit_w, double expected_w)
{
    if (!lease->held)
        assert_string_equal(ask(lease, message_lease(world->gpus[0].uuid)).text, "done");
    assert_string_equal(ask(lease, message_limit(limit_w)).text, "done");
    assert_near(world->gpus[0].limit_w, expected_w, 0);
}

TEST(a_power_limit_can_only_be_lowered_and_the_operators_comes_back)
{
    struct lease lease = start();

    world->gpus[0].limit_w = 312.5;
    assert_contains(ask(&lease, message_limit(200)).text, "needs a lease");
    limit_gpu(&lease, 390, 312.5);
    assert_int_equal(world->gpus[0].setter_calls, 0);
    limit_gpu(&lease, 200, 200);
    assert_contains(ask(&lease, message_limit(99)).text, "at least 100 W");
    assert_contains(ask(&lease, message_limit(-1)).text, "at least 100 W");
    limit_gpu(&lease, 390, 312.5);
    limit_gpu(&lease, 150, 150);
    end(&lease);
    assert_near(world->gpus[0].limit_w, 312.5, 0);
}

TEST(a_limit_that_the_operator_sets_during_a_lease_stands)
{
    struct lease lease = start();

    limit_gpu(&lease, 300, 300);
    world->gpus[0].limit_w = 250;
    limit_gpu(&lease, 350, 250);
    limit_gpu(&lease, 200, 200);
    die(&lease);
    assert_int_equal(restore(), 1);
    assert_near(world->gpus[0].limit_w, 250, 0);

    lease = start();
    limit_gpu(&lease, 300, 300);
    world->gpus[0].limit_w = 150;
    end(&lease);
    assert_near(world->gpus[0].limit_w, 150, 0);
}

TEST(a_limit_that_the_operator_sets_after_a_daemon_has_died_stands)
{
    for (int operators_w = 150; operators_w < 400; operators_w += 150) {
        struct lease lease = start();

        limit_gpu(&lease, 300, 300);
        limit_gpu(&lease, 200, 200);
        die(&lease);
        world->gpus[0].limit_w = operators_w;
        assert_int_equal(restore(), 1);
        assert_near(world->gpus[0].limit_w, operators_w, 0);
    }
}

TEST(a_limit_that_is_lifted_during_a_lease_is_put_back)
{
    struct lease lease = start();
    struct error error;

    limit_gpu(&lease, 200, 200);
    world->gpus[0].limit_w = 350;
    assert_ok(lease_check(&lease, &error), &error);
    assert_near(world->gpus[0].limit_w, 200, 0);
    end(&lease);
    assert_near(world->gpus[0].limit_w, 350, 0);
}

TEST(a_limit_lasts_while_the_gpu_is_unused_and_persistence_mode_ends_as_it_was)
{
    for (int dies = 0; dies < 2; dies++) {
        struct lease lease = start();

        machine_add_fault(world, "no-persistence");
        world->gpus[0].limit_w = 300;
        limit_gpu(&lease, 200, 200);
        machine_run_until(world, 10);
        assert_near(world->gpus[0].limit_w, 200, 0);
        (dies ? die : end)(&lease);
        assert_int_equal(restore(), dies);
        assert_near(world->gpus[0].limit_w, 300, 0);
        assert_false(sim_is_persistent(world, world->gpus));
    }
}

TEST(a_dead_daemons_changes_are_undone_and_no_others)
{
    struct lease lease = start();

    world->gpus[0].locked = true; /* by the operator */
    limit_gpu(&lease, 200, 200);
    die(&lease);
    assert_int_equal(restore(), 1);
    assert_near(world->gpus[0].limit_w, 400, 0);
    assert_true(world->gpus[0].locked);

    lease = start();
    lock_gpu(&lease, 0);
    limit_gpu(&lease, 200, 200);
    die(&lease);
    assert_int_equal(restore(), 1);
    assert_near(world->gpus[0].limit_w, 400, 0);
    assert_false(world->gpus[0].locked);
}

TEST(a_limit_that_cannot_be_restored_stays_in_the_journal_and_the_clock_is_still_unlocked)
{
    struct lease lease = start();
    struct error error;

    lock_gpu(&lease, 0);
    limit_gpu(&lease, 200, 200);
    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit");
    assert_false(lease_end(&lease, &error));
    assert_contains(error.text, "lowered power limit");
    assert_false(world->gpus[0].locked);
    world->fault_count = 0;
    assert_int_equal(restore(), 1);
    assert_near(world->gpus[0].limit_w, 400, 0);
}

TEST(a_lease_that_changes_nothing_makes_no_setter_call)
{
    struct lease lease = start();

    assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
    assert_string_equal(ask(&lease, message_clock(0)).text, "done");
    end(&lease);
    assert_int_equal(world->gpus[0].setter_calls, 0);
}

TEST(a_dead_daemons_gpu_is_restored_and_a_live_ones_is_not)
{
    struct lease dead = start(), alive = dead;

    lock_gpu(&dead, 0);
    lock_gpu(&alive, 1);
    die(&dead);
    assert_int_equal(restore(), 1);
    assert_false(world->gpus[0].locked);
    assert_true(world->gpus[1].locked);
    assert_int_equal(restore(), 0);
    end(&alive);
}

TEST(a_new_lease_first_restores_what_a_dead_daemon_left)
{
    struct lease dead = start(), next = dead;

    lock_gpu(&dead, 0);
    assert_contains(ask(&next, message_lease(world->gpus[0].uuid)).text, "already controls");
    die(&dead);
    assert_string_equal(ask(&next, message_lease(world->gpus[0].uuid)).text, "done");
    assert_false(world->gpus[0].locked);
    end(&next);
}

TEST(a_damaged_entry_is_restored_and_one_from_an_earlier_boot_is_dropped)
{
    struct lease lease = start();

    lock_gpu(&lease, 0);
    die(&lease);
    assert_int_equal(truncate(lease.entry.path.text, 5), 0);
    assert_int_equal(restore(), 1);

    lease = start();
    TEXT_COPY(daemon_context.journal.boot_id, "1234");
    lock_gpu(&lease, 0);
    die(&lease);
    TEXT_COPY(daemon_context.journal.boot_id, "5678");
    assert_int_equal(restore(), 0);
    assert_false(is_journalled(&lease));
    assert_int_equal(world->gpus[0].setter_calls, 1);
}

TEST(no_change_is_made_that_cannot_be_journalled)
{
    struct lease lease = start();

    assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
    folder_remove(daemon_context.journal.folder.text);
    assert_contains(ask(&lease, message_clock(900)).text, "cannot write");
    end(&lease);
    assert_int_equal(world->gpus[0].setter_calls, 0);
}

TEST(a_failed_restore_stays_in_the_journal)
{
    struct lease lease = start();
    struct error error;

    lock_gpu(&lease, 0);
    machine_add_fault(world, "nvmlDeviceResetGpuLockedClocks");
    assert_false(lease_end(&lease, &error));
    assert_contains(error.text, "may still be locked");
    world->fault_count = 0;
    assert_int_equal(restore(), 1);
    assert_false(world->gpus[0].locked);
}

TEST(bad_requests_are_refused_with_the_reason)
{
    struct lease lease = start();
    char slice[SIM_TEXT_SIZE];

    assert_contains(ask(&lease, message_clock(900)).text, "needs a lease");
    assert_contains(ask(&lease, message_lease("../../etc/passwd")).text, "knows no GPU");
    assert_contains(ask(&lease, json_pack("{si ss}", "version", 2, "type", "lease")).text,
                    "of version 1");
    assert_contains(ask(&lease, json_array()).text, "of version 1");

    machine_add_fault(world, "mig,gpu=1");
    text_format(slice, sizeof slice, "MIG-%s", world->gpus[1].uuid + 4);
    assert_contains(ask(&lease, message_lease(slice)).text, "split with MIG");

    assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
    assert_contains(ask(&lease, message_lease(world->gpus[0].uuid)).text, "only one lease");
    assert_contains(ask(&lease, message_clock(1425)).text, "from 210 to 1410 MHz");
    assert_contains(ask(&lease, message_clock(-5)).text, "from 210 to 1410 MHz");
    machine_add_fault(world, "nvmlDevice*GpuLockedClocks,code=4");
    assert_contains(ask(&lease, message_clock(900)).text, geteuid() ? "as root" : "CAP_SYS_ADMIN");
    end(&lease);
}

TEST(a_driver_that_could_not_unlock_is_never_locked)
{
    struct lease lease = start();

    daemon_context.driver.nvmlDeviceResetGpuLockedClocks = NULL;
    assert_contains(ask(&lease, message_lease(world->gpus[0].uuid)).text, "too old");
}

TEST(a_journal_that_others_can_write_to_is_refused)
{
    struct journal journal;
    struct error error;

    start();
    assert_int_equal(chmod(daemon_context.journal.folder.text, 0777), 0);
    assert_false(journal_open(scratch_path("runtime").text, &journal, &error));
    assert_contains(error.text, "only user");
}

TEST(a_memory_clock_is_unlocked_when_its_lease_ends_or_its_daemon_dies)
{
    struct lease lease = start();
    struct sim_setup setup = machine_setup(1, 1);

    assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
    assert_contains(ask(&lease, message_memory(1593)).text, "Not Supported");
    end(&lease);

    setup.model = "gddr";
    world = machine_start(setup);
    for (int dies = 0; dies < 2; dies++) {
        assert_string_equal(ask(&lease, message_lease(world->gpus[0].uuid)).text, "done");
        assert_contains(ask(&lease, message_memory(5000)).text, "from 5001 to 9501 MHz");
        assert_string_equal(ask(&lease, message_memory(7001)).text, "done");
        assert_true(world->gpus[0].memory_locked);
        (dies ? die : end)(&lease);
        assert_int_equal(restore(), dies);
        assert_false(world->gpus[0].memory_locked);
    }
}

RUN_TESTS(T(a_memory_clock_is_unlocked_when_its_lease_ends_or_its_daemon_dies),
          T(a_lease_ends_with_the_gpu_as_the_operator_left_it),
          T(a_power_limit_can_only_be_lowered_and_the_operators_comes_back),
          T(a_limit_that_the_operator_sets_during_a_lease_stands),
          T(a_limit_that_the_operator_sets_after_a_daemon_has_died_stands),
          T(a_limit_that_is_lifted_during_a_lease_is_put_back),
          T(a_limit_lasts_while_the_gpu_is_unused_and_persistence_mode_ends_as_it_was),
          T(a_dead_daemons_changes_are_undone_and_no_others),
          T(a_limit_that_cannot_be_restored_stays_in_the_journal_and_the_clock_is_still_unlocked),
          T(a_lease_that_changes_nothing_makes_no_setter_call),
          T(a_dead_daemons_gpu_is_restored_and_a_live_ones_is_not),
          T(a_new_lease_first_restores_what_a_dead_daemon_left),
          T(a_damaged_entry_is_restored_and_one_from_an_earlier_boot_is_dropped),
          T(no_change_is_made_that_cannot_be_journalled), T(a_failed_restore_stays_in_the_journal),
          T(bad_requests_are_refused_with_the_reason),
          T(a_driver_that_could_not_unlock_is_never_locked),
          T(a_journal_that_others_can_write_to_is_refused))

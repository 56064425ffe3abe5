/* What `measure` makes of each fault that other tools have shipped. */
#include <dirent.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/runs/run_files.h"
#include "base/text.h"
#include "support/port.h"
#include "support/virtual_session.h"
#include "tables/table.h"

#define RUN_S 30

static struct sim_world *machine_with(int gpus, const char *fault)
{
    struct sim_world *world = machine_start(machine_setup(gpus, 1));

    unsetenv("CUDA_VISIBLE_DEVICES");
    set_case("%s", fault ? fault : "no fault");
    if (fault)
        machine_add_fault(world, fault);
    machine_run_until(world, 0.05); /* between two steps of the sensors */
    return world;
}

static struct virtual_session *record(struct virtual_session *run)
{
    virtual_run_until(run, RUN_S, true);
    assert_true(virtual_finish(run));
    return run;
}

static struct virtual_session *record_with(int gpus, const char *fault)
{
    return record(virtual_measure(machine_with(gpus, fault), 0.1));
}

static const struct usage *usage_of(const struct virtual_session *run, int gpu)
{
    const struct usages *usages = &run->summary.power_stats.usages;

    for (int i = 0; i < usages->gpu_count; i++)
        if (strcmp(usages->gpus[i].name, run->world->gpus[gpu].uuid) == 0)
            return &usages->gpus[i];
    return NULL;
}

static double share_of_truth(const struct virtual_session *run, int gpu)
{
    const struct usage *usage = usage_of(run, gpu);

    require(usage);
    return usage->energy_j / run->world->gpus[gpu].energy_j;
}

/* A cell of the last row of power.csv; NAN if it is empty. */
static double last_cell(const struct virtual_session *run, const char *heading)
{
    SCRATCH(arena);
    const struct column columns[] = {{"timestamp", .dimension = NUMBER},
                                     {heading, .dimension = NUMBER, .optional = true}};
    struct error error;
    struct table table = {0};
    struct path path;

    assert_ok(path_join(&path, run->folder.text, POWER_FILE, &error) &&
                  table_read(path.text, columns, 2, &arena, &table, &error),
              &error);
    require(table.values);
    return table_value(&table, table.rows - 1, 1);
}

TEST(healthy_gpus_are_counted_to_within_a_counter_step_and_never_set)
{
    struct virtual_session *run = record_with(2, NULL);

    for (int gpu = 0; gpu < 2; gpu++) {
        assert_near(share_of_truth(run, gpu), 1, 0.006);
        assert_int_equal(run->world->gpus[gpu].setter_calls, 0);
    }
    assert_true(run->summary.power_stats.usages.counted && run->summary.power_stats.simulated &&
                run->summary.job.complete);
    assert_int_equal(
        run->session.recorder.warnings.count + count_warnings(&run->warnings, "disagree"), 0);
    assert_string_equal(run->summary.job.event_totals->gpu, "Simulated A100");
}

TEST(only_the_visible_gpus_are_read)
{
    struct sim_world *world = machine_with(4, NULL);
    char by_uuid[2 * SIM_TEXT_SIZE], by_prefix[SIM_TEXT_SIZE];

    text_format(by_uuid, sizeof by_uuid, "%s,%s", world->gpus[3].uuid, world->gpus[0].uuid);
    text_format(by_prefix, sizeof by_prefix, "%.10s", world->gpus[2].uuid);
    const struct {
        const char *list;
        unsigned gpus;
    } cases[] = {{"3,1", 0xa}, {by_uuid, 0x9}, {by_prefix, 0x4}, {"1,-1,2", 0x2},
                 {"", 0},      {"-1", 0},      {"1,1", 0},       {"9", 0}};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        static struct visible_gpus visible_gpus;
        struct error error;

        world = machine_with(4, NULL);
        set_case("CUDA_VISIBLE_DEVICES=%s", cases[i].list);
        setenv("CUDA_VISIBLE_DEVICES", cases[i].list, 1);
        if (!cases[i].gpus) {
            assert_false(visible_gpus_take(60, &visible_gpus, &error));
            assert_contains(error.text, "no GPU with CUDA_VISIBLE_DEVICES");
            continue;
        }
        struct virtual_session *run = record(virtual_measure(world, 0.1));
        for (int gpu = 0; gpu < 4; gpu++)
            assert_int_equal(usage_of(run, gpu) != NULL, cases[i].gpus >> gpu & 1);
    }
}

TEST(mig_slices_count_once_as_their_board)
{
    struct sim_world *world = machine_with(2, "mig");
    const char *uuid = world->gpus[1].uuid + strlen("GPU-");
    char list[3 * SIM_TEXT_SIZE];

    text_format(list, sizeof list, "MIG-%s,MIG-%s", uuid, uuid);
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    struct virtual_session *run = record(virtual_measure(world, 0.1));
    assert_int_equal(run->summary.power_stats.usages.gpu_count, 1);
    assert_near(share_of_truth(run, 1), 1, 0.006);
    assert_true(run->summary.job.complete);
}

TEST(eight_folders_of_one_node_count_each_gpu_once)
{
    struct virtual_session *run = record_with(8, NULL);
    double once_j = run->summary.power_stats.energy_j;
    struct power_stats all;
    struct error error;

    for (int rank = 1; rank < 8; rank++)
        assert_ok(run_read_power(run->folder.text, &run->summary.recording, &run->warnings, &error),
                  &error);
    assert_ok(power_stats_make(&run->summary.recording, &run->summary.power_stats.options,
                               &run->summary.arena, &all, &run->warnings, &error),
              &error);
    assert_int_equal(all.usages.gpu_count, 8);
    assert_near(all.energy_j / once_j, 1, 0.004);
}

TEST(without_a_counter_power_is_integrated_and_labelled_so)
{
    struct virtual_session *run = record_with(1, "nvmlDeviceGetTotalEnergyConsumption,code=3");

    assert_false(run->summary.power_stats.usages.counted);
    assert_near(share_of_truth(run, 0), 1, 0.03);
    assert_true(isnan(last_cell(run, "energy_j")));
    assert_int_equal(run->session.recorder.warnings.count, 0);
}

TEST(without_power_readings_the_counter_gives_the_power)
{
    struct sim_world *world = machine_with(1, "nvmlDeviceGetFieldValues,code=3");

    machine_add_fault(world, "nvmlDeviceGetPowerUsage,code=3");
    struct virtual_session *run = record(virtual_measure(world, 0.1));
    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_between(run->summary.power_stats.max_reading_w, 200, 400);
}

TEST(a_counter_that_resets_or_jumps_leaves_a_recorded_gap_and_no_spike)
{
    static const char *const faults[] = {"counter-reset,after=10s", "counter-jump,after=10s"};

    for (int i = 0; i < COUNT_OF(faults); i++) {
        struct virtual_session *run = record_with(1, faults[i]);
        int breaks = 0;

        for (struct walk walk = {.track = run->summary.recording.tracks}; walk_next(&walk);)
            breaks += walk.holds_s > 0 && isnan(walk.reading.counted_j);
        assert_in_range(breaks, 1, 2);
        assert_near(share_of_truth(run, 0), 1, 0.015);
        assert_int_equal(count_warnings(&run->warnings, "reset or jumped"), 1);
    }
}

TEST(a_window_below_the_counters_period_is_flagged)
{
    struct virtual_session *run = record(virtual_measure(machine_with(1, NULL), 0.01));

    assert_near(run->summary.power_stats.resolution_s, 0.1, 0.011);
    assert_int_equal(count_warnings(&run->warnings, "window of 0.05 s, which is below"), 1);
    assert_true(power_stats_resolve(&run->summary.power_stats, 1));

    struct sim_setup slow = machine_setup(1, 1);
    slow.counter_period_s = 2;
    run = record(virtual_measure(machine_start(slow), 0.1));
    assert_false(power_stats_resolve(&run->summary.power_stats, 1));
}

static double counter_ratio_of(const struct virtual_session *run)
{
    double ratio = run->summary.power_stats.usages.counter_ratio;

    assert_int_equal(count_warnings(&run->warnings, "disagree"), ratio > 0);
    return ratio;
}

TEST(a_counter_that_runs_fast_is_found_on_one_gpu_of_many_in_short_runs_and_in_thinned_rows)
{
    assert_near(counter_ratio_of(record_with(8, "counter-fast,gpu=5")), 1.2, 0.02);
    assert_near(counter_ratio_of(record_with(1, "counter-fast,after=10s")), 1.13, 0.03);

    struct virtual_session *run = virtual_measure(machine_with(1, "counter-fast"), 10);
    virtual_run_until(run, 600, true);
    assert_true(virtual_finish(run));
    assert_near(counter_ratio_of(run), 1.2, 0.08);

    run = virtual_measure(machine_with(1, "counter-fast"), 0.1);
    virtual_run_until(run, 1.5, false);
    assert_true(virtual_finish(run));
    assert_near(counter_ratio_of(run), 1.2, 0.01);
}

/* Instant readings can fall in step with the work, and means over a second lag behind it. */
TEST(a_sound_counter_is_not_blamed_for_what_the_power_readings_miss)
{
    static const double periods_s[] = {0.05, 0.1, 0.101, 0.2, 0.3, 0.5, 1, 2, 7};

    for (int i = 0; i < 12 * COUNT_OF(periods_s); i++) {
        struct sim_setup setup = machine_setup(1, 1);
        double period_s = periods_s[i / 12], share = (1 + i % 3) * 0.3, run_s = i % 4 < 2 ? 3 : 20;

        setup.model = i % 2 ? "h100" : "a100";
        struct sim_world *world = machine_start(setup);
        if (i % 2)
            machine_add_fault(world, "nvmlDeviceGetFieldValues,code=3");
        set_case("%s, busy for %g of each %g s, for %g s", setup.model, share, period_s, run_s);

        struct virtual_session *run = virtual_measure(world, 0.1);
        for (int burst = 0; burst * period_s < run_s; burst++) {
            virtual_run_until(run, 0.27 + burst * period_s, false);
            ws_sim_launch(machine_use_gpu(0), WS_SIM_FORWARD, share * period_s);
        }
        virtual_run_until(run, run_s + 0.3, false);
        assert_true(virtual_finish(run));
        assert_near(counter_ratio_of(run), 0, 0);
    }
}

/* Either the GPU list says why nothing is measured, or the record has at most one warning. */
static void check_failure(const char *function, int code, double after_s)
{
    static struct visible_gpus visible_gpus;
    struct error error = {0};
    char fault[128];

    text_format(fault, sizeof fault, "%s,code=%d,after=%g", function, code, after_s);
    struct sim_world *world = machine_with(2, fault);
    if (after_s == 0 && strstr("nvmlInit_v2 nvmlDeviceGetCount_v2", function)) {
        assert_false(visible_gpus_take(60, &visible_gpus, &error));
        assert_true(*error.text);
        return;
    }
    struct virtual_session *run = virtual_measure(world, 0.1);
    virtual_run_until(run, 5, true);
    if (virtual_finish(run))
        assert_near(share_of_truth(run, 0), 1, 0.12);
    else
        assert_int_equal(run->session.recorder.warnings.count, 1);
    assert_in_range(run->session.recorder.warnings.count, 0, 1);
    assert_int_equal(world->gpus[0].setter_calls + world->gpus[1].setter_calls, 0);
}

TEST(any_call_may_fail_with_any_code_for_one_warning_at_most)
{
#define X(name, ...) #name,
    static const char *const functions[] = {NVML_FUNCTIONS(X)};
#undef X
    static const int codes[] = {1, 2, 3, 4, 6, 7, 9, 10, 13, 15, 999};

    for (int i = 0; i < COUNT_OF(functions); i++)
        for (int k = 0; k < COUNT_OF(codes); k++)
            check_failure(functions[i], codes[k], (i + k) % 2 ? 2 : 0);
    check_failure("nvmlInit_v2", 9, 0);
    check_failure("nvmlDeviceGetUUID", 999, 0);
}

TEST(the_others_carry_on_when_one_gpu_is_lost)
{
    struct virtual_session *run = record_with(3, "nvmlDevice*,code=15,after=10s,gpu=1");

    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_near(share_of_truth(run, 2), 1, 0.006);
    assert_near(share_of_truth(run, 1), 10.0 / RUN_S, 0.02);
    assert_int_equal(run->session.recorder.warnings.count, 1);
    assert_contains(run->session.recorder.warnings.text[0], run->world->gpus[1].uuid);
    assert_false(run->summary.job.complete);
    assert_true(isnan(run->summary.job.whole[REAL_TOKENS].energy_j));
}

static void assert_partial(const struct virtual_session *run, double share)
{
    assert_near(share_of_truth(run, 0), share, 0.02);
    assert_true(run->summary.power_stats.partial && !run->summary.job.complete);
    assert_int_equal(count_warnings(&run->warnings, "are partial"), 1);
}

TEST(the_total_is_partial_if_all_gpus_fail_stick_or_hang)
{
    assert_partial(record_with(2, "nvmlDevice*,code=999,after=10s"), 1 / 3.0);
    assert_partial(record_with(2, "stuck-sensor,after=10s"), 1 / 3.0);

    struct virtual_session *run = virtual_measure(machine_with(2, NULL), 0.1);
    virtual_run_until(run, 10, true);
    run->opened[0] = run->opened[1] = false; /* so they are polled no more */
    assert_partial(record(run), 1 / 3.0);
}

TEST(or_if_they_start_late_or_fail_for_a_while)
{
    for (int from_s = 0; from_s <= 10; from_s += 10) {
        struct virtual_session *run = virtual_measure(machine_with(2, NULL), 0.1);

        virtual_run_until(run, from_s, true);
        machine_add_fault(run->world, "nvmlDevice*,code=999");
        virtual_run_until(run, from_s + 10, true);
        run->world->fault_count = 0;
        assert_partial(record(run), 1);
    }
}

TEST(the_counter_gives_the_energy_of_a_time_in_which_the_recorder_was_stopped)
{
    struct virtual_session *run = virtual_measure(machine_with(1, NULL), 0.1);

    virtual_run_until(run, 5, true);
    ws_sim_launch(machine_use_gpu(0), WS_SIM_BACKWARD, 15);
    machine_run_until(run->world, 25);
    virtual_poll(run);
    record(run);
    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_near(run->summary.power_stats.mean_w * RUN_S / run->world->gpus->energy_j, 1, 0.01);
    assert_true(run->summary.job.complete);
    assert_int_equal(count_warnings(&run->warnings, "a gap in the power"), 1);
}

TEST(a_gpu_that_never_opens_makes_the_total_unknown)
{
    struct virtual_session *run = record_with(2, "nvmlDeviceGetUUID,code=15,gpu=0");

    assert_near(share_of_truth(run, 1), 1, 0.006);
    assert_false(run->summary.job.complete);
}

TEST(a_lock_that_runs_slower_is_recorded_at_the_clock_that_it_gives)
{
    struct sim_world *world = machine_with(1, "slow-lock");
    nvmlDevice_t device;

    assert_int_equal(nvmlDeviceGetHandleByIndex_v2(0, &device), NVML_SUCCESS);
    assert_int_equal(nvmlDeviceSetGpuLockedClocks(device, 1200, 1200), NVML_SUCCESS);
    assert_near(last_cell(record(virtual_measure(world, 0.1)), "core_mhz"), 1110, 0);
    assert_true(world->gpus[0].locked);
    assert_int_equal(world->gpus[0].setter_calls, 1);
}

TEST(readings_that_stop_carry_their_age_and_count_as_unknown)
{
    struct virtual_session *run = record_with(1, "stuck-sensor,after=10s");

    assert_near(last_cell(run, "age_s"), RUN_S - 10, 0.3);
    assert_true(isnan(last_cell(run, "power_w")) && isnan(last_cell(run, "energy_j")));
    assert_near(run->summary.power_stats.total.covered_s, 10, 0.3);
    assert_near(run->summary.power_stats.mean_w / (run->world->gpus[0].energy_j / RUN_S), 1, 0.05);
    assert_int_equal(count_warnings(&run->warnings, "stuck"), 1);
}

TEST(a_missing_symbol_empties_one_column)
{
    struct virtual_session *run = virtual_measure(machine_with(1, NULL), 0.1);
    struct driver *driver = &run->session.recorder.gpus[0].sensor->driver;

    driver->nvmlDeviceGetUtilizationRates = NULL;
    driver->nvmlDeviceGetCurrentClocksEventReasons = NULL; /* these two have older stand-ins */
    driver->nvmlDeviceGetFieldValues = NULL;
    record(run);
    assert_true(isnan(last_cell(run, "utilisation")));
    assert_false(isnan(last_cell(run, "clock_reasons")));
    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_int_equal(run->session.recorder.warnings.count, 0);
}

static struct table read_rows(const struct virtual_session *run, struct arena *arena)
{
    static const struct column columns[] = {{"timestamp", .dimension = NUMBER},
                                            {"energy_j", .dimension = NUMBER, .optional = true}};
    struct error error;
    struct table table = {0};
    struct path path;

    assert_ok(path_join(&path, run->folder.text, POWER_FILE, &error) &&
                  table_read(path.text, columns, 2, arena, &table, &error),
              &error);
    require(table.values);
    return table;
}

/* A budget has the GPUs read ten times a second, however seldom they are recorded. */
static struct virtual_session *start_under_budget(struct sim_world *world, double interval_s)
{
    static const struct lever_options levers = {.budget = {{1e6, 0.01, 1}, .node_share = 1}};

    return virtual_open(world,
                        (struct session_options){.interval_s = interval_s, .levers = &levers});
}

TEST(a_long_interval_thins_the_rows_but_neither_the_readings_nor_the_energy)
{
    enum { POLLS_PER_ROW = 20 };
    SCRATCH(arena);
    struct table every = read_rows(record_with(1, NULL), &arena);
    struct virtual_session *run = start_under_budget(machine_with(1, NULL), 0.1 * POLLS_PER_ROW);

    for (int poll = 1; poll < 10 * RUN_S; poll++) {
        virtual_run_until(run, 0.06 + 0.1 * poll, true);
        struct job_power total = recorder_read_power(&run->session.recorder, run->world->now_s);
        assert_between(total.age_s, 0, 0.1);
        assert_near(total.power_w, run->world->gpus->instant_w, 0.001);
    }
    struct table thinned = read_rows(record(run), &arena);
    assert_int_equal(thinned.rows, every.rows / POLLS_PER_ROW + 1);
    for (int row = 0; row < thinned.rows; row++)
        for (int column = 0; column < 2; column++)
            assert_near(table_value(&thinned, row, column),
                        table_value(&every, min_int(row * POLLS_PER_ROW, every.rows - 1), column),
                        0.002);
    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_int_equal(count_warnings(&run->warnings, "disagree"), 0);
}

TEST(a_run_that_is_shorter_than_its_interval_has_all_its_energy)
{
    struct virtual_session *run = record(start_under_budget(machine_with(1, NULL), 10 * RUN_S));

    assert_near(share_of_truth(run, 0), 1, 0.006);
    assert_int_equal(count_warnings(&run->warnings, "disagree"), 0);
}

/* The interval is a whole number of the load's periods, so single readings would mislead. */
TEST(thinned_rows_keep_the_energy_through_each_fault_of_the_counter)
{
    static const char *const faults[] = {"counter-reset,after=10s", "counter-jump,after=10s",
                                         "stuck-sensor,after=10s",
                                         "nvmlDeviceGetTotalEnergyConsumption,code=3"};

    for (int i = 0; i < COUNT_OF(faults); i++) {
        double every = share_of_truth(record_with(1, faults[i]), 0);
        struct virtual_session *run = record(start_under_budget(machine_with(1, faults[i]), 2.3));

        assert_near(share_of_truth(run, 0), every, 1e-4);
    }
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    require(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Each minute a new process comes, marks a phase of its own, counts tokens and goes. */
static void run_hours(struct virtual_session *run, int hours)
{
    for (int minute = 0; minute < 60 * hours; minute++) {
        struct port process, line;
        char phase[32];

        ports_join(&process, &line);
        struct link out = port_link(&process), in = port_link(&line);
        text_format(phase, sizeof phase, "at %.0f", run->world->now_s);
        link_send(&out, message_note(&(struct note){"", phase, .work = {{100}}}));
        link_send(&out, message_label("loss", phase));
        virtual_receive(run, &in);
        virtual_run_until(run, run->world->now_s + 60, false);
        link_close(&out);
        assert_false(virtual_receive(run, &in));
        ports_free(&process, &line);
    }
}

TEST(memory_threads_and_descriptors_stay_flat_for_days)
{
    struct sim_setup setup = machine_setup(2, 1);

    setup.counter_period_s = 1;
    struct virtual_session *run = virtual_measure(machine_start(setup), 2);
    run_hours(run, 24);
    size_t bytes = mallinfo2().uordblks;
    int threads = count_entries("/proc/self/task"), descriptors = count_entries("/proc/self/fd");

    run_hours(run, 48);
    assert_near((double)mallinfo2().uordblks, (double)bytes, 4096);
    assert_int_equal(count_entries("/proc/self/task"), threads);
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    assert_true(virtual_finish(run));
    assert_near(share_of_truth(run, 0), 1, 1e-4);
    assert_near(run->summary.job.whole[REAL_TOKENS].count, 72 * 60 * 100, 0);
    assert_int_equal(count_warnings(&run->warnings, "too many phases"), 1);
}

RUN_TESTS(T(healthy_gpus_are_counted_to_within_a_counter_step_and_never_set),
          T(only_the_visible_gpus_are_read), T(mig_slices_count_once_as_their_board),
          T(eight_folders_of_one_node_count_each_gpu_once),
          T(without_a_counter_power_is_integrated_and_labelled_so),
          T(without_power_readings_the_counter_gives_the_power),
          T(a_counter_that_resets_or_jumps_leaves_a_recorded_gap_and_no_spike),
          T(a_window_below_the_counters_period_is_flagged),
          T(a_counter_that_runs_fast_is_found_on_one_gpu_of_many_in_short_runs_and_in_thinned_rows),
          T(a_sound_counter_is_not_blamed_for_what_the_power_readings_miss),
          T(any_call_may_fail_with_any_code_for_one_warning_at_most),
          T(the_others_carry_on_when_one_gpu_is_lost),
          T(the_total_is_partial_if_all_gpus_fail_stick_or_hang),
          T(or_if_they_start_late_or_fail_for_a_while),
          T(the_counter_gives_the_energy_of_a_time_in_which_the_recorder_was_stopped),
          T(a_gpu_that_never_opens_makes_the_total_unknown),
          T(a_lock_that_runs_slower_is_recorded_at_the_clock_that_it_gives),
          T(readings_that_stop_carry_their_age_and_count_as_unknown),
          T(a_missing_symbol_empties_one_column),
          T(a_long_interval_thins_the_rows_but_neither_the_readings_nor_the_energy),
          T(a_run_that_is_shorter_than_its_interval_has_all_its_energy),
          T(thinned_rows_keep_the_energy_through_each_fault_of_the_counter),
          T(memory_threads_and_descriptors_stay_flat_for_days))

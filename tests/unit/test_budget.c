/* `run --budget` and the live sweep, whole and in virtual time. Power is the simulator's own. */
#include "support/virtual_budget.h"

#include <math.h>

enum { BATCH = 16 };

static struct budget_job *job;

static void start_on(struct sim_world *world, struct terms terms, bool privileged, bool steers)
{
    job = budget_job_start(world, privileged,
                           (struct lever_options){.budget = {terms, 1, steers, .policy = NULL}});
    budget_job_idle(job, 0.3);
}

static void start(int gpus, double budget_w, bool privileged, bool steers)
{
    start_on(machine_start(machine_setup(gpus, 1)), (struct terms){budget_w, 0.01, 1}, privileged,
             steers);
}

static struct budget_result finish(void)
{
    virtual_end(job->virtual);

    struct budget_result result = budget_policy_result(&job->control->budget);
    budget_job_finish(job, 400);
    return result;
}

/* At no moment so far has the job been beyond its allowance. */
static void assert_always_held(void)
{
    assert_near(job->audit.worst_debt, 0, 0);
}

static void assert_covers(struct estimate estimate, double truth, double most_margin)
{
    assert_between(estimate.margin, 0, most_margin);
    assert_near(estimate.value, truth, estimate.margin);
}

struct stretch_figures {
    double mean_w, steps_per_s;
};

static struct stretch_figures run_for(double seconds, void (*step)(void))
{
    double from_s = job->world->now_s, from_j = budget_job_energy_j(job), steps = 0;

    for (; job->world->now_s < from_s + seconds; steps++)
        step();
    seconds = job->world->now_s - from_s;
    return (struct stretch_figures){(budget_job_energy_j(job) - from_j) / seconds, steps / seconds};
}

static void step_together(void)
{
    budget_job_work(job, ALL_GPUS, 0.5, 1);
    budget_job_note(job, "", 1000);
}

static void step_in_turn(void)
{
    for (int gpu = 0; gpu < job->world->gpu_count; gpu++)
        budget_job_work(job, gpu, 0.1, 1);
    budget_job_note(job, "", 1000);
}

static void step_in_phases(void)
{
    for (int i = 0; i < 50; i++)
        step_in_turn();
    for (int i = 0; i < 10; i++)
        step_together();
}

TEST(a_busy_job_uses_its_budget_and_learns_what_that_costs)
{
    start(4, 2000, false, false);
    struct stretch_figures alone = run_for(30, step_together);
    assert_true(finish().never_held);

    start(4, 1000, true, false);
    struct stretch_figures held = run_for(1800, step_together);
    assert_always_held();
    struct budget_result result = finish();

    assert_between(held.mean_w, 960, 1000);
    assert_between(result.over, 0, 0.01);
    assert_between(result.over - result.over_in_baseline_trial, 0, 0.003);
    assert_string_equal(result.unit, "tokens");
    assert_near(result.run.per_j / (1000 * held.steps_per_s / held.mean_w), 1, 0.005);
    assert_near(result.uncontrolled.per_s / (1000 * alone.steps_per_s), 1, 0.02);
    assert_near(result.uncontrolled.per_j / (1000 * alone.steps_per_s / alone.mean_w), 1, 0.04);

    double speed = held.steps_per_s / alone.steps_per_s;
    assert_covers(result.speed_change, speed - 1, 0.01);
    assert_covers(result.efficiency_change, speed * alone.mean_w / held.mean_w - 1, 0.05);
}

static void step_slowly(void)
{
    budget_job_work(job, ALL_GPUS, 4, 1);
    budget_job_note(job, "", 1000);
}

TEST(a_short_job_is_never_let_go_and_learns_how_long_a_run_would_give_its_cost)
{
    start(1, 250, true, false);
    run_for(30, step_slowly);

    struct budget_result early = budget_policy_result(&job->control->budget);
    assert_near(job->audit.over, 0, 0);
    assert_true(isnan(early.speed_change.value) && isnan(early.uncontrolled.per_s));
    while (isnan(budget_policy_result(&job->control->budget).speed_change.margin))
        run_for(early.cost_known_s / 100, step_slowly);
    assert_near(job->world->now_s / early.cost_known_s, 1, 0.2);
    assert_always_held();
    assert_true(isnan(finish().cost_known_s));
}

TEST(a_trial_whose_step_goes_on_is_cut_short)
{
    start(1, 250, true, false);
    while (!job->control->budget.baseline.in_trial)
        step_together();
    budget_job_work(job, ALL_GPUS, 60, 1);
    assert_between(job->audit.over, 10, INFINITY);
    assert_always_held();
    assert_true(isnan(finish().uncontrolled.per_s));
}

static void steps_and_a_checkpoint(void)
{
    for (int i = 0; i < 100; i++)
        step_together();
    budget_job_idle(job, 20);
}

TEST(checkpoints_that_no_trial_meets_do_not_spoil_the_cost)
{
    start(1, 250, false, false);
    struct stretch_figures alone = run_for(300, steps_and_a_checkpoint);
    finish();

    start(1, 250, true, false);
    struct stretch_figures held = run_for(2000, steps_and_a_checkpoint);
    assert_covers(finish().speed_change, held.steps_per_s / alone.steps_per_s - 1, 0.015);
}

TEST(a_session_that_hangs_leaves_the_gpus_at_their_shares)
{
    start(4, 1000, true, false);
    while (!job->control->budget.baseline.in_trial)
        step_together();
    job->session_hangs = true;
    budget_job_work(job, ALL_GPUS, 30, 1);
    assert_near(job->world->gpus[0].limit_w, 242, 0);
    assert_always_held();
    finish();
}

TEST(a_share_that_is_labelled_holds_from_the_first_step)
{
    start(2, 1000, true, false);
    recorder_label(job->control->recorder, NULL, NODE_SHARE_LABEL, "lots");
    assert_int_equal(budget_job_count_warnings(job, "is ignored"), 1);
    recorder_label(job->control->recorder, NULL, NODE_SHARE_LABEL, "0.5");
    job->audit.terms.budget_w = 500;
    budget_job_idle(job, 0.1);
    assert_between(run_for(10, step_together).mean_w, 460, 500);
    assert_always_held();
    assert_near(finish().node_share, 0.5, 0);
}

TEST(a_sites_grant_is_the_budget_while_it_is_the_lower)
{
    start(4, 1200, true, false);
    budget_job_grant(job, 350);
    run_for(10, step_together);
    assert_between(run_for(20, step_together).mean_w, 1100, 1200);

    budget_job_grant(job, 200);
    run_for(1, step_together);
    assert_between(run_for(29, step_together).mean_w, 730, 800);

    budget_job_grant(job, 400);
    run_for(1, step_together);
    assert_between(run_for(29, step_together).mean_w, 1100, 1200);
    struct budget_result result = finish();

    assert_near(result.site_limited_share, 1.0 / 3, 0.02);
    assert_near(result.least_grant_w, 800, 0);
    assert_false(result.budget_changed);
}

TEST(with_no_allowance_the_job_never_runs_uncontrolled)
{
    start_on(machine_start(machine_setup(2, 1)), (struct terms){500, 0, 1}, true, false);
    run_for(400, step_together);
    struct budget_result result = finish();

    assert_near(result.over, 0, 0);
    assert_true(isnan(result.uncontrolled.per_j));
}

TEST(gpus_that_take_turns_get_more_than_an_even_share)
{
    start(4, 600, true, false);
    run_for(140, step_in_turn); /* until an overshoot has been saved for */
    assert_near(job->world->gpus[0].limit_w, 145, 0);
    run_for(40, step_in_turn);
    assert_between(run_for(200, step_in_turn).mean_w, 540, 600);
    assert_between(job->world->gpus[0].limit_w, 300, 400);
    run_for(10, step_together);
    assert_always_held();
    assert_between(finish().over, 0, 0.01);
}

TEST(a_long_window_lets_the_limit_rise_before_anything_is_saved)
{
    start_on(machine_start(machine_setup(4, 1)), (struct terms){600, 0.01, 30}, true, false);
    run_for(400, step_in_turn);
    assert_between(job->world->gpus[0].limit_w, 220, 400);
    run_for(60, step_together);
    assert_near(job->audit.over, 0, 0);
    finish();
}

TEST(a_job_with_light_and_heavy_phases_stays_within_the_allowance)
{
    start(4, 800, true, false);
    run_for(1800, step_in_phases);
    assert_between(finish().over, 0, 0.01);
}

TEST(clocks_go_where_the_limit_cannot_and_a_budget_beyond_both_is_named)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    world->least_limit_w = 250;
    start_on(world, (struct terms){320, 0.01, 1}, true, false);
    run_for(200, step_together);
    assert_between(run_for(60, step_together).mean_w, 290, 320);
    assert_true(world->gpus[0].locked);
    assert_always_held();
    assert_int_equal(budget_job_count_warnings(job, ""), 0);

    budget_policy_set_budget(&job->control->budget, 100);
    run_for(20, step_together);
    assert_int_equal(budget_job_count_warnings(job, "cannot be held"), 1);

    budget_policy_set_budget(&job->control->budget, 900);
    run_for(2, step_together);
    assert_between(run_for(10, step_together).mean_w, 730, 800);
    finish();
}

TEST(a_gpu_that_takes_no_limit_is_held_by_its_clock)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit,code=3");
    start_on(world, (struct terms){500, 0.01, 1}, true, false);
    run_for(200, step_together);
    assert_between(run_for(60, step_together).mean_w, 460, 500);
    assert_always_held();
    assert_int_equal(budget_job_count_warnings(job, "a power limit cannot be changed"), 1);
    assert_int_equal(budget_job_count_warnings(job, "ignores it"), 0);
    finish();
}

TEST(one_gpu_that_takes_no_limit_among_others_does_not_break_the_budget)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit,code=3,gpu=1");
    start_on(world, (struct terms){500, 0.01, 1}, true, false);
    run_for(300, step_together);
    assert_always_held();
    finish();
}

TEST(a_lock_that_does_nothing_is_named_and_holds_nothing_back)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    machine_add_fault(world, "nvmlDeviceSetPowerManagementLimit,code=3");
    machine_add_fault(world, "ignored-lock");
    start_on(world, (struct terms){500, 0.01, 1}, true, false);
    run_for(60, step_together);
    assert_int_equal(budget_job_count_warnings(job, "accepts a clock lock and ignores it"), 1);
    assert_between(finish().throttled_share, 0, 0.1);
}

TEST(a_cut_takes_hold_at_once_and_the_operators_limit_is_never_exceeded)
{
    struct sim_setup setup = machine_setup(2, 1);

    setup.limit_w = 300;
    start_on(machine_start(setup), (struct terms){2000, 0.01, 1}, true, false);
    assert_between(run_for(20, step_together).mean_w, 570, 600);
    assert_int_equal(job->world->gpus[0].setter_calls, 0);
    budget_policy_set_budget(&job->control->budget, 300);
    budget_job_idle(job, 0.2);
    assert_between(run_for(1, step_together).mean_w, 270, 300);
    budget_job_finish(job, 300);
}

TEST(stale_readings_never_raise_power)
{
    struct sim_world *world = machine_start(machine_setup(4, 1));

    machine_add_fault(world, "stuck-sensor,gpu=2,after=0.3");
    start_on(world, (struct terms){600, 0.01, 1}, true, false);
    while (world->now_s < 60) {
        step_in_turn();
        assert_between(world->gpus[0].limit_w, 100, 150);
    }
    assert_true(isnan(finish().run.per_j));
}

TEST(a_lost_gpu_frees_no_other_and_the_report_says_what_was_not_read)
{
    struct sim_world *world = machine_start(machine_setup(2, 1));

    machine_add_fault(world, "nvml*,code=15,after=1,gpu=1");
    start_on(world, (struct terms){400, 0.01, 1}, true, false);
    run_for(5, step_together);
    budget_policy_set_budget(&job->control->budget, 300);
    run_for(20, step_together);
    assert_between(world->gpus[0].limit_w, 100, 150);
    assert_false(world->gpus[0].locked);
    assert_int_equal(budget_job_count_warnings(job, "not always checked"), 1);
    assert_int_equal(budget_job_count_warnings(job, "a GPU is left alone"), 1);
    world->fault_count = 0;
    world->gpus[1].limit_w = 400; /* as when it is reset */
    assert_between(finish().unread_share, 0.9, 1);
}

TEST(after_a_cut_no_baseline_trial_runs_and_earlier_steps_are_the_baseline)
{
    start(1, 1000, true, false);
    run_for(5, step_together);
    budget_job_set_budget(job, 200);
    assert_between(run_for(60, step_together).mean_w, 180, 200);

    struct budget_result result = finish();
    assert_near(result.over, 0, 0);
    assert_near(result.uncontrolled.power_w, 385, 15);
}

TEST(a_job_that_restarts_is_not_counted_twice)
{
    start(1, 1000, true, false);
    run_for(10, step_together);
    budget_job_restart(job);
    run_for(50, step_together);
    assert_near(finish().run.per_s, 2000, 40);
}

/* A GRPO job. Its waves take `wave_s` and a part of `batch_s`, and draw by their size. */
static struct {
    double wave_s, batch_s, least_load, update_load;
    bool served;
    struct batch_shape own, shape;
} grpo;

static void reset_grpo(void)
{
    grpo.wave_s = 1;
    grpo.batch_s = 0;
    grpo.least_load = grpo.update_load = 0.2;
    grpo.served = false;
    grpo.own = (struct batch_shape){.concurrency = BATCH};
}

static void start_grpo(double budget_w, bool privileged)
{
    reset_grpo();
    start(1, budget_w, privileged, true);
}

static void generate_and_update(void)
{
    grpo.shape = budget_job_begin_batch(job, grpo.own, grpo.served).shape;

    int waves = (BATCH + grpo.shape.concurrency - 1) / grpo.shape.concurrency;
    double fill = lesser((double)grpo.shape.concurrency / BATCH, 1);
    budget_job_note(job, ROLLOUT_PHASE, 0);
    budget_job_work(job, 0, waves * grpo.wave_s + grpo.batch_s,
                    grpo.least_load + (1 - grpo.least_load) * fill);
    budget_job_note(job, "", 1000);
    budget_job_work(job, 0, 2, grpo.update_load);
}

TEST(without_privilege_waves_follow_the_budget)
{
    start_grpo(280, false);
    run_for(300, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, 8);
    budget_policy_set_budget(&job->control->budget, 210);
    run_for(20, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, 4);
    budget_policy_set_budget(&job->control->budget, 420);
    run_for(20, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, BATCH);
    assert_int_equal(budget_job_count_warnings(job, ""), 0);
    assert_int_equal(job->world->gpus[0].setter_calls, 0);

    struct budget_result result = finish();
    assert_near(result.uncontrolled.per_s, 1000 / 3.0, 10);
    assert_between(result.run.per_j / result.uncontrolled.per_j, 0.5, 0.95);
}

TEST(a_batch_that_changes_its_size_is_still_steered)
{
    start_grpo(420, false);
    run_for(60, generate_and_update);
    grpo.own.concurrency = BATCH - 1;
    budget_policy_set_budget(&job->control->budget, 210);
    run_for(60, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, 4);

    /* Another rank's, in the same batch. */
    job->batches--;
    struct batch_shape other =
        budget_job_begin_batch(job, (struct batch_shape){3, 1, 2, 64}, false).shape;
    assert_int_equal(other.concurrency, 3);
    assert_int_equal(other.completion_length, 64);
    finish();
}

TEST(with_both_levers_the_one_that_keeps_more_tokens_is_used)
{
    start_grpo(250, true);
    run_for(200, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, BATCH);
    assert_between(finish().throttled_share, 0.2, 0.5);

    /* Here waves cost next to nothing. */
    start_grpo(200, true);
    grpo.wave_s = 0.01;
    grpo.batch_s = 3;
    run_for(200, generate_and_update);
    assert_between(grpo.shape.concurrency, 2, 4);
    assert_between(finish().throttled_share, 0, 0.2);
}

TEST(when_waves_stop_moving_power_it_says_so_and_clocks_take_over)
{
    start_grpo(200, true);
    grpo.wave_s = 0.01;
    grpo.batch_s = 3;
    run_for(200, generate_and_update);
    assert_int_equal(budget_job_count_warnings(job, ""), 0);

    grpo.least_load = 1;
    assert_between(run_for(400, generate_and_update).mean_w, 150, 200);
    assert_int_equal(budget_job_count_warnings(job, "does not move power"), 1);
    assert_int_equal(budget_job_count_warnings(job, "falling back to clocks"), 1);
    struct budget_result result = finish();
    assert_between(result.over - result.over_in_baseline_trial, 0, 0.01);
}

TEST(an_update_phase_that_alone_breaks_the_budget_is_named)
{
    start_grpo(280, false);
    grpo.update_load = 1;
    run_for(100, generate_and_update);
    assert_int_equal(budget_job_count_warnings(job, "update phase alone"), 1);
    assert_int_equal(budget_job_count_warnings(job, "no setting fits"), 1);
    assert_true(finish().update_breaks);
}

TEST(the_update_is_not_blamed_for_readings_that_lag_behind_generation)
{
    reset_grpo();
    grpo.wave_s = 0.1;
    grpo.least_load = 1;
    start_on(machine_start(machine_setup(1, 1)), (struct terms){280, 0, 0}, false, true);
    run_for(200, generate_and_update);
    assert_int_equal(budget_job_count_warnings(job, "update phase alone"), 0);
    assert_false(finish().update_breaks);
}

TEST(without_privilege_a_steered_job_is_paused_only_if_waves_are_not_enough)
{
    static struct pause_table tables[2];

    for (int too_heavy = 0; too_heavy <= 1; too_heavy++) {
        start_grpo(280, false);
        budget_policy_use_pauses(&job->control->budget, &tables[too_heavy]);
        grpo.update_load = too_heavy ? 1 : grpo.update_load;
        run_for(100, generate_and_update);
        assert_int_equal(isfinite(tables[too_heavy].budget_w), too_heavy);
        assert_int_equal(budget_job_count_warnings(job, "now paused") > 0, too_heavy);
        assert_string_equal(finish().lever, too_heavy ? "pause" : "concurrency");
    }
}

TEST(a_job_that_marks_nothing_is_told_within_seconds_that_it_cannot_be_paused)
{
    static struct pause_table table;

    start(1, 270, false, false);
    budget_policy_use_pauses(&job->control->budget, &table);
    budget_job_idle(job, 60);
    assert_int_equal(job->control->recorder->warnings.count, 0);
    budget_job_work(job, ALL_GPUS, 3.5, 1);
    assert_int_equal(budget_job_count_warnings(job, "has marked no step"), 1);
    assert_true(isnan(finish().paused.shortest_window_s));
}

TEST(a_servers_batches_are_steered_only_if_its_gpus_are_named)
{
    start_grpo(280, false);
    grpo.served = true;
    grpo.own.granule = 4;
    run_for(30, generate_and_update);
    assert_int_equal(grpo.shape.concurrency, BATCH);
    assert_int_equal(budget_job_count_warnings(job, "--gpus"), 1);
    finish();

    start_grpo(280, false);
    job->control->job.knows_server = grpo.served = true;
    grpo.own.granule = 4;
    for (int batch = 0; batch < 40; batch++) {
        generate_and_update();
        assert_int_equal(grpo.shape.concurrency % 4, 0);
    }
    assert_int_equal(grpo.shape.concurrency, 8);
    finish();
}

TEST(a_live_sweep_tells_the_levers_that_work_and_then_leaves_the_job_alone)
{
    struct sweep_request request = {.rounds = 4, .seed = 1};

    for (int lever = 0; lever < LEVERS; lever++)
        request.wanted[lever] = true;
    reset_grpo();
    job = budget_job_start(machine_start(machine_setup(1, 1)), true,
                           (struct lever_options){&request, .turn_s = 3});
    grpo.own.completion_length = 256; /* which this job offers, and ignores */
    run_for(900, generate_and_update);
    virtual_end(job->virtual);

    const struct swept_lever *levers = job->control->sweep.sweep.levers;
    assert_int_equal(budget_job_count_warnings(job, ""), 0);
    assert_int_equal(lever_authority(&levers[LEVER_CONCURRENCY]), AUTHORITY);
    assert_int_equal(lever_authority(&levers[LEVER_CLOCK]), AUTHORITY);
    assert_int_equal(lever_authority(&levers[LEVER_POWER_LIMIT]), AUTHORITY);
    assert_int_equal(lever_authority(&levers[LEVER_COMPLETION_LENGTH]), NO_AUTHORITY);
    assert_int_equal(lever_authority(&levers[LEVER_PAUSE]), NO_AUTHORITY);
    assert_int_equal(lever_authority(&levers[LEVER_GROUP_SIZE]), NOT_SWEPT);
    assert_near(levers[LEVER_CONCURRENCY].drops[RATE].mean, 1 - 3.0 / 10, 0.01);
    assert_near(levers[LEVER_PAUSE].drops[RATE].mean, 1 - 1 / 1.5, 0.02);
    assert_int_equal(grpo.shape.concurrency, BATCH);
    assert_near(job->world->gpus[0].limit_w, 400, 0);
    budget_job_finish(job, 400);
}

TEST(the_result_can_be_read_while_the_job_runs)
{
    start(4, 1000, true, false);
    run_for(30, step_together);
    struct budget_result early = budget_policy_result(&job->control->budget);
    run_for(30, step_together);
    struct budget_result last = finish();

    assert_near(early.run.seconds, 30, 2);
    assert_near(last.run.seconds, 60, 2);
    assert_near(early.run.per_j / last.run.per_j, 1, 0.05);
    assert_near(early.cost_known_s / last.cost_known_s, 1, 0.05);
}

TEST(a_lever_changes_a_gpu_just_if_it_needs_a_lease_and_restores_it)
{
    const struct batch_shape own = {BATCH, 1, 4, 256};

    for (enum lever_kind kind = 0; kind < LEVERS; kind++) {
        const struct lever *lever = &lever_table[kind];
        struct choices choices = lever->list(own, (struct setting_range){100, 400, 210, 1410});
        struct lever_settings settings = {.batch = own};
        bool wanted[LEVERS] = {0};

        wanted[kind] = true;
        assert_contains(LEVER_NAMES, lever->name);
        assert_true(choices.count >= 2);
        lever->apply(&settings, choices.values[1]);
        assert_int_equal(settings.gpu.core_mhz || settings.gpu.limit_w, levers_need_lease(wanted));
        if (lever->restore)
            lever->restore(&settings);
        assert_false(settings.gpu.core_mhz || settings.gpu.limit_w);
    }
}

RUN_TESTS(T(the_result_can_be_read_while_the_job_runs),
          T(a_lever_changes_a_gpu_just_if_it_needs_a_lease_and_restores_it),
          T(a_busy_job_uses_its_budget_and_learns_what_that_costs),
          T(a_short_job_is_never_let_go_and_learns_how_long_a_run_would_give_its_cost),
          T(a_trial_whose_step_goes_on_is_cut_short),
          T(checkpoints_that_no_trial_meets_do_not_spoil_the_cost),
          T(a_session_that_hangs_leaves_the_gpus_at_their_shares),
          T(a_share_that_is_labelled_holds_from_the_first_step),
          T(a_long_window_lets_the_limit_rise_before_anything_is_saved),
          T(one_gpu_that_takes_no_limit_among_others_does_not_break_the_budget),
          T(a_sites_grant_is_the_budget_while_it_is_the_lower),
          T(with_no_allowance_the_job_never_runs_uncontrolled),
          T(gpus_that_take_turns_get_more_than_an_even_share),
          T(a_job_with_light_and_heavy_phases_stays_within_the_allowance),
          T(clocks_go_where_the_limit_cannot_and_a_budget_beyond_both_is_named),
          T(a_gpu_that_takes_no_limit_is_held_by_its_clock),
          T(a_cut_takes_hold_at_once_and_the_operators_limit_is_never_exceeded),
          T(stale_readings_never_raise_power),
          T(a_lock_that_does_nothing_is_named_and_holds_nothing_back),
          T(a_lost_gpu_frees_no_other_and_the_report_says_what_was_not_read),
          T(after_a_cut_no_baseline_trial_runs_and_earlier_steps_are_the_baseline),
          T(a_job_that_restarts_is_not_counted_twice),
          T(a_batch_that_changes_its_size_is_still_steered),
          T(without_privilege_waves_follow_the_budget),
          T(with_both_levers_the_one_that_keeps_more_tokens_is_used),
          T(when_waves_stop_moving_power_it_says_so_and_clocks_take_over),
          T(an_update_phase_that_alone_breaks_the_budget_is_named),
          T(the_update_is_not_blamed_for_readings_that_lag_behind_generation),
          T(without_privilege_a_steered_job_is_paused_only_if_waves_are_not_enough),
          T(a_job_that_marks_nothing_is_told_within_seconds_that_it_cannot_be_paused),
          T(a_servers_batches_are_steered_only_if_its_gpus_are_named),
          T(a_live_sweep_tells_the_levers_that_work_and_then_leaves_the_job_alone))

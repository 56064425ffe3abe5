/* Jobs in a site, in virtual time. The scenario stands in for the daemon. */
#include <math.h>
#include <string.h>

#include "support/virtual_kernels.h"

enum { TOP_W = 400, CUT_STEP = 45, LIFT_STEP = 75, STEPS = 95, SETTLING_STEPS = 4 };

#define PAUSE_FROM_S 70
#define PAUSE_UNTIL_S 130

static struct comparison runs;
static const struct history *const history = &runs.tuned.history;
static int cut_w;

static struct power_cap limit_to(int limit_w)
{
    return (struct power_cap){limit_w, TOP_W, false};
}

static struct power_cap cut_for_a_while(long step, double now_s)
{
    (void)now_s;
    return limit_to(step >= CUT_STEP && step < LIFT_STEP ? cut_w : TOP_W);
}

static struct scenario in_site(struct scenario scenario,
                               struct power_cap (*power_cap)(long, double))
{
    scenario.power_cap = power_cap;
    scenario.steps = STEPS;
    return scenario;
}

static void assert_learnt_once(void)
{
    assert_int_equal(history->probes, PROBES);
    assert_int_equal(history->recalibrations, 0);
    assert_int_equal(history->backoffs, 0);
    assert_int_equal(runs.tuned.obstacles, 0);
    assert_int_equal(runs.tuned.locked_gpus, 0);
}

static double measured_slowdown(void)
{
    struct account account = ledger_headline(&history->ledger);

    return account_slowdown(&account).value;
}

static void check_curve(void)
{
    struct job_claims *claims = &runs.tuned.claims;
    const struct cost *truth = runs.plain.truth;
    int first = CUT_STEP + 1, last = LIFT_STEP - 2;

    assert_int_equal(claims->point_count, JOB_POINTS_MAX);
    double predicted =
        power_curve_at(&(struct power_curve){claims->points, claims->point_count}, cut_w);
    assert_near(predicted * (truth[last].time_s - truth[first].time_s) / (last - first), 1, 0.03);
}

TEST(under_a_limit_slack_still_saves_energy_and_afterwards_the_plan_returns)
{
    static const struct {
        int limit_w;
        double least_saving;
    } cuts[] = {{350, 0.09}, {300, 0.07}, {250, 0.03}};

    for (int i = 0; i < COUNT_OF(cuts); i++) {
        struct scenario scenario = in_site(scenario_default(i + 1), cut_for_a_while);

        cut_w = cuts[i].limit_w;
        job_compare(&scenario, &runs);
        assert_between(true_saving(&runs, CUT_STEP + SETTLING_STEPS, LIFT_STEP),
                       cuts[i].least_saving, 1);
        assert_between(true_slowdown(&runs, CUT_STEP, STEPS), 0, scenario.slowdown);
        assert_between(true_saving(&runs, LIFT_STEP + SETTLING_STEPS, STEPS), 0.1, 1);
        assert_learnt_once();
        check_curve();

        assert_in_range(history->cap_history.steps.time_s.count, LIFT_STEP - CUT_STEP,
                        LIFT_STEP - CUT_STEP + 2 * SETTLING_STEPS);
        assert_int_equal(history->cap_history.least_w, cut_w);
        assert_between(measured_slowdown(), 0, scenario.slowdown);
    }
}

TEST(the_curve_of_a_job_with_replicas_is_for_each_gpu)
{
    struct scenario scenario = in_site(scenario_loop(1), cut_for_a_while);

    cut_w = 280;
    job_compare(&scenario, &runs);
    check_curve();
    assert_between(true_slowdown(&runs, CUT_STEP, STEPS), -0.001, scenario.slowdown);
    assert_learnt_once();
}

TEST(below_its_profile_a_job_is_left_to_the_limit)
{
    struct scenario scenario = in_site(scenario_default(1), cut_for_a_while);

    cut_w = 150;
    job_compare(&scenario, &runs);
    assert_near(true_slowdown(&runs, CUT_STEP + SETTLING_STEPS, LIFT_STEP), 0, 0.002);
    assert_learnt_once();
}

/* Every 2.3 s, which is little more than a step. */
static struct power_cap keep_changing(long step, double now_s)
{
    static const int limits_w[] = {300, 400, 240, 370, 390, 180, 330, 400, 400, 400, 400, 400, 400};

    return limit_to(step < CUT_STEP ? TOP_W : limits_w[(int)(now_s / 2.3) % COUNT_OF(limits_w)]);
}

static struct power_cap change_at_each_third_step(long step, double now_s)
{
    (void)now_s;
    return keep_changing(step, 2.3 * floor((double)step / 3) + 1);
}

TEST(power_caps_that_keep_changing_are_no_new_workload)
{
    struct scenario scenario = in_site(scenario_default(1), change_at_each_third_step);

    scenario.steps = 200;
    for (; scenario.setup.seed <= 5; scenario.setup.seed++) {
        set_case("seed %d", (int)scenario.setup.seed);
        job_compare(&scenario, &runs);
        assert_between(true_slowdown(&runs, CUT_STEP, scenario.steps), 0, scenario.slowdown);
        assert_between(true_saving(&runs, CUT_STEP, scenario.steps), 0.05, 1);
        assert_learnt_once();
    }

    scenario = in_site(scenario_loop(2), keep_changing);
    scenario.steps = 600;
    job_run(&scenario, &runs.tuned);
    assert_learnt_once();
    assert_between(measured_slowdown(), -0.002, scenario.slowdown);
}

static void unbalance_stages(int step, struct work *work)
{
    work->load[1] = step >= CUT_STEP + 5 ? 1.3 : 1;
}

TEST(work_that_changes_under_a_limit_is_not_slowed_by_the_old_profile)
{
    struct scenario scenario = in_site(scenario_default(1), cut_for_a_while);

    cut_w = 330;
    scenario.shape_work = unbalance_stages;
    scenario.steps = LIFT_STEP;
    job_compare(&scenario, &runs);
    assert_near(true_slowdown(&runs, CUT_STEP + 12, LIFT_STEP), 0, 0.002);
}

static struct power_cap start_low(long step, double now_s)
{
    (void)now_s;
    return limit_to(step < LIFT_STEP ? 300 : TOP_W);
}

TEST(a_job_that_starts_under_a_limit_claims_no_curve_until_it_has_learnt_without_one)
{
    struct scenario scenario = in_site(scenario_default(1), start_low);

    scenario.steps = LIFT_STEP;
    job_compare(&scenario, &runs);
    assert_learnt_once();
    assert_between(true_saving(&runs, CUT_STEP, LIFT_STEP), 0.03, 1);
    assert_int_equal(runs.tuned.claims.point_count, 0);

    scenario.steps = 2 * LIFT_STEP;
    job_compare(&scenario, &runs);
    assert_int_equal(history->probes, 2 * PROBES);
    assert_between(true_saving(&runs, scenario.steps - 20, scenario.steps), 0.1, 1);
    assert_int_equal(runs.tuned.claims.point_count, JOB_POINTS_MAX);
}

static struct power_cap never_settle(long step, double now_s)
{
    (void)now_s;
    return limit_to(step / 14 % 2 ? 250 : 320);
}

TEST(a_job_that_never_gets_a_steady_limit_does_not_keep_probing)
{
    struct scenario scenario = in_site(scenario_default(1), never_settle);

    scenario.steps = 250;
    job_run(&scenario, &runs.tuned);
    assert_in_range(history->probes, 1, 2 * PROBES);
    assert_int_equal(runs.tuned.claims.point_count, 0);
}

enum { KERNEL_PROFILER_STEP = 67, RAISE_STEP = 120 };

static struct power_cap cut_in_kernel_profiler(long step, double now_s)
{
    bool cut = step >= KERNEL_PROFILER_STEP && step < RAISE_STEP;

    (void)now_s;
    return (struct power_cap){cut ? 180 : 0, cut ? TOP_W : 0, false};
}

TEST(a_limit_puts_off_the_timing_of_kernels)
{
    struct scenario scenario = in_site(scenario_transformer(1, 1, 1), cut_in_kernel_profiler);

    scenario.setup.switch_s = 0.001;
    scenario.hides_passes = true;
    scenario.slowdown = 0.02;
    scenario.steps = RAISE_STEP;
    job_run(&scenario, &runs.tuned);
    assert_contains(runs.tuned.said, "timing the job's kernels");
    assert_int_equal(history->regions.launches, 0);

    scenario.steps = RAISE_STEP + 90;
    job_run(&scenario, &runs.tuned);
    assert_true(history->regions.scheduled > 0);
    assert_learnt_once();
}

static struct power_cap pause_for_a_minute(long step, double now_s)
{
    bool pause = now_s >= PAUSE_FROM_S && now_s < PAUSE_UNTIL_S;

    (void)step;
    return (struct power_cap){TOP_W, TOP_W, pause}; /* with no cut, so that only the pause shows */
}

static struct scenario pausable(struct scenario scenario, int steps)
{
    scenario.power_cap = pause_for_a_minute;
    scenario.pausable = true;
    scenario.steps = steps;
    return scenario;
}

static double longest_step_s(const struct scenario *scenario)
{
    double longest_s = 0;

    for (int step = 1; step < scenario->steps; step++)
        longest_s =
            greater(longest_s, runs.tuned.truth[step].time_s - runs.tuned.truth[step - 1].time_s);
    return longest_s;
}

/* The job must have paused for all of the minute but the time that it needed to stop. */
static void check_pause(const struct scenario *scenario, double stopping_s)
{
    double asked_s = PAUSE_UNTIL_S - PAUSE_FROM_S;

    job_run(scenario, &runs.tuned);
    assert_between(runs.tuned.paused_s, asked_s - stopping_s, asked_s);
    assert_between(runs.tuned.paused_work_s, 0, 0.1); /* an optimizer, after the last mark */
    assert_between(longest_step_s(scenario), asked_s - stopping_s, asked_s + 2);
    assert_near(history->cap_history.paused_s, runs.tuned.paused_s, 0.3);
    assert_int_equal(history->cap_history.pauses, 1);
    assert_contains(runs.tuned.said, "paused before step");
    assert_null(strstr(runs.tuned.said, "warning"));
    assert_true(runs.tuned.claims.pausable && !runs.tuned.claims.paused);
    assert_learnt_once();
    assert_between(measured_slowdown(), -0.002, scenario->slowdown);
}

TEST(a_willing_job_pauses_between_steps_and_nothing_takes_that_for_slowness)
{
    struct scenario pipeline = pausable(scenario_default(1), 70);
    struct scenario loop = pausable(scenario_loop(1), 300);

    check_pause(&pipeline, 3);
    assert_between(runs.tuned.claims.stop_s, 3, 7);
    check_pause(&loop, 1);
    assert_between(runs.tuned.claims.stop_s, 1, 2);
}

TEST(a_job_that_did_not_offer_to_pause_runs_on)
{
    struct scenario scenario = pausable(scenario_default(1), 55);

    scenario.pausable = false;
    job_run(&scenario, &runs.tuned);
    assert_false(runs.tuned.claims.pausable);
    assert_between(longest_step_s(&scenario), 0, 3);
}

static bool last_rank_hears_late(int who, double now_s)
{
    return who == 3 && now_s > PAUSE_FROM_S - 0.1 && now_s < PAUSE_FROM_S + 3;
}

TEST(a_rank_that_is_past_the_step_gets_the_others_back_until_a_later_one)
{
    struct scenario scenario = pausable(scenario_loop(1), 300);

    scenario.is_stopped = last_rank_hears_late;
    check_pause(&scenario, 6);
    assert_between(runs.tuned.paused_s, 0, PAUSE_UNTIL_S - PAUSE_FROM_S - 3);
}

static bool energy_control_hangs(int who, double now_s)
{
    return who == ENERGY_CONTROL && now_s > PAUSE_FROM_S + 10;
}

TEST(a_pause_ends_when_energy_control_falls_silent)
{
    struct scenario scenario = pausable(scenario_loop(1), 300);

    scenario.is_stopped = energy_control_hangs;
    job_run(&scenario, &runs.tuned);
    assert_between(longest_step_s(&scenario), 8, 10 + PAUSE_LIFE_S);
    assert_between(runs.tuned.truth[scenario.steps - 1].time_s, 0, PAUSE_UNTIL_S);
    assert_false(runs.tuned.claims.paused);
}

RUN_TESTS(T(under_a_limit_slack_still_saves_energy_and_afterwards_the_plan_returns),
          T(the_curve_of_a_job_with_replicas_is_for_each_gpu),
          T(below_its_profile_a_job_is_left_to_the_limit),
          T(power_caps_that_keep_changing_are_no_new_workload),
          T(work_that_changes_under_a_limit_is_not_slowed_by_the_old_profile),
          T(a_job_that_starts_under_a_limit_claims_no_curve_until_it_has_learnt_without_one),
          T(a_job_that_never_gets_a_steady_limit_does_not_keep_probing),
          T(a_limit_puts_off_the_timing_of_kernels),
          T(a_willing_job_pauses_between_steps_and_nothing_takes_that_for_slowness),
          T(a_job_that_did_not_offer_to_pause_runs_on),
          T(a_rank_that_is_past_the_step_gets_the_others_back_until_a_later_one),
          T(a_pause_ends_when_energy_control_falls_silent))

/* Grid events that are announced in time are met, and the others are announced as at risk. */
#include <math.h>

#include "site/live/site_warnings.h"
#include "support/virtual_site.h"

#include "support/draw.h"

enum { SITES = 200, GPUS = 4, SAFE_W = GPUS * 200, OTHER_W = 300, EVENT_S = 30 };

static struct virtual_site *site_of_jobs(int jobs, uint64_t seed)
{
    struct virtual_site *site =
        virtual_site_create(jobs, GPUS, SAFE_W, OTHER_W, jobs * (GPUS * TOP_W + OTHER_W), seed);

    for (int job = 0; job < jobs; job++) {
        site->jobs[job] = (struct virtual_job){
            .claims.pausable = true, .demand_w = TOP_W, .steps = {20, .exponent = 0.7}};
        for (int gpu = 0; gpu < GPUS; gpu++)
            site->nodes[job].gpus[gpu].job = job;
    }
    return site;
}

static double slowest_step_s(const struct virtual_site *site)
{
    double slowest_s = 0;

    for (const struct virtual_job *job = site->jobs; job < site->jobs + site->site.names.count;
         job++)
        slowest_s = greater(slowest_s, job->steps.slowest_s / job->steps.speed);
    return slowest_s;
}

/* Runs until the target has ramped up, and every job has been timed. */
static void settle(struct virtual_site *site)
{
    virtual_site_open(site);
    virtual_site_run(site, 15 + site->limits[SITE].power_w / site->ramp_w_per_s / 2);
    virtual_site_run(site, 4 * slowest_step_s(site));
}

static void announce(struct virtual_site *site, double ahead_s, double limit_w)
{
    static struct curtailment event;
    double start_s = VIRTUAL_EPOCH_S + site->now_s + ahead_s;

    event = (struct curtailment){start_s, start_s + EVENT_S, limit_w};
    site->curtailments = (struct curtailments){1, &event, false};
}

/* Judges every tick by the true draw, which is stricter than any window. */
static void assert_met(struct virtual_site *site)
{
    const struct curtailment *event = site->curtailments.items;

    while (VIRTUAL_EPOCH_S + site->now_s < event->end_s) {
        if (VIRTUAL_EPOCH_S + site->now_s >= event->start_s)
            assert_between(virtual_draw_w(site), 0, event->limit_w);
        virtual_site_run(site, site->tick_s);
    }
}

/* The least that the site can draw, with its jobs paused or at their lowest limits. */
static double lowest_draw_w(const struct virtual_site *site)
{
    double sum_w = 0;

    for (const struct virtual_job *job = site->jobs; job < site->jobs + site->site.names.count;
         job++)
        sum_w += OTHER_W + GPUS * (job->claims.pausable ? job->paused_w : LEAST_W);
    return sum_w;
}

static struct virtual_site *draw_site(uint64_t seed)
{
    struct virtual_site *site = site_of_jobs(2 + (int)(seed % 5), seed);
    struct random *random = &site->random;
    double longest_s = exp(draw_between(random, log(2), log(60)));

    site->limits[SITE].power_w *= draw_between(random, 0.7, 1);
    if (seed % 2)
        site->ramp_w_per_s = site->limits[SITE].power_w / draw_between(random, 5, 200);
    for (int job = 0; job < site->site.names.count; job++)
        site->jobs[job] = (struct virtual_job){
            .claims.pausable = job == 0 || random_below(random, 4),
            .demand_w = draw_between(random, 200, TOP_W),
            .paused_w = draw_between(random, 0.5, 0.9) * LEAST_W,
            .steps = {longest_s * (job ? draw_between(random, 0.1, 1) : 1),
                      draw_between(random, 0, 0.5), .exponent = draw_between(random, 0.4, 0.9)}};
    return site;
}

TEST(every_feasible_event_announced_two_steps_and_one_ramp_ahead_is_met)
{
    int paused = 0;

    for (int seed = 1; seed <= SITES; seed++) {
        set_case("seed %d", seed);
        struct virtual_site *site = draw_site(seed);
        double budget_w = site->limits[SITE].power_w;
        double least_w = site->site.names.count * (OTHER_W + GPUS * LEAST_W);
        double limit_w = seed % 8 < 6 ? draw_between(&site->random, lowest_draw_w(site), least_w)
                                      : draw_between(&site->random, least_w, budget_w);

        settle(site);
        virtual_site_run(site, random_uniform(&site->random) * slowest_step_s(site));
        announce(site, 2 * slowest_step_s(site) + (budget_w - limit_w) / site->ramp_w_per_s,
                 limit_w);
        assert_met(site);
        paused += site->nodes->gpus->paused;
        virtual_site_free(site);
    }
    print_message("%d of %d events needed pauses\n", paused, SITES);
    assert_in_range(paused, SITES / 2, SITES);
}

TEST(a_job_pauses_only_just_in_time_and_only_if_it_is_needed)
{
    struct virtual_site *site = site_of_jobs(3, 1);
    const struct virtual_job *jobs = site->jobs;

    settle(site);
    announce(site, 600, 3 * (OTHER_W + GPUS * LEAST_W) - 100);
    virtual_site_run(site, 550);
    assert_false(jobs[0].steps.barrier.step || jobs[1].steps.barrier.step);
    assert_int_equal(site->coordinators->coordinator.pauses.risk_count, 0);
    virtual_site_run(site, 50);
    assert_true(jobs[0].steps.barrier.taken && !jobs[1].steps.barrier.step &&
                !jobs[2].steps.barrier.step);
    assert_met(site);
    virtual_site_free(site);
}

TEST(a_job_whose_hosts_run_far_ahead_is_asked_that_much_earlier)
{
    struct virtual_site *site = site_of_jobs(2, 1);

    site->jobs->steps = (struct virtual_steps){4, .queued = 9, .exponent = 0.7};
    settle(site);
    announce(site, 70, 2 * (OTHER_W + GPUS * LEAST_W) - 30);
    assert_met(site);
    virtual_site_free(site);
}

TEST(a_new_leader_keeps_the_pauses_for_an_event_that_has_not_begun)
{
    struct virtual_site *site = site_of_jobs(2, 1);

    settle(site);
    coordinator_start(site, 1);
    announce(site, 30, 2 * (OTHER_W + GPUS * LEAST_W) - 100);
    virtual_site_run(site, 20);
    election_end(&site->coordinators->election);
    coordinator_kill(site, 0);
    for (int tick = 0; tick < 100; tick++) {
        virtual_site_run(site, site->tick_s);
        assert_true(site->jobs->steps.barrier.step);
    }
    assert_met(site);
    virtual_site_free(site);
}

static struct event_risk risk_on_arrival(double ramp_w_per_s, double ahead_s, double limit_w)
{
    struct virtual_site *site = site_of_jobs(2, 1);
    const struct pause_plan *plan = &site->coordinators->coordinator.pauses;

    site->ramp_w_per_s = ramp_w_per_s;
    settle(site);
    virtual_site_run(site, 200);
    announce(site, ahead_s, limit_w);
    virtual_site_run(site, 1.1);

    struct event_risk risk = plan->risk_count ? plan->risks[0] : (struct event_risk){0};
    virtual_site_free(site);
    return risk;
}

TEST(an_event_that_cannot_be_met_is_known_when_it_arrives)
{
    struct event_risk deep = risk_on_arrival(INFINITY, 86400, 1000);
    struct event_risk sudden = risk_on_arrival(INFINITY, 5, 1300);
    struct event_risk steep = risk_on_arrival(10, 100, 1800);
    struct event_risk timely = risk_on_arrival(10, 300, 1300);

    assert_near(deep.shortfall_w, 2 * (OTHER_W + GPUS * 0.7 * LEAST_W) - 1000, 1e-6);
    assert_true(deep.late_s == 0 && sudden.shortfall_w == 0 && steep.shortfall_w == 0);
    assert_between(sudden.late_s, 15, 200);
    assert_near(steep.late_s, 100, 1);
    assert_true(timely.shortfall_w == 0 && timely.late_s == 0);
}

/* The first job's reading stays as high as it was for 2 s after it has stopped. */
TEST(a_reading_from_before_a_pause_raises_no_alarm_and_pauses_no_other_job)
{
    struct virtual_site *site = site_of_jobs(2, 1);

    site->jobs[0].paused_w = TOP_W;
    settle(site);
    announce(site, 100, 2 * (OTHER_W + GPUS * LEAST_W) - 20);
    while (!site->jobs[0].steps.barrier.taken)
        virtual_site_run(site, site->tick_s);
    for (int tick = 0; tick < 100; tick++) {
        site->jobs[0].paused_w = tick < 20 ? TOP_W : IDLE_W;
        virtual_site_run(site, site->tick_s);
        assert_false(site->jobs[1].steps.barrier.step);
        assert_int_equal(site->coordinators->coordinator.pauses.risk_count, 0);
    }
    assert_met(site);
    virtual_site_free(site);
}

TEST(noise_in_a_paused_jobs_reading_does_not_stop_and_start_the_next)
{
    struct virtual_site *site = site_of_jobs(2, 1);

    settle(site);
    announce(site, 100, 2 * OTHER_W + GPUS * (IDLE_W + LEAST_W));
    for (int second = 0; second < 100 + EVENT_S - 1; second++) {
        site->jobs[0].paused_w = IDLE_W + (second / 2 % 2 ? 2 : -2);
        virtual_site_run(site, 1);
        assert_true(second < 100 || site->jobs[1].steps.barrier.taken);
    }
    virtual_site_free(site);
}

TEST(a_pilot_does_not_take_its_jobs_for_slow_to_pause)
{
    struct virtual_site *site = site_of_jobs(2, 1);

    site->observes = site->nodes[0].only_reports = site->nodes[1].only_reports = true;
    settle(site);
    announce(site, 100, 2 * (OTHER_W + GPUS * LEAST_W) - 100);
    for (int second = 0; second < 120; second++) {
        virtual_site_run(site, 1);
        assert_int_equal(site->coordinators->coordinator.pauses.risk_count, 0);
    }
    assert_true(site->coordinators->coordinator.list.jobs->pause);
    virtual_site_free(site);
}

TEST(a_risk_that_comes_and_goes_is_announced_once_for_each_cause)
{
    static const struct {
        double at_s, shortfall_w;
        const char *words;
    } sightings[] = {{1, 0, "may not be met until 1970-01-01 01:00:30 UTC"},
                     {2, 0, NULL},
                     {3, 20, "cannot be met"},
                     {500, 5, NULL},
                     {1000, 20, NULL},
                     {1700, 20, "cannot be met"}};
    struct known_risks known = {0};

    for (int i = 0; i < COUNT_OF(sightings); i++) {
        struct pause_plan plan = {.risk_count = 1,
                                  .risks = {{{3600, 7200, 1000}, sightings[i].shortfall_w, 30}}};
        struct warnings said = {0};

        warn_of_new_risks(&(struct pause_plan){0}, &known, sightings[i].at_s, &said);
        warn_of_new_risks(&plan, &known, sightings[i].at_s, &said);
        assert_int_equal(said.count, sightings[i].words != NULL);
        if (sightings[i].words)
            assert_contains(said.text[0], sightings[i].words);
    }
}

TEST(a_job_is_timed_with_its_evaluations_but_not_its_start_or_its_pauses)
{
    static const struct {
        double gap_s, speed;
        bool pausing;
        double stop_s;
    } steps[] = {{300, 1, false, 0},   {100, 1, false, 0},   {4, 1, false, 9},
                 {500, 1, true, 9},    {4, 0.5, false, 9},   {8, 0.5, false, 9},
                 {96, 0.5, false, 51}, {9000, 1, false, 600}};
    struct job_hosts hosts = {.step_s = 4, .trip_s = 0.3};
    struct stop_timer timer = {0};
    double now_s = 0;

    for (int i = 0; i < COUNT_OF(steps); i++) {
        stop_timer_observe(&timer, (struct job_pace){i, steps[i].speed, steps[i].pausing}, hosts,
                           now_s);
        now_s += steps[i].gap_s;
        stop_timer_observe(&timer, (struct job_pace){i + 1, steps[i].speed, false}, hosts, now_s);
        assert_near(timer.stop_s, steps[i].stop_s, 0);
    }
}

RUN_TESTS(T(every_feasible_event_announced_two_steps_and_one_ramp_ahead_is_met),
          T(a_job_pauses_only_just_in_time_and_only_if_it_is_needed),
          T(a_job_whose_hosts_run_far_ahead_is_asked_that_much_earlier),
          T(a_new_leader_keeps_the_pauses_for_an_event_that_has_not_begun),
          T(an_event_that_cannot_be_met_is_known_when_it_arrives),
          T(a_reading_from_before_a_pause_raises_no_alarm_and_pauses_no_other_job),
          T(noise_in_a_paused_jobs_reading_does_not_stop_and_start_the_next),
          T(a_pilot_does_not_take_its_jobs_for_slow_to_pause),
          T(a_risk_that_comes_and_goes_is_announced_once_for_each_cause),
          T(a_job_is_timed_with_its_evaluations_but_not_its_start_or_its_pauses))

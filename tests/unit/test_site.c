/* What a coordinator makes of a site, in virtual time. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/stats.h"
#include "report/render.h"
#include "report/site_report.h"
#include "site/files/fleet_files.h"
#include "site/live/site_messages.h"
#include "site/live/status.h"
#include "support/virtual_site.h"

enum { GPUS = 4, SAFE_W = GPUS * 200, SETTLING_S = 25 };

static void assert_report_says(const json_t *status, const char *part)
{
    DOCUMENT(document, NULL, NULL);
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    struct error error;

    describe_site(&document, status);
    assert_true(document_print(out, &document, &error));
    fclose(out);
    assert_contains(text, part);
}

/* Node n runs job n, and the budget is 250 W a GPU. */
static struct virtual_site *small_site(int nodes, const double *demands_w)
{
    struct virtual_site *site = virtual_site_create(nodes, GPUS, SAFE_W, 0, nodes * GPUS * 250, 1);

    for (int node = 0; node < nodes; node++) {
        site->jobs[node].demand_w = demands_w[node];
        for (int gpu = 0; gpu < GPUS; gpu++)
            site->nodes[node].gpus[gpu].job = node;
    }
    return site;
}

static void settle(struct virtual_site *site)
{
    virtual_site_open(site);
    virtual_site_run(site, SETTLING_S);
}

static int limit_of(const struct virtual_site *site, int node)
{
    for (int gpu = 1; gpu < GPUS; gpu++)
        assert_int_equal(site->nodes[node].gpus[gpu].limit_w, site->nodes[node].gpus[0].limit_w);
    return site->nodes[node].gpus[0].limit_w;
}

static void curtail(struct virtual_site *site, double from_s, double for_s, double limit_w)
{
    static struct curtailment event;

    event = (struct curtailment){VIRTUAL_EPOCH_S + site->now_s + from_s,
                                 VIRTUAL_EPOCH_S + site->now_s + from_s + for_s, limit_w};
    site->curtailments = (struct curtailments){1, &event, false};
}

static json_t *describe(const struct virtual_site *site)
{
    const struct virtual_coordinator *it = site->coordinators;

    return json_of_site("s", &it->coordinator, &it->log, it->election.io.now_s((void *)it));
}

static void give_term(struct virtual_site *site, const char *job, double weight, double floor)
{
    static struct job_term items[VIRTUAL_JOBS_MAX];

    site->terms.items = items;
    items[names_add(&site->terms.names, job)] = (struct job_term){weight, floor};
}

TEST(unused_power_moves_to_a_job_that_can_use_it_and_back)
{
    struct virtual_site *site = small_site(2, (double[]){120, 450});

    settle(site);
    assert_in_range(limit_of(site, 0), 125, 150);
    assert_in_range(limit_of(site, 1), 350, 375);

    long raises = site->raises;
    virtual_site_run(site, 100);
    assert_int_equal(site->raises, raises);

    site->jobs[0].demand_w = 450;
    virtual_site_run(site, 4);
    assert_int_equal(limit_of(site, 0), 250);
    assert_int_equal(limit_of(site, 1), 250);
    virtual_site_free(site);
}

TEST(a_job_on_two_racks_moves_as_one_within_the_tighter)
{
    struct virtual_site *site = small_site(3, (double[]){450, 450, 450});

    site->limits[site->site.limit_count++] = (struct fleet_limit){"rack", GPUS * 210, SITE};
    site->listed[0].limit = 1;
    for (int gpu = 0; gpu < GPUS; gpu++)
        site->nodes[1].gpus[gpu].job = 0;
    settle(site);
    assert_in_range(limit_of(site, 0), 205, 210);
    assert_int_equal(limit_of(site, 1), limit_of(site, 0));
    assert_in_range(limit_of(site, 2), 300, 340);
    virtual_site_free(site);
}

TEST(weights_floors_and_a_jobs_own_curve_count)
{
    struct virtual_site *site = small_site(4, (double[]){450, 450, 450, 450});

    give_term(site, "job0", 4, 0);
    give_term(site, "job1", 0.1, 0.8);
    site->jobs[2].claims =
        (struct job_claims){.point_count = 3, .points = {{100, 5}, {130, 9.9}, {400, 10}}};
    settle(site);
    assert_int_equal(limit_of(site, 0), TOP_W);
    assert_in_range(limit_of(site, 1), 232, 235);
    assert_in_range(limit_of(site, 2), 130, 132);

    json_t *status = describe(site), *job;
    size_t i;
    json_array_foreach(json_object_get(status, "jobs"), i, job)
        assert_string_equal(text_at(job, "curve"),
                            strcmp(text_at(job, "job"), "job2") == 0 ? "own" : "assumed");
    json_decref(status);
    virtual_site_free(site);
}

TEST(a_new_leader_counts_a_dead_node_at_what_the_last_one_granted_it)
{
    struct virtual_site *site = small_site(2, (double[]){450, 70});

    settle(site);
    assert_int_equal(limit_of(site, 0), TOP_W);
    site->nodes[0].health = DOWN;
    coordinator_kill(site, 0);
    coordinator_start(site, 1);
    site->jobs[1].demand_w = 450;
    virtual_site_run(site, 60);
    assert_int_equal(limit_of(site, 1), LEAST_W);

    node_start(site, 0);
    virtual_site_run(site, 3);
    assert_int_equal(limit_of(site, 1), 250);
    virtual_site_free(site);
}

TEST(an_absent_node_keeps_its_safe_share_and_a_standby_renews_grants_in_time)
{
    struct virtual_site *site = small_site(2, (double[]){450, 450});

    virtual_site_open(site);
    site->nodes[1].health = DOWN;
    coordinator_start(site, 1);
    virtual_site_run(site, SETTLING_S);
    coordinator_kill(site, 0);
    for (int second = 0; second < 30; second++) {
        virtual_site_run(site, 1);
        assert_int_equal(limit_of(site, 0), 300);
    }
    assert_ptr_equal(virtual_leader(site), &site->coordinators[1]);
    virtual_site_free(site);
}

TEST(a_cut_that_cannot_reach_a_silent_node_is_reported_as_a_shortfall)
{
    struct virtual_site *site = small_site(2, (double[]){450, 450});

    settle(site);
    site->nodes[1].mute = site->nodes[1].deaf = true;
    curtail(site, 0, 100, 1200);
    virtual_site_run(site, 20);
    assert_int_equal(limit_of(site, 0), LEAST_W);
    assert_int_equal(limit_of(site, 1), 200);

    json_t *status = describe(site);
    assert_near(number_at(status, "shortfall_w"), GPUS * (250 + LEAST_W) - 1200, 0);
    assert_report_says(status, "a shortfall of 200 W");
    assert_report_says(status, "n1 has stopped reporting. Its GPUs count as 1 kW");
    json_decref(status);
    virtual_site_free(site);
}

TEST(below_what_limits_can_reach_the_pausable_jobs_of_least_weight_pause)
{
    struct virtual_site *site = small_site(4, (double[]){450, 450, 450, 450});
    const struct compliance *event = site->coordinators->log.events;

    for (int job = 0; job < 3; job++)
        site->jobs[job].claims.pausable = true;
    give_term(site, "job0", 2, 0);
    give_term(site, "job2", 0.5, 0);
    give_term(site, "job3", 0.1, 0);
    settle(site);
    curtail(site, 5, 60, 4 * GPUS * LEAST_W - 200);
    virtual_site_run(site, 60);
    for (int node = 0; node < 4; node++)
        assert_int_equal(site->nodes[node].gpus[0].paused, node == 1 || node == 2);
    virtual_site_run(site, 20);
    assert_false(site->nodes[2].gpus[0].paused);
    assert_true(event->windows >= 59 && event->windows_over == 0 && event->worst_shortfall_w == 0);
    assert_near(event->unsecured_s, 60, 0.2);
    virtual_site_free(site);
}

TEST(a_pause_ends_with_its_event_even_for_a_stuck_gpu_and_under_a_new_leader)
{
    struct virtual_site *site = small_site(2, (double[]){450, 450});
    const struct held_grant *held_grants = site->nodes[0].held_grants.items;

    site->jobs[0].claims.pausable = true;
    settle(site);
    curtail(site, 0, 12, 2 * GPUS * LEAST_W - 100);
    virtual_site_run(site, 4);
    assert_true(held_grants[0].pause && held_grants[1].pause);
    site->nodes[0].gpus[0].hung = true;
    election_end(&site->coordinators->election);
    coordinator_start(site, 0);
    virtual_site_run(site, 5);
    assert_true(held_grants[1].pause);
    virtual_site_run(site, 4);
    assert_false(held_grants[0].pause || held_grants[1].pause);
    virtual_site_free(site);
}

TEST(a_node_that_missed_a_cut_is_not_raised_to_its_old_grant)
{
    struct virtual_site *site = small_site(2, (double[]){450, 70});

    site->ramp_w_per_s = 20;
    settle(site);
    virtual_site_run(site, 30);
    site->nodes[0].deaf = true;
    virtual_site_run(site, 8);

    json_t *status = describe(site);
    assert_report_says(status, "takes no grants");
    json_decref(status);
    curtail(site, 0, 1000, GPUS * (200 + LEAST_W));
    virtual_site_run(site, 60);
    site->nodes[0].deaf = false;
    for (int tick = 0; tick < 50; tick++) {
        virtual_site_run(site, site->tick_s);
        assert_between(virtual_limits_w(site, SITE), 0, GPUS * (200 + LEAST_W));
    }
    virtual_site_free(site);
}

TEST(a_restart_ramps_up_from_where_the_site_is)
{
    struct virtual_site *site = small_site(2, (double[]){450, 450});

    site->ramp_w_per_s = 10;
    curtail(site, 0, 1000, 1000);
    settle(site);
    site->curtailments.count = 0;
    coordinator_start(site, 0);
    for (int second = 0; second < 130; second++) {
        double before_w = virtual_limits_w(site, SITE);

        virtual_site_run(site, 1);
        assert_between(virtual_limits_w(site, SITE) - before_w, -30, 30);
    }
    assert_between(virtual_limits_w(site, SITE), 1990, 2000);
    virtual_site_free(site);
}

TEST(two_daemons_of_one_name_count_twice_until_one_stops)
{
    static struct node_state node;
    static struct node_report report = {
        .safe_w = 200, .gpu_count = 1, .gpus = {{-1, 100, 400, 200, 60, false, false, 0}}};
    struct grant grant;

    for (int second = 0; second < 12; second++) {
        report.sent_s = second;
        for (report.incarnation = 1; report.incarnation <= 1 + (second < 6); report.incarnation++)
            node_receive(&node, &report, 1, second);
        node.recorded = node.bounds;
        if (second == 5 || second == 11) {
            assert_near(node_bound_w(&node, 0), second == 5 ? 400 : 200, 0);
            assert_int_equal(node_grant(&node, 1, 10, second, &grant), second == 11);
        }
    }
}

TEST(a_retired_node_frees_what_it_held)
{
    struct virtual_site *site = small_site(2, (double[]){450, 450});

    settle(site);
    site->nodes[1].health = DOWN;
    site->listed[1].safe_w = 0;
    for (int gpu = 0; gpu < GPUS; gpu++)
        site->nodes[1].gpus[gpu].limit_w = 0;
    coordinator_start(site, 0);
    virtual_site_run(site, SETTLING_S);
    assert_int_equal(limit_of(site, 0), TOP_W);
    assert_int_equal(site->stored.bounds[1].count, 0);
    virtual_site_free(site);
}

TEST(an_observer_changes_nothing_and_says_what_would_have_been_capped)
{
    struct virtual_site *site = small_site(2, (double[]){380, 150});

    site->observes = site->nodes[0].only_reports = site->nodes[1].only_reports = true;
    settle(site);
    virtual_site_run(site, 75);
    assert_int_equal(limit_of(site, 0), TOP_W);
    assert_int_equal(site->stored.record.revision, 0);

    json_t *status = describe(site), *compliance = json_object_get(status, "compliance");
    const json_t *job = json_array_get(json_object_get(status, "jobs"), 0);
    double share_w = number_at(json_object_get(job, "now"), "limit_w");
    assert_near(number_at(compliance, "peak_w"), GPUS * (380 + 150), 1e-6);
    assert_between(number_at(compliance, "windows_over"), 98, 100);
    assert_between(share_w, 310, 350);
    assert_near(number_at(job, "excess_j"), GPUS * (380 - share_w) * 100, 1000);
    json_decref(status);
    virtual_site_free(site);
}

TEST(the_target_keeps_to_its_ramp_even_for_an_event_that_is_sudden_or_cancelled)
{
    struct curtailment event = {100, 200, 400};
    struct curtailments events = {1, &event, false}, none = {0};
    struct target_ramp ramp = {1000, .ramp_w_per_s = 10};
    double last_w = 1000;

    for (int second = 1; second < 500; second++) {
        if (second == 300)
            event = (struct curtailment){290, INFINITY, 700};
        double target_w = target_ramp_step(&ramp, second < 400 ? &events : &none, second);

        assert_between(fabs(target_w - last_w), 0, 10);
        if (second < 37 || (second > 260 && second < 300) || second > 430)
            assert_near(target_w, 1000, 0);
        if ((second >= 97 && second <= 200) || (second > 330 && second < 400))
            assert_near(target_w, event.limit_w, 0);
        last_w = target_w;
    }
}

/* The limits at which each of the measured curves' points was taken. */
static const double measured_limits_w[] = {100, 200, 250, 300, 350, 400};

enum { MEASURED_POINTS = COUNT_OF(measured_limits_w), NODE_GPUS = 8 };

static struct virtual_site *measured_site(const struct fleet *fleet, struct arena *arena)
{
    int gpus = 0, node = 0;

    for (int job = 0; job < fleet->job_count; job++)
        gpus += fleet->jobs[job].gpus;
    struct virtual_site *site =
        virtual_site_create(gpus / NODE_GPUS, NODE_GPUS, NODE_GPUS * 250, 0, gpus * TOP_W, 1);

    for (int i = 0; i < fleet->job_count; i++) {
        const struct fleet_job *measured = &fleet->jobs[i];
        struct virtual_job *job = &site->jobs[i];

        job->claims.point_count = MEASURED_POINTS;
        job->draws =
            (struct power_curve){NEW(arena, struct power_point, MEASURED_POINTS), MEASURED_POINTS};
        require(job->draws.points && measured->curve.count == MEASURED_POINTS);
        for (int at = 0; at < MEASURED_POINTS; at++) {
            struct power_point point = measured->curve.points[at];

            job->claims.points[at] = (struct power_point){measured_limits_w[at], point.throughput};
            job->draws.points[at] =
                (struct power_point){measured_limits_w[at], point.power_w / measured->gpus};
        }
        for (int end = node + measured->gpus / NODE_GPUS; node < end; node++)
            for (int gpu = 0; gpu < NODE_GPUS; gpu++)
                site->nodes[node].gpus[gpu].job = i;
    }
    return site;
}

/* The mean over GPUs of what each job keeps: at its lowest limit, or else at `limit_w`. */
static double find_throughput(struct virtual_site *site, int limit_w)
{
    int lowest_w[VIRTUAL_JOBS_MAX] = {0};
    double sum = 0;

    for (int node = 0; node < site->site.names.count; node++)
        for (const struct virtual_gpu *gpu = site->nodes[node].gpus;
             gpu < site->nodes[node].gpus + NODE_GPUS; gpu++)
            lowest_w[gpu->job] =
                min_int(lowest_w[gpu->job] ? lowest_w[gpu->job] : TOP_W, gpu->limit_w);
    for (int node = 0; node < site->site.names.count; node++) {
        int job = site->nodes[node].gpus->job;
        struct power_curve curve = {site->jobs[job].claims.points, MEASURED_POINTS};

        sum += power_curve_at(&curve, limit_w ? limit_w : lowest_w[job]) /
               power_curve_best(&curve).throughput;
    }
    return sum / site->site.names.count;
}

TEST(measured_jobs_follow_a_cut_of_a_quarter_for_three_hours)
{
    enum { RAMP_S = 900, EVENT_S = 3 * 3600 };
    SCRATCH(arena);
    struct path path = shared_data("fleet/curves.csv");
    struct fleet_sources sources = {(const char *[]){path.text, NULL}, .budget_w = 1e6};
    struct tally throughput = {0};
    struct fleet fleet;
    struct error error;
    bool simulated;

    assert_ok(fleet_read(&sources, &arena, &fleet, &simulated, &(struct warnings){0}, &error),
              &error);
    struct virtual_site *site = measured_site(&fleet, &arena);
    const struct compliance_log *log = &site->coordinators->log;
    double budget_w = site->limits[SITE].power_w, target_w = 93000;
    double draws_w[120], steepest_w = 0;

    site->tick_s = 0.5;
    site->ramp_w_per_s = (budget_w - target_w) / RAMP_S;
    settle(site);
    virtual_site_run(site, 2 * RAMP_S); /* up from the safe shares */
    assert_near(virtual_draw_w(site), 124000, 500);
    curtail(site, RAMP_S + 10, EVENT_S, target_w);
    for (int tick = 0; tick < 2 * (EVENT_S + 2 * RAMP_S + 30); tick++) {
        virtual_site_run(site, site->tick_s);
        double *minute_ago_w = &draws_w[tick % COUNT_OF(draws_w)];
        if (tick >= COUNT_OF(draws_w))
            steepest_w = greater(steepest_w, fabs(virtual_draw_w(site) - *minute_ago_w));
        *minute_ago_w = virtual_draw_w(site);
        if (!curtailment_at(&site->curtailments, VIRTUAL_EPOCH_S + site->now_s))
            continue;
        assert_between(virtual_draw_w(site), 0, target_w);
        assert_between(virtual_limits_w(site, SITE), 0, target_w);
        tally_add(&throughput, find_throughput(site, 0));
    }
    double equal = find_throughput(site, (int)(target_w / (budget_w / TOP_W)));
    print_message("simulated throughput: %.2f%%, and %.2f%% under equal limits\n",
                  100 * throughput.mean, 100 * equal);
    print_message("its steepest minute: %.0f W, for a ramp of %.0f W\n", steepest_w,
                  60 * site->ramp_w_per_s);
    assert_between(steepest_w, 0, 1.2 * 60 * site->ramp_w_per_s);
    assert_between(throughput.mean, equal + 0.001, equal + 0.01);
    assert_near(virtual_draw_w(site), 124000, 500);
    assert_true(log->events->windows >= EVENT_S - 1 && log->whole.windows_over == 0);
    assert_int_equal(log->events->windows_over, 0);
    virtual_site_free(site);
}

TEST(reports_grants_and_the_leader_record_cross_the_wire_whole)
{
    static struct node_report
        report = {9,
                  12.5,
                  {3, 4},
                  800,
                  true,
                  2,
                  1,
                  {{0, 100, 400, 250, 231, true, false, 228}, {-1, 0, 0, 400, NAN, false, true, 0}},
                  {{"slurm:7", {true, false, 2, {{100, 1}, {300, 2.5}}, 7}, "ml/a"}}},
        heard;
    struct grant grant = {{3, 5}, 9, 12.5, 10, 2, {200, 400}, {true, false}}, taken;
    struct node_bounds bounds[2] = {{2, {250, 400}}, {0}}, found[2] = {{1, {1}}, {1, {1}}};
    struct meter_record meters[2] = {{1, 1}, {1, 1}};
    struct leader_record record = {.handover = {found, meters}};
    struct site site = {(struct fleet_limit[]){{"the site", 900, NO_LIMIT}, {"rack", 500, SITE}},
                        .limit_count = 2};
    struct error error;

    json_t *message = message_report(&report), *again;
    assert_true(read_report(message, &heard) && !read_grant(message, &taken));
    assert_true(json_equal(message, again = message_report(&heard)));
    assert_true(heard.gpus[1].job == -1 && isnan(heard.gpus[1].power_w) && heard.gpus[0].at_limit);
    assert_near(heard.jobs->claims.points[1].throughput, 2.5, 0);
    assert_near(heard.jobs->claims.stop_s, 7, 0);
    json_decref(message);
    json_decref(again);

    message = message_grant(&grant);
    assert_true(read_grant(message, &taken) && taken.limit_w[1] == 400 && taken.pause[0]);
    assert_true(taken.id.serial == 5 && taken.incarnation == 9 && taken.sent_s == 12.5);
    json_decref(message);

    names_add(&site.names, "a");
    names_add(&site.names, "b");
    message = json_of_leader_record(
        &(struct leader_record){0, 0, 81, 5, 10, {bounds, (struct meter_record[]){{0}, {2, 70}}}},
        &site);
    assert_ok(read_leader_record(message, 6, &site, &record, &error), &error);
    assert_true(record.revision == 6 && record.holder == 81 && found[0].bound_w[1] == 400);
    assert_true(found[1].count == 0 && meters[SITE].parts == 0);
    assert_true(meters[1].parts == 2 && meters[1].excess_w == 70);
    assert_false(read_leader_record(message, 6, &(struct site){0}, &record, &error));
    assert_contains(error.text, "a holds power, and is not in its table");
    json_object_del(message, "nodes");
    assert_false(read_leader_record(message, 7, &site, &record, &error));
    assert_contains(error.text, "damaged");
    json_decref(message);
    names_free(&site.names);
}

RUN_TESTS(T(unused_power_moves_to_a_job_that_can_use_it_and_back),
          T(a_job_on_two_racks_moves_as_one_within_the_tighter),
          T(weights_floors_and_a_jobs_own_curve_count),
          T(a_new_leader_counts_a_dead_node_at_what_the_last_one_granted_it),
          T(an_absent_node_keeps_its_safe_share_and_a_standby_renews_grants_in_time),
          T(a_cut_that_cannot_reach_a_silent_node_is_reported_as_a_shortfall),
          T(below_what_limits_can_reach_the_pausable_jobs_of_least_weight_pause),
          T(a_pause_ends_with_its_event_even_for_a_stuck_gpu_and_under_a_new_leader),
          T(a_node_that_missed_a_cut_is_not_raised_to_its_old_grant),
          T(a_restart_ramps_up_from_where_the_site_is),
          T(two_daemons_of_one_name_count_twice_until_one_stops),
          T(a_retired_node_frees_what_it_held),
          T(an_observer_changes_nothing_and_says_what_would_have_been_capped),
          T(the_target_keeps_to_its_ramp_even_for_an_event_that_is_sudden_or_cancelled),
          T(measured_jobs_follow_a_cut_of_a_quarter_for_three_hours),
          T(reports_grants_and_the_leader_record_cross_the_wire_whole))

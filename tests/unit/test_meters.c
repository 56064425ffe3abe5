/* A site that follows its meters, in virtual time and with the default terms. */
#include <math.h>

#include "site/files/meter_answer.h"
#include "support/virtual_site.h"

enum { NODES = 4, GPUS = 4, SAFE_W = GPUS * 200, OTHER_W = 1000, RACK = 1 };
enum { GPUS_W = NODES * GPUS * 250, BUDGET_W = GPUS_W + NODES * OTHER_W, HOUR_S = 3600 };

/* Its other load is 20% above its mean when it is as stated. Every tick checks the guarantee. */
static struct virtual_site *metered_site(int limit, double period_s)
{
    struct virtual_site *site = virtual_site_create(NODES, GPUS, SAFE_W, OTHER_W, BUDGET_W, 1);

    site->limits[site->site.limit_count++] = (struct fleet_limit){"rack", BUDGET_W, SITE};
    site->tick_s = 0.5;
    site->wander = (struct wander){1.0 / 3, period_s, .idle_share = 0.5};
    site->meter_terms = (struct meter_terms){.age_s = 30, .margin = 0.1};
    site->meters[limit].period_s = 15;
    for (int node = 0; node < NODES; node++) {
        site->listed[node].limit = node < 2 ? RACK : SITE;
        site->jobs[node].demand_w = 450;
        for (int gpu = 0; gpu < GPUS; gpu++)
            site->nodes[node].gpus[gpu].job = node;
    }
    return site;
}

static double gpus_w(const struct virtual_site *site)
{
    return virtual_limits_w(site, SITE) - NODES * OTHER_W;
}

/* The other load stays near its lowest for as long as a test takes. */
static struct virtual_site *settled_site(int limit)
{
    struct virtual_site *site = metered_site(limit, 100 * HOUR_S);

    virtual_site_open(site);
    virtual_site_run(site, 240);
    return site;
}

static double freed_w(int nodes)
{
    return nodes * OTHER_W * (1 - 1.1 * 2 / 3);
}

static const struct site_meter *meter_of(struct virtual_site *site, int limit)
{
    return &virtual_leader(site)->coordinator.others.meters[limit];
}

TEST(gpus_get_more_than_the_constant_gave_them_and_the_site_stays_within_its_budget)
{
    struct virtual_site *site = metered_site(SITE, HOUR_S);
    double sum_w = 0, peak_w = 0;

    virtual_site_open(site);
    virtual_site_run(site, HOUR_S / 2.0);
    for (int second = 0; second < HOUR_S; second++) {
        virtual_site_run(site, 1);
        sum_w += gpus_w(site);
        peak_w = greater(peak_w, virtual_draw_w(site));
    }
    print_message("simulated: GPUs get %.1f%% more, and the peak is %.1f%% of the budget\n",
                  100 * (sum_w / HOUR_S / GPUS_W - 1), 100 * peak_w / BUDGET_W);
    assert_between(sum_w / HOUR_S, 1.04 * GPUS_W, INFINITY);
    assert_between(peak_w, 0, BUDGET_W);
    virtual_site_free(site);
}

TEST(a_racks_meter_frees_power_for_the_whole_site)
{
    struct virtual_site *site = settled_site(RACK);

    assert_near(gpus_w(site), GPUS_W + freed_w(2), NODES * GPUS);
    virtual_site_free(site);
}

TEST(every_fault_falls_back_to_the_constant_and_raises_nothing)
{
    static const enum meter_health found[METER_FAULTS] = {[FROZEN_READING] = METER_STALE,
                                                          [NO_ANSWER] = METER_STALE,
                                                          [LOST_PART] = METER_FEWER_PARTS,
                                                          [NOT_A_NUMBER] = METER_TOO_LOW,
                                                          [ZERO] = METER_TOO_LOW,
                                                          [IN_KILOWATTS] = METER_TOO_LOW,
                                                          [REPEATED_PART] = METER_MORE_PARTS,
                                                          [IN_MILLIWATTS] = METER_TOO_HIGH};

    for (enum meter_fault fault = FROZEN_READING; fault < METER_FAULTS; fault++) {
        set_case("fault %d", fault);
        struct virtual_site *site = settled_site(SITE);
        double before_w = gpus_w(site);

        assert_near(before_w, GPUS_W + freed_w(NODES), NODES * GPUS);
        site->meters[SITE].fault = fault;
        for (int second = 0; second < 300; second++) {
            virtual_site_run(site, 1);
            assert_between(gpus_w(site), GPUS_W - NODES * GPUS, second < 40 ? before_w : GPUS_W);
        }
        assert_int_equal(meter_of(site, SITE)->health, found[fault]);
        site->meters[SITE].fault = SOUND;
        virtual_site_run(site, 200);
        assert_near(gpus_w(site), before_w, 2 * NODES * GPUS);
        virtual_site_free(site);
    }
}

TEST(a_part_that_was_lost_before_a_restart_is_still_missed)
{
    struct virtual_site *site = settled_site(SITE);

    site->meters[SITE].fault = LOST_PART;
    coordinator_start(site, 0);
    virtual_site_run(site, 300);
    assert_int_equal(meter_of(site, SITE)->health, METER_FEWER_PARTS);
    assert_near(gpus_w(site), GPUS_W, NODES * GPUS);
    virtual_site_free(site);
}

TEST(a_part_that_is_added_counts_once_it_has_lasted)
{
    struct site_meter meter = {0};
    struct limit_load load = {.limit_w = 2000, .stated_w = 1000, .drawn_w = 800};

    for (int second = 1; second < 900; second++) {
        meter.latest = (struct meter_reading){1300 + second % 7, second < 150 ? 2 : 3};
        site_meter_update(&meter, (struct meter_terms){30, 0.1}, load, second);
        if (second == 149 || second == 899)
            assert_near(meter.counted_w, 550, 10);
        if (second >= 150 && second < 750)
            assert_true(meter.health == METER_MORE_PARTS && meter.counted_w == 1000);
    }
}

TEST(a_load_above_the_constant_cuts_the_gpus_and_no_fault_or_restart_undoes_that)
{
    struct virtual_site *site = metered_site(SITE, 100 * HOUR_S);

    site->wander.depth = 0;
    site->meters[SITE].period_s = 0;
    virtual_site_open(site);
    for (int second = 0; second < 200; second++) {
        struct site_meter *meter = &site->coordinators->coordinator.others.meters[SITE];
        meter->latest = (struct meter_reading){virtual_draw_w(site) + 400 + second % 2, 1};
        virtual_site_run(site, 1);
    }
    double cut_w = BUDGET_W - 1.1 * (NODES * OTHER_W + 400);

    assert_near(gpus_w(site), cut_w, NODES * GPUS);
    for (int restarts = 0; restarts < 2; restarts++) {
        virtual_site_run(site, 300);
        assert_near(gpus_w(site), cut_w, NODES * GPUS);
        assert_int_not_equal(meter_of(site, SITE)->health, METER_SOUND);
        coordinator_start(site, 0);
    }
    virtual_site_free(site);
}

/* The GPUs rest for 2 s in every 20, so no reading can show that the other load is low. */
TEST(one_high_reading_is_forgotten_though_jobs_swing)
{
    struct site_meter meter = {0};

    for (int second = 1; second < 600; second++) {
        struct limit_load load = {5000, 1000, .drawn_w = second % 20 < 2 ? 1000 : 3000};

        if (second % 15 == 0)
            meter.latest = (struct meter_reading){second == 300 ? 5200 : 3700 + second % 7, 2};
        site_meter_update(&meter, (struct meter_terms){30, 0.1}, load, second);
        if (second == 350)
            assert_near(meter.counted_w, 1.1 * 2200, 1e-6);
    }
    assert_true(meter.counted_w == 1000 && meter.reported_w == 1000);
}

/* The site's own check fails as soon as the limits and the true other load exceed the budget. */
TEST(what_idle_nodes_will_draw_is_not_given_away)
{
    struct virtual_site *site = metered_site(SITE, 100 * HOUR_S);

    for (int gpu = 0; gpu < 3 * GPUS; gpu++)
        site->nodes[gpu / GPUS].gpus[gpu % GPUS].job = -1;
    virtual_site_open(site);
    virtual_site_run(site, 300);
    assert_between(meter_of(site, SITE)->other_w, 0, 0.5 * NODES * OTHER_W);
    for (int gpu = 0; gpu < 3 * GPUS; gpu++)
        site->nodes[gpu / GPUS].gpus[gpu % GPUS].job = 0;
    virtual_site_run(site, 300);
    assert_near(gpus_w(site), GPUS_W + freed_w(NODES), NODES * GPUS);
    virtual_site_free(site);
}

TEST(a_late_reading_of_a_cut_is_not_taken_for_other_load)
{
    struct virtual_site *site = settled_site(SITE);
    double start_s = VIRTUAL_EPOCH_S + site->now_s;
    struct curtailment event = {start_s, start_s + 300, BUDGET_W - 2000};

    site->curtailments = (struct curtailments){1, &event, false};
    for (int second = 0; second < 290; second++) {
        virtual_site_run(site, 1);
        assert_between(gpus_w(site), GPUS_W - 2000, INFINITY);
    }
    assert_near(gpus_w(site), GPUS_W - 2000 + freed_w(NODES), NODES * GPUS);
    virtual_site_free(site);
}

TEST(neither_a_late_reading_nor_a_fault_makes_an_event_look_missed)
{
    struct virtual_site *site = settled_site(SITE);
    const struct compliance *judged = site->coordinators->log.events;
    double start_s = VIRTUAL_EPOCH_S + site->now_s + 10;
    struct curtailment event = {start_s, start_s + 300, BUDGET_W - 2000};

    site->curtailments = (struct curtailments){1, &event, false};
    virtual_site_run(site, 200);
    site->meters[SITE].fault = ZERO;
    virtual_site_run(site, 120);
    assert_int_equal(compliance_verdict(judged), VERDICT_MET);
    assert_between(judged->totals.meter_s, 130, 165);
    assert_string_equal(other_load_name(&judged->totals), "mixed");
    virtual_site_free(site);
}

TEST(freed_power_is_handed_out_no_faster_than_the_ramp)
{
    struct virtual_site *site = metered_site(SITE, 100 * HOUR_S);

    site->ramp_w_per_s = 10;
    virtual_site_open(site);
    for (int period = 0; period < 80; period++) {
        double before_w = gpus_w(site);

        virtual_site_run(site, 10);
        assert_between(gpus_w(site) - before_w, -INFINITY, 100 + 2 * NODES * GPUS);
    }
    assert_near(gpus_w(site), GPUS_W + freed_w(NODES), 2 * NODES * GPUS);
    virtual_site_free(site);
}

TEST(series_add_up_by_their_racks_and_rows)
{
    json_auto_t *answer =
        json_loads("{\"status\": \"success\", \"data\": {\"resultType\": \"vector\", \"result\": ["
                   "{\"metric\": {\"rack\": \"a\", \"row\": \"r\"}, \"value\": [1, \"100.5\"]},"
                   "{\"metric\": {\"rack\": \"a\"}, \"value\": [1, \"2e2\"]},"
                   "{\"metric\": {\"row\": \"r\"}, \"value\": [1, \"NaN\"]},"
                   "{\"metric\": {\"rack\": \"b\"}, \"value\": [1, \"7\"]}]}}",
                   0, NULL);
    struct meter_reading readings[3] = {0}, whole = {0};
    struct warnings warnings = {0};
    struct names limits = {0};
    struct error error;

    require(names_add(&limits, "") == 0 && names_add(&limits, "r") == 1 &&
            names_add(&limits, "a") == 2);
    assert_ok(meter_answer_read(answer, &limits, readings, &warnings, &error), &error);
    assert_true(readings[0].parts == 0 && readings[1].parts == 1 && isnan(readings[1].power_w));
    assert_true(readings[2].parts == 2 && readings[2].power_w == 300.5);
    assert_contains(warnings.text[0], "does not name \"b\"");
    assert_ok(meter_answer_read(answer, NULL, &whole, &warnings, &error), &error);
    assert_int_equal(whole.parts, 4);
    names_free(&limits);
}

static struct meter_reading read_series(const char *first, const char *second, const char *third)
{
    json_auto_t *answer =
        json_pack("{s{ss s[{s[is]} {s[is]} {s[is]}]}}", "data", "resultType", "vector", "result",
                  "value", 1, first, "value", 1, second, "value", 1, third);
    struct meter_reading reading = {0};
    struct error error;

    assert_ok(meter_answer_read(answer, NULL, &reading, &(struct warnings){0}, &error), &error);
    return reading;
}

/* Otherwise an exporter that has hung would seem to give new readings. */
TEST(the_order_of_the_series_does_not_change_a_reading)
{
    assert_true(read_series("4100.3", "3900.6", "4000.2").power_w ==
                read_series("4000.2", "4100.3", "3900.6").power_w);
}

TEST(a_series_that_reads_zero_or_less_is_missing)
{
    struct meter_reading reading = read_series("0", "4000", "-1");

    assert_true(reading.parts == 1 && reading.power_w == 4000);
}

RUN_TESTS(T(gpus_get_more_than_the_constant_gave_them_and_the_site_stays_within_its_budget),
          T(a_racks_meter_frees_power_for_the_whole_site),
          T(every_fault_falls_back_to_the_constant_and_raises_nothing),
          T(a_part_that_was_lost_before_a_restart_is_still_missed),
          T(a_part_that_is_added_counts_once_it_has_lasted),
          T(a_load_above_the_constant_cuts_the_gpus_and_no_fault_or_restart_undoes_that),
          T(one_high_reading_is_forgotten_though_jobs_swing),
          T(what_idle_nodes_will_draw_is_not_given_away),
          T(a_late_reading_of_a_cut_is_not_taken_for_other_load),
          T(neither_a_late_reading_nor_a_fault_makes_an_event_look_missed),
          T(freed_power_is_handed_out_no_faster_than_the_ramp),
          T(series_add_up_by_their_racks_and_rows),
          T(the_order_of_the_series_does_not_change_a_reading),
          T(a_series_that_reads_zero_or_less_is_missing))

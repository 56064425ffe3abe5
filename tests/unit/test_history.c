/* A site's history, from a coordinator's samples to what a report makes of its records. */
#include <math.h>

#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "daemon/gpu_state.h"
#include "site/live/history_recorder.h"
#include "site/live/site_messages.h"
#include "support/virtual_site.h"

enum { GPUS = 4, SAFE_W = GPUS * 200, BUDGET_W = 1000 };

#define START_S 1782914400.0

static void keep_record(void *records, long day, json_t *record)
{
    double from_s = number_at(record, "from_s"), last_s = from_s + number_at(record, "seconds") - 1;

    if (day != LIMITS_DAY)
        assert_true(day == (long)from_s / 86400 && day == (long)last_s / 86400);
    assert_int_equal(json_array_append_new(records, record), 0);
}

static void read_records(const json_t *records, struct record_reader reader)
{
    struct error error;

    for (size_t i = 0; i < json_array_size(records); i++)
        assert_ok(record_read(&reader, json_array_get(records, i), &error), &error);
    assert_int_equal(reader.damaged, 0);
}

static struct history history_of(const json_t *records, double from_s, double to_s,
                                 struct arena *arena)
{
    struct limits_history limits = {.arena = arena};
    struct history history = {from_s, .to_s = to_s};
    struct error error;

    read_records(records, (struct record_reader){.limits = &limits});
    assert_ok(limits_history_events(&limits, from_s, to_s, arena, &history.events, &error), &error);
    assert_ok(history_open(&history, &error), &error);
    read_records(records, (struct record_reader){.history = &history});
    return history;
}

/* Each node runs a job of its own, which would draw more than its share. */
static struct virtual_site *busy_site(int nodes)
{
    struct virtual_site *site = virtual_site_create(nodes, GPUS, SAFE_W, 0, nodes * BUDGET_W, 1);

    for (int node = 0; node < nodes; node++) {
        site->jobs[node].demand_w = 400;
        for (int gpu = 0; gpu < GPUS; gpu++)
            site->nodes[node].gpus[gpu].job = node;
    }
    return site;
}

static void record_site(struct virtual_site *site, double seconds, json_t *records)
{
    struct history_recorder recorder = {keep_record, .self = records};
    const struct virtual_coordinator *leader = site->coordinators;

    for (double until_s = site->now_s + seconds; site->now_s < until_s;) {
        virtual_site_run(site, site->tick_s);
        history_record(&recorder, &leader->coordinator, leader->log.latest, &site->curtailments);
    }
    history_recorder_flush(&recorder);
}

TEST(a_report_agrees_with_the_status_and_neither_counts_a_ramp_as_an_event)
{
    SCRATCH(arena);
    json_auto_t *records = json_array();
    struct virtual_site *site = busy_site(2);
    struct curtailment event = {VIRTUAL_EPOCH_S + 200, VIRTUAL_EPOCH_S + 260, 1200};
    const struct coordinator *leader = &site->coordinators->coordinator;

    site->ramp_w_per_s = 20;
    site->curtailments = (struct curtailments){1, &event, false};
    virtual_site_open(site);
    record_site(site, 195, records);
    assert_true(leader->list.jobs->loss.lost_s > 0 && leader->list.jobs->loss.event_s == 0);
    record_site(site, 120, records);

    struct history history = history_of(records, VIRTUAL_EPOCH_S, VIRTUAL_EPOCH_S + 310, &arena);
    const struct compliance *seen = site->coordinators->log.events;
    require(history.events.count == 1);
    struct compliance judged = history_judge(&history, &event, 1, event.start_s, event.end_s);
    assert_true(judged.windows == 60 && seen->windows == 60);
    assert_true(compliance_verdict(&judged) == VERDICT_MET &&
                compliance_verdict(seen) == VERDICT_MET);
    assert_near(judged.totals.measured_j, seen->totals.measured_j, 30);
    assert_near(history_baseline(&history, &event).power_w, 2 * BUDGET_W, 40);
    require(history.jobs.names.count == 2);
    for (int i = 0; i < 2; i++) {
        const struct site_job *job = &leader->list.jobs[i];
        const struct job_loss *recorded = job_losses_find(&history.jobs, job->name);

        assert_near(recorded->loss.event_s, job->loss.event_s, 0.03 * job->loss.event_s);
        assert_between(job->loss.event_s, 10, 60);
    }
    history_close(&history);
    virtual_site_free(site);
}

/* The second node has no daemon, so its GPUs may draw anything. */
TEST(a_node_that_has_never_reported_keeps_an_event_from_being_met_but_not_from_ending)
{
    SCRATCH(arena);
    json_auto_t *records = json_array();
    struct virtual_site *site = busy_site(2);
    struct curtailment event = {VIRTUAL_EPOCH_S + 20, INFINITY, 1700};

    site->curtailments = (struct curtailments){1, &event, false};
    virtual_site_open(site);
    site->nodes[1].health = DOWN;
    record_site(site, 30, records);
    site->curtailments.count = 0;
    record_site(site, 10, records);

    struct history history = history_of(records, VIRTUAL_EPOCH_S, VIRTUAL_EPOCH_S + 39, &arena);
    require(history.events.count == 1);
    event = *history.events.items;
    assert_near(event.end_s, VIRTUAL_EPOCH_S + 30, 1);
    struct compliance judged = history_judge(&history, &event, 1, event.start_s, event.end_s);
    assert_true(judged.windows_unknown == judged.windows);
    assert_true(compliance_verdict(site->coordinators->log.events) == VERDICT_UNKNOWN);
    assert_int_equal(history.jobs.names.count, 1);
    history_close(&history);
    virtual_site_free(site);
}

static struct site_sample sample_at(double at_s, double measured_w, double unmeasured_w,
                                    bool bounds_hold)
{
    return (struct site_sample){
        at_s,       BUDGET_W,     BUDGET_W,       BUDGET_W,
        measured_w, unmeasured_w, .meter_w = NAN, .bounds_hold = bounds_hold};
}

TEST(a_window_is_met_only_if_it_is_known_and_missed_only_if_that_is_certain)
{
    static const struct {
        double measured_w, unmeasured_w, seconds;
        bool bounds_hold;
        enum verdict verdict;
    } cases[] = {
        {1000, 0, 10, false, VERDICT_MET},    {1001, 0, 10, true, VERDICT_MISSED},
        {600, 400, 10, true, VERDICT_MET},    {600, 401, 10, true, VERDICT_UNKNOWN},
        {600, 1, 10, false, VERDICT_UNKNOWN}, {1001, 1, 10, false, VERDICT_MISSED},
        {1, 0, 9.9, true, VERDICT_UNKNOWN},   {1999, 0, 5, true, VERDICT_UNKNOWN},
        {2001, 0, 5, true, VERDICT_MISSED},   {0, 0, 0, true, VERDICT_UNKNOWN},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct compliance window = compliance_begin(NULL, 10, START_S);
        struct site_sample sample =
            sample_at(START_S, cases[i].measured_w, cases[i].unmeasured_w, cases[i].bounds_hold);

        set_case("case %d", i);
        compliance_add(&window, &sample, START_S + cases[i].seconds);
        compliance_end(&window, START_S + 10);
        assert_true(window.windows == 1 && compliance_verdict(&window) == cases[i].verdict);
    }
}

TEST(a_clock_that_leaps_for_years_leaves_unknown_windows)
{
    static struct compliance_log log = {.window_s = 0.1};
    const double times_s[] = {0, 1, 1e9, 1e9 + 1, 10, 11};

    for (int i = 0; i < COUNT_OF(times_s); i++)
        compliance_log_add(&log, sample_at(START_S + times_s[i], 500, 0, true),
                           &(struct curtailments){0});
    assert_near(log.whole.totals.measured_s, 3, 1e-3);
    assert_near((double)log.whole.windows_unknown, 1e10 - 10, 1);
}

/* Records five minutes around midnight, in some seconds of which nothing is heard. */
static void record_unreliably(json_t *records, bool leads, struct random *random, bool *heard)
{
    struct history_recorder recorder = {keep_record, .self = records};
    const struct coordinator coordinator = {&(struct site){0}, .role = STANDING_BY};
    const double midnight_s = 86400 * ceil(START_S / 86400);

    for (int second = 0; second <= 300; second++) {
        bool hears = random_uniform(random) < 0.7;

        history_record(
            &recorder, &coordinator,
            sample_at(midnight_s - 155 + second, hears ? second : 0, hears ? 0 : 400, leads),
            &(struct curtailments){0});
        heard[second] |= hears;
    }
    history_recorder_flush(&recorder);
}

TEST(records_may_overlap_be_repeated_and_come_in_any_order)
{
    const double from_s = 86400 * ceil(START_S / 86400) - 155;

    for (int seed = 1; seed <= 20; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(seed, 0);
        json_auto_t *records = json_array(), *mixed = json_array();
        bool heard[301] = {0};
        double heard_s = 0, heard_j = 0;

        set_case("seed %d", seed);
        record_unreliably(records, true, &random, heard);
        record_unreliably(records, false, &random, heard);
        for (size_t i = 0; i < 2 * json_array_size(records); i++)
            json_array_insert(mixed, (size_t)(random_uniform(&random) * (double)i),
                              json_array_get(records, i / 2));
        for (int second = 0; second < 300; second++) {
            heard_s += heard[second];
            heard_j += heard[second] * second;
        }

        struct history history = history_of(mixed, from_s, from_s + 305, &arena);
        struct load_totals totals = history_judge(&history, NULL, 60, from_s, from_s + 305).totals;
        assert_true(totals.measured_s == heard_s && totals.measured_j == heard_j);
        assert_true(totals.bounded_s == 300 - heard_s && totals.unknown_s == 5);
        history_close(&history);
    }
}

TEST(thousands_of_jobs_are_stored_in_parts_and_count_once)
{
    enum { JOBS = 2 * JOBS_IN_A_PART + 1 };
    SCRATCH(arena);
    json_auto_t *records = json_array();
    struct job_losses jobs = {0};

    for (int i = 0; i < JOBS; i++)
        job_losses_find(&jobs, phrase_format("slurm:%d", i).text)->loss.lost_s = 8;
    for (int copy = 0; copy < 6; copy++)
        json_array_append_new(
            records, record_of_jobs(&jobs, (struct time_span){START_S, START_S + 20}, copy / 2));

    struct history history = history_of(records, START_S + 5, START_S + 60, &arena);
    assert_true(history.jobs.names.count == JOBS && history.jobs_known_s == 15);
    for (int i = 0; i < JOBS; i++)
        assert_near(history.jobs.items[i].loss.lost_s, 6, 1e-9);
    history_close(&history);
    job_losses_free(&jobs);
}

/* Limits rise as soon as it is cancelled, so the rest of that second would be a miss. */
TEST(an_event_ends_with_the_last_whole_second_before_it_is_cancelled)
{
    SCRATCH(arena);
    json_auto_t *records = json_array();
    struct history_recorder recorder = {keep_record, .self = records};
    const struct coordinator coordinator = {&(struct site){0}, .role = OBSERVING};
    struct curtailment event = {START_S + 2, INFINITY, 600};

    for (int tenth = 0; tenth < 100; tenth++)
        history_record(&recorder, &coordinator, sample_at(START_S + tenth / 10.0, 0, 0, true),
                       &(struct curtailments){tenth <= 50, &event, false});
    history_recorder_flush(&recorder);

    struct history history = history_of(records, START_S, START_S + 10, &arena);
    require(history.events.count == 1);
    assert_near(history.events.items->end_s, START_S + 5, 0);
    history_close(&history);
}

TEST(an_event_is_what_was_known_at_its_time)
{
    static struct {
        const char *story;
        double at_s; /* of the second list; the first was known from the start */
        bool is_certain;
        struct curtailment first, second, events[2];
    } cases[] = {
        {"cancelled", 50, true, {100, 200, 9}, {0, 0, 0}, {{0, 0, 0}}},
        {"cut short", 150, true, {100, 200, 9}, {0, 0, 0}, {{100, 150, 9}}},
        {"lengthened", 150, true, {100, 200, 9}, {100, 300, 9}, {{100, 300, 9}}},
        {"lowered", 150, true, {100, 200, 9}, {100, 200, 8}, {{100, 150, 9}, {150, 200, 8}}},
        {"raised", 150, true, {100, 200, 8}, {100, 200, 9}, {{100, 150, 8}, {150, 200, 9}}},
        {"learnt after its end", 250, true, {0, 0, 0}, {100, 200, 9}, {{100, 200, 9}}},
        {"denied by a stale leader", 50, false, {100, 200, 9}, {0, 0, 0}, {{100, 200, 9}}},
        {"learnt without a broker", 50, false, {0, 0, 0}, {100, 200, 9}, {{100, 200, 9}}},
        {"between seconds", 50, true, {0, 0, 0}, {99.2, 200.7, 9}, {{100, 200, 9}}},
        {"followed late", 150, true, {100, 150, 9}, {100, 200, 8}, {{100, 150, 9}, {150, 200, 8}}},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(arena);
        struct known_limits first = {1, true, {1, &cases[i].first, false}};
        struct known_limits second = {
            cases[i].at_s, cases[i].is_certain, {1, &cases[i].second, false}};
        struct limits_history limits = {.arena = &arena};
        int count = (cases[i].events[0].end_s > 0) + (cases[i].events[1].end_s > 0);
        const struct curtailment *last = &cases[i].events[max_int(count - 1, 0)];
        struct curtailments events = {0}, at_end = {0};
        struct error error;

        set_case("%s", cases[i].story);
        assert_ok(limits_history_add(&limits, second, &error) &&
                      limits_history_add(&limits, first, &error) &&
                      limits_history_events(&limits, 0, 1000, &arena, &events, &error) &&
                      limits_history_events(&limits, last->end_s - 1, last->end_s, &arena, &at_end,
                                            &error),
                  &error);
        require(events.count == count && at_end.count == min_int(count, 1));
        assert_memory_equal(events.items, cases[i].events, count * sizeof *last);
        assert_memory_equal(at_end.items, last, at_end.count * sizeof *last);
    }
}

/* Each list has the next limit, the present one and the last hundred. */
TEST(a_limit_that_changes_every_five_minutes_can_be_reported_for_a_month)
{
    enum { LISTS = 31 * 288, PAST = 100 };
    SCRATCH(arena);
    struct curtailment *all = NEW(&arena, struct curtailment, LISTS);
    struct limits_history limits = {.arena = &arena};
    struct curtailments events;
    struct error error;

    for (int i = 0; i < LISTS; i++) {
        int first = max_int(i - 1 - PAST, 0);
        struct known_limits known = {START_S + 300 * i, true, {i + 1 - first, all + first, false}};

        all[i] = (struct curtailment){known.at_s + 300, known.at_s + 600, 600 + i % 7};
        assert_ok(limits_history_add(&limits, known, &error), &error);
    }
    assert_ok(limits_history_events(&limits, START_S, INFINITY, &arena, &events, &error), &error);
    require(events.count == LISTS);
    assert_memory_equal(events.items, all, LISTS * sizeof *all);
}

/* The counter steps every 0.1 s, and is read a little less than once a second. */
static double read_means(struct readings *readings, double (*energy_j)(double), double limit_w,
                         double *highest_w)
{
    enum { READINGS = 200 };
    double sum_w = 0;

    readings_open(readings, 1, 0);
    for (int i = 0; i <= READINGS; i++) {
        struct gpu_sample sample = sample_empty(1.013 * i);

        sample.counter_j = energy_j(floor(10 * sample.at_s) / 10);
        sample.limit_w = limit_w;
        readings_add(readings, &sample);
        sum_w += readings->mean_w;
        *highest_w = greater(*highest_w, readings->mean_w);
    }
    return sum_w / READINGS;
}

static double steady_j(double at_s)
{
    return 250 * at_s;
}

static double swinging_j(double at_s)
{
    return 150 * at_s + 15 * sin(2 * M_PI * at_s / 1.013);
}

TEST(a_gpus_mean_loses_no_energy_and_is_above_its_limit_only_if_the_gpu_is)
{
    struct readings readings;
    double highest_w = 0;

    assert_near(read_means(&readings, swinging_j, 250, &highest_w), 150, 0.2);
    assert_near(read_means(&readings, steady_j, 250, &highest_w), 250, 0.2);
    assert_between(highest_w, 0, 250);
    assert_near(read_means(&readings, steady_j, 240, &highest_w), 250, 0.3);

    struct gpu_sample lowered = readings.counter.latest;
    lowered.at_s += 1;
    lowered.counter_j += 200;
    lowered.limit_w = 100;
    readings_add(&readings, &lowered);
    assert_true(readings.mean_w == 0);
}

TEST(a_job_under_wattshed_run_keeps_its_pods_name_on_the_way_to_the_coordinator)
{
    static struct node_report sent, heard;
    static struct gpu_view view = {.cap.settled = true,
                                   .processes = {.count = 1, .pod.uid = "0a1b"},
                                   .work.lease = {.held = true, .owner.user = 7, .run = "r"}};
    struct path logs = scratch_path("pods");
    struct error error;

    pod_find_name(&view.processes.pod, logs.text);
    assert_string_equal(view.processes.pod.name, "0a1b");
    assert_ok(folder_make(scratch_path("pods/ml_train-0_0a1b").text, 0700, &error), &error);
    assert_ok(folder_make(scratch_path("pods/ml_other_10a1b").text, 0700, &error), &error);
    pod_find_name(&view.processes.pod, logs.text);
    view.readings = (struct readings){.stale_s = 1, .mean_w = 123};
    require(node_report_add(&sent, "n1", &view, 0));

    json_auto_t *message = message_report(&sent);
    require(read_report(message, &heard));
    assert_string_equal(heard.jobs->name, "run:7:r");
    assert_string_equal(heard.jobs->pod, "ml/train-0");
    assert_near(heard.gpus->mean_w, 123, 0);
}

RUN_TESTS(T(a_report_agrees_with_the_status_and_neither_counts_a_ramp_as_an_event),
          T(a_node_that_has_never_reported_keeps_an_event_from_being_met_but_not_from_ending),
          T(a_window_is_met_only_if_it_is_known_and_missed_only_if_that_is_certain),
          T(a_clock_that_leaps_for_years_leaves_unknown_windows),
          T(records_may_overlap_be_repeated_and_come_in_any_order),
          T(thousands_of_jobs_are_stored_in_parts_and_count_once),
          T(an_event_ends_with_the_last_whole_second_before_it_is_cancelled),
          T(an_event_is_what_was_known_at_its_time),
          T(a_limit_that_changes_every_five_minutes_can_be_reported_for_a_month),
          T(a_gpus_mean_loses_no_energy_and_is_above_its_limit_only_if_the_gpu_is),
          T(a_job_under_wattshed_run_keeps_its_pods_name_on_the_way_to_the_coordinator))

/* What one coordinator inherits from another, through the site's stored terms. */
#include "support/support.h"

#include <math.h>

#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "site/files/site_file.h"
#include "site/live/openadr_pages.h"
#include "site/live/site_terms.h"

#define NOW_S 1782900000.0
#define HOUR_S 3600.0

#define NODES "node,safe_share,other_load,rack,row\n"
#define USUAL_NODES NODES "a,500,200,r1,east\nb,500,200,,east\n"
#define USUAL_LIMITS "name,power\neast,2000\nr1,1200\n"
#define NO_EVENTS "start,end,limit\n"
#define CUT NO_EVENTS "now,+2h,2500\n"

/* How a coordinator is started. What is left out is as in the stored sample. */
struct start {
    const char *nodes, *limits, *events_path, *jobs_path;
    double budget_w, other_w, ramp_w_per_s;
    bool replaces;
    long server; /* the source of its OpenADR events, or 0 */
};

struct party {
    struct arena arena;
    struct site own;
    struct grid_events events;
    struct job_priorities jobs;
    struct site_terms terms;
    struct warnings warnings; /* of the latest listing */
    struct error error;
};

static void start(struct party *it, struct start how)
{
    struct path nodes = scratch_text("nodes", how.nodes ? how.nodes : USUAL_NODES);
    struct path limits = scratch_text("limits", how.limits ? how.limits : USUAL_LIMITS);
    struct site_sources sources = {nodes.text, limits.text, how.budget_w > 0 ? how.budget_w : 3000,
                                   how.other_w > 0 ? how.other_w : 100};

    *it = (struct party){.terms = {&it->own, how.ramp_w_per_s > 0 ? how.ramp_w_per_s : 10,
                                   &it->events, &it->jobs, .replaces = how.replaces}};
    assert_ok(
        site_read(&sources, &it->arena, &it->own, &(struct warnings){0}, &it->error) &&
            grid_events_open(&it->events, how.events_path, true, sources.budget_w, &it->error),
        &it->error);
    it->events.of_server.source = how.server;
    job_priorities_open(&it->jobs, how.jobs_path);
    site_terms_open(&it->terms);
}

static void stop(struct party *it)
{
    site_terms_close(&it->terms);
    job_priorities_close(&it->jobs);
    grid_events_close(&it->events);
    names_free(&it->own.names);
    arena_free(&it->arena);
}

static void read_file(struct party *it, const char *text, double hours)
{
    double at_s = NOW_S + hours * HOUR_S;
    struct file_reading reading = {FILE_SETTLED, (char *)text, .written_s = at_s};

    assert_ok(grid_events_take(&it->events, &reading, at_s, &(struct warnings){0}, &it->error),
              &it->error);
}

static bool inherit(struct party *heir, const struct party *leader)
{
    json_auto_t *stored = json_of_site_terms(&leader->terms, NOW_S);

    return site_terms_inherit(&heir->terms, stored, NOW_S, &heir->error);
}

static double limit_at(const struct party *it, double hours)
{
    const struct curtailment *limit = curtailment_at(&it->events.in_force, NOW_S + hours * HOUR_S);

    return limit ? limit->limit_w : 0;
}

static const struct start looser = {NODES "a,0,0,r1,east\nb,400,100,,east\n",
                                    "name,power\nr1,5000\neast,6000\n", .budget_w = 9000, 1,
                                    INFINITY};

TEST(a_looser_coordinator_keeps_every_stored_term_and_says_so)
{
    json_auto_t *sample = json_load_file(SAMPLES "/site/terms.json", 0, NULL);
    struct warnings warnings = {0};
    struct party heir;

    start(&heir, looser);
    require(sample);
    assert_ok(site_terms_inherit(&heir.terms, sample, NOW_S, &heir.error), &heir.error);

    json_auto_t *written = json_of_site_terms(&heir.terms, NOW_S);
    assert_true(json_equal(written, sample));
    assert_near(heir.terms.site.limits[SITE].power_w, 3000, 0);
    assert_near(limit_at(&heir, 1000), 2700, 0);
    site_terms_warn(&heir.terms, NOW_S, &warnings);
    assert_int_equal(warnings.count, 7);
    assert_contains(warnings.text[1], "keep the budget at 3 kW, and not 9 kW");

    json_object_set_new(sample, "version", json_integer(3));
    assert_false(site_terms_inherit(&heir.terms, sample, NOW_S, &heir.error));
    assert_contains(heir.error.text, "a newer coordinator's");
    assert_false(site_terms_inherit(&heir.terms, json_null(), NOW_S, &heir.error));
    assert_contains(heir.error.text, "damaged");
    stop(&heir);
}

TEST(a_smaller_budget_is_followed_and_then_binds_the_next_leader)
{
    struct party first, second;

    start(&first, (struct start){0});
    start(&second, (struct start){.budget_w = 2000});
    assert_true(inherit(&second, &first) && inherit(&first, &second));
    assert_near(second.terms.site.limits[SITE].power_w, 2000, 0);
    assert_near(first.terms.site.limits[SITE].power_w, 2000, 0);
    stop(&first);
    stop(&second);
}

TEST(tables_that_cannot_keep_the_stored_terms_do_not_lead)
{
    static const char *const cases[][2] = {
        {NODES "a,500,200,r1,east\n", "they count b"},
        {NODES "a,500,200,,east\nb,500,200,,east\n", "they put a within \"r1\""},
        {USUAL_NODES "c,1600,0,,\n", "add up to 3100 W"},
    };
    struct party leader, heir;

    start(&leader, (struct start){0});
    for (int i = 0; i < COUNT_OF(cases); i++) {
        start(&heir, (struct start){cases[i][0], .budget_w = 9000});
        assert_false(inherit(&heir, &leader));
        assert_contains(heir.error.text, cases[i][1]);
        assert_contains(heir.error.text, "--replace-terms");
        stop(&heir);
    }
    stop(&leader);
}

TEST(a_request_replaces_only_the_terms_that_were_stored_when_it_was_made)
{
    struct party leader, heir;
    struct start asking = looser;

    asking.replaces = true;
    start(&leader, (struct start){.events_path = "first"});
    start(&heir, asking);
    read_file(&leader, CUT, 0);
    assert_true(inherit(&heir, &leader) && inherit(&heir, &leader));
    assert_near(heir.terms.site.limits[SITE].power_w, 9000, 0);
    assert_true(node_is_retired(heir.terms.site.nodes) && limit_at(&heir, 1) == 0);

    read_file(&leader, NO_EVENTS "now,,2400\n", 0);
    assert_true(inherit(&heir, &leader));
    assert_near(heir.terms.site.limits[SITE].power_w, 3000, 0);
    assert_near(limit_at(&heir, 1), 2400, 0);
    stop(&leader);
    stop(&heir);
}

TEST(a_stale_file_adds_limits_and_lifts_none_until_it_is_edited)
{
    static const char stale[] = NO_EVENTS "+1h,+3h,2600\n";
    struct party leader, heir;

    start(&leader, (struct start){.events_path = "first"});
    start(&heir, (struct start){.events_path = "second"});
    read_file(&leader, CUT, 0);
    read_file(&heir, stale, 0);
    assert_true(inherit(&heir, &leader));
    read_file(&heir, stale, 0.5);
    assert_true(limit_at(&heir, 1.5) == 2500 && limit_at(&heir, 2.5) == 2600);
    assert_near(heir.events.inherited_until_s, NOW_S + 2 * HOUR_S, 0);
    assert_true(inherit(&leader, &heir));
    assert_near(limit_at(&leader, 2.5), 2600, 0);

    read_file(&heir, NO_EVENTS, 1);
    assert_int_equal(heir.events.in_force.count, 0);
    stop(&leader);
    stop(&heir);
}

TEST(a_restart_follows_what_was_written_to_the_same_file_meanwhile)
{
    struct party before, after;

    start(&before, (struct start){.events_path = "first"});
    start(&after, (struct start){.events_path = "first"});
    read_file(&before, CUT, 0);
    assert_true(inherit(&after, &before));
    assert_near(limit_at(&after, 1), 2500, 0);
    read_file(&after, NO_EVENTS, 1);
    assert_true(inherit(&after, &before));
    assert_near(limit_at(&after, 1), 0, 0);
    stop(&before);
    stop(&after);
}

static void read_weight(struct party *it, int weight)
{
    char text[64];

    text_format(text, sizeof text, "job,weight,floor\nserve,%d,90%%\n", weight);
    assert_ok(job_priorities_take(&it->jobs, text, &it->error), &it->error);
}

/* 0 if the job has no row. */
static double weight_in_force(const struct party *it)
{
    int job = names_find(&it->jobs.in_force.names, "serve");

    return job < 0 ? 0 : it->jobs.in_force.items[job].weight;
}

TEST(weights_and_floors_change_only_with_their_file_or_on_request)
{
    static const struct {
        struct start how;
        int weight;
    } heirs[] = {
        {{0}, 3},
        {{.jobs_path = "second"}, 3},
        {{.jobs_path = "first"}, 5},
        {{.jobs_path = "second", .replaces = true}, 5},
        {{.replaces = true}, 0},
    };
    struct party leader, heir;

    start(&leader, (struct start){.jobs_path = "first"});
    read_weight(&leader, 3);
    for (int i = 0; i < COUNT_OF(heirs); i++) {
        struct warnings warnings = {0};

        set_case("%d", i);
        start(&heir, heirs[i].how);
        if (heir.jobs.path)
            read_weight(&heir, 5);
        assert_true(inherit(&heir, &leader));
        assert_near(weight_in_force(&heir), heirs[i].weight, 0);
        site_terms_warn(&heir.terms, NOW_S, &warnings);
        assert_int_equal(warnings.count, heirs[i].weight == 3);
        if (heir.jobs.path) {
            read_weight(&heir, 7);
            assert_near(weight_in_force(&heir), 7, 0);
        }
        stop(&heir);
    }
    stop(&leader);
}

TEST(stored_weights_and_floors_are_read_whole)
{
    json_auto_t *sample = json_load_file(SAMPLES "/site/terms-jobs.json", 0, NULL);
    struct party heir;

    start(&heir, (struct start){0});
    require(sample);
    assert_ok(site_terms_inherit(&heir.terms, sample, NOW_S, &heir.error), &heir.error);
    assert_near(weight_in_force(&heir), 3, 0);
    assert_near(heir.jobs.in_force.items->floor, 0.9, 0);

    json_auto_t *written = json_of_site_terms(&heir.terms, NOW_S);
    assert_true(json_equal(written, sample));
    stop(&heir);
}

#define EVENT                                                                                   \
    "{\"intervalPeriod\": {\"start\": \"0001-01-01\", \"duration\": \"PT2H\"}, \"intervals\": " \
    "[{\"payloads\": [{\"type\": \"IMPORT_CAPACITY_LIMIT\", \"values\": [2.5]}]}]}"

TEST(now_stays_put_through_rewrites_other_edits_and_takeovers)
{
    static const char *const texts[][2] = {
        {CUT, "start; end; limit\n+9h; +10h; 1kW\nnow; +2h; 2.5kW\n"},
        {"timestamp,limit\nnow,2500\n+2h,\n", "timestamp,limit\nnow,2500\n+2h,\n+9h,1000\n"},
        {EVENT, "[{\"programID\": \"prices\"}, " EVENT "]"},
    };
    struct party leader, heir;

    for (int i = 0; i < COUNT_OF(texts); i++) {
        set_case("%s", texts[i][0]);
        start(&leader, (struct start){.events_path = "first"});
        start(&heir, (struct start){.events_path = "second"});
        read_file(&leader, texts[i][0], 0);
        read_file(&leader, texts[i][0], 1);
        read_file(&leader, texts[i][1], 1);
        assert_true(limit_at(&leader, 0) == 2500 && limit_at(&leader, 2) == 0);
        read_file(&heir, texts[i][0], 1.5);
        assert_true(inherit(&heir, &leader));
        assert_true(limit_at(&heir, 1.9) == 2500 && limit_at(&heir, 2) == 0);

        read_file(&leader, "[]", 3);
        read_file(&leader, texts[i][0], 4);
        assert_near(limit_at(&leader, 5), 2500, 0);
        stop(&leader);
        stop(&heir);
    }
}

TEST(a_long_schedule_is_stored_small_and_never_higher)
{
    enum { ROWS = 9000 };
    static char text[ROWS * 20] = "timestamp,limit\n";
    struct party leader, heir;
    char *end = text + strlen(text);

    for (int row = 0; row < ROWS; row++, end += strlen(end))
        text_format(end, 20, "+%dh,%d\n", row, 2000 + row % 7);
    start(&leader, (struct start){.events_path = "first"});
    start(&heir, (struct start){0});
    read_file(&leader, text, 0);
    assert_true(inherit(&heir, &leader));
    for (int row = 0; row < ROWS; row += 5)
        assert_near(limit_at(&heir, row), row < 3999 ? 2000 + row % 7 : 2000, 0);

    json_auto_t *stored = json_of_site_terms(&leader.terms, NOW_S);
    assert_in_range(json_dumpb(stored, NULL, 0, JSON_COMPACT), 1, 300000);
    stop(&leader);
    stop(&heir);
}

/* An event of two hours that began when it was first seen. A limit below 0 makes it malformed. */
struct served {
    int id;
    double limit_kw;
};

static json_t *json_of_served(struct served event)
{
    json_t *json =
        json_pack("{ss s[{ss ss}] s{ss ss} s[{s[{ss s[f]}]}]}", "programID", "p",
                  "payloadDescriptors", "payloadType", "IMPORT_CAPACITY_LIMIT", "units", "KW",
                  "intervalPeriod", "start", "0001-01-01", "duration", "PT2H", "intervals",
                  "payloads", "type", "IMPORT_CAPACITY_LIMIT", "values", event.limit_kw);

    json_object_set_new(json, "id", json_sprintf("e%d", event.id));
    return json;
}

/* Answers the next request with up to three of the events, which end with an ID of 0. */
static void serve_page(struct party *it, struct openadr_pages *pages, const struct served *events)
{
    json_auto_t *page = json_array();
    char body[2048] = "";

    for (size_t i = 0; pages->stage == EVENT_PAGES && events[i].id; i++)
        if (i >= pages->skip && i < pages->skip + 3)
            json_array_append_new(page, json_of_served(events[i]));

    struct http_answer answer = {200, body, .size = json_dumpb(page, body, sizeof body - 1, 0)};
    assert_ok(openadr_pages_take(pages, &answer, &it->error), &it->error);
}

static void take_listing(struct party *it, struct openadr_pages *pages, double hours)
{
    it->warnings.count = 0;
    assert_ok(grid_events_take_listing(&it->events, &pages->listing, NOW_S + hours * HOUR_S,
                                       &it->warnings, &it->error),
              &it->error);
    openadr_pages_close(pages);
}

static const struct openadr_choice everything;

static void list(struct party *it, int times, double hours, const struct served *events)
{
    struct openadr_pages pages;

    for (int i = 0; i < times; i++) {
        require(openadr_pages_open(&pages, &everything, &it->error));
        while (pages.stage != NO_MORE_PAGES)
            serve_page(it, &pages, events);
        take_listing(it, &pages, hours);
    }
}

#define LIST(it, times, hours, ...) \
    list(it, times, hours, (const struct served[]){__VA_ARGS__, {0}})
#define LIST_NONE(it, times) list(it, times, 0, &(const struct served){0})

/* Deletes any event but the first ever, adds one anywhere, or moves one to the end. */
static void churn(struct random *random, struct served *events, int *count, int *last_id)
{
    int at = random_below(random, *count), kind = random_below(random, 3);
    struct served event = events[at];

    if (kind == 0 && *count < 12) {
        memmove(events + at + 1, events + at, (size_t)((*count)++ - at) * sizeof *events);
        events[at] = (struct served){++*last_id, 2.9};
    } else if (kind == 1 || event.id != 1) {
        memmove(events + at, events + at + 1, (size_t)((*count)-- - at) * sizeof *events);
        if (kind == 1)
            events[(*count)++] = event;
    }
}

TEST(no_change_between_pages_lifts_an_event_that_is_still_there)
{
    int hidden = 0;

    for (int seed = 0; seed < 50; seed++) {
        struct served events[16] = {{2, 2.9}, {3, 2.9}, {4, 2.9}, {1, 2}, {5, 2.9}};
        struct random random = random_stream(seed, 0);
        struct openadr_pages pages;
        int count = 5, last_id = 5;
        struct party it;

        set_case("seed %d", seed);
        start(&it, (struct start){.server = 7});
        list(&it, 1, 0, events);
        for (int listing = 0; listing < 40; listing++) {
            require(openadr_pages_open(&pages, &everything, &it.error));
            while (pages.stage != NO_MORE_PAGES) {
                if (random_uniform(&random) < 0.3)
                    churn(&random, events, &count, &last_id);
                serve_page(&it, &pages, events);
            }
            hidden += !json_object_get(pages.listing.events, "e1");
            take_listing(&it, &pages, 0);
            assert_near(limit_at(&it, 1), 2000, 0);
        }
        stop(&it);
    }
    assert_true(hidden >= 10);
}

TEST(a_malformed_event_keeps_its_limit_and_hides_no_other_change)
{
    struct party it;

    start(&it, (struct start){.server = 7});
    LIST(&it, 2, 0, {1, 2.5}, {2, 2});
    LIST(&it, 2, 1, {1, -1}, {3, -1});
    assert_true(limit_at(&it, 1.9) == 2500 && limit_at(&it, 2) == 0);
    assert_contains(it.warnings.text[0], "e1 cannot be read, so what it said before still holds");
    assert_contains(it.warnings.text[1], "e3 cannot be read: interval 1: the limit -1");
    LIST(&it, 1, 1, {1, -1}, {3, -1}, {4, 1});
    assert_near(limit_at(&it, 1), 1000, 0);
    LIST(&it, 2, 1, {3, -1});
    assert_near(limit_at(&it, 1), 0, 0);

    it.events.changed = false;
    LIST(&it, 2, 1.5, {3, -1});
    assert_false(it.events.changed);
    stop(&it);
}

TEST(an_heir_keeps_a_servers_limits_until_it_has_read_every_event_since)
{
    struct party leader, heir;

    start(&leader, (struct start){.server = 7});
    start(&heir, (struct start){.server = 7});
    LIST(&heir, 2, 0, {1, 2.8});
    LIST(&leader, 2, 0, {1, 2.5});
    assert_true(inherit(&heir, &leader));
    LIST(&heir, 1, 0, {1, 2.8}); /* which it had begun before */
    assert_near(limit_at(&heir, 1), 2500, 0);

    assert_true(inherit(&heir, &leader));
    LIST(&heir, 3, 0, {1, -1});
    assert_near(limit_at(&heir, 1), 2500, 0);
    assert_contains(heir.warnings.text[1], "stored limits hold while an event cannot be read");
    LIST(&heir, 1, 1, {1, 2.5});
    assert_true(limit_at(&heir, 1.9) == 2500 && limit_at(&heir, 2) == 0);
    LIST_NONE(&heir, 2);
    assert_near(limit_at(&heir, 1), 0, 0);
    stop(&leader);
    stop(&heir);
}

TEST(only_the_same_server_or_a_request_lifts_a_servers_stored_limits)
{
    static const struct {
        struct start how;
        double before_w, after_w; /* its server says that there are none */
    } heirs[] = {
        {{.server = 7}, 2500, 0},
        {{.server = 9}, 2500, 2500},
        {{.events_path = "first"}, 2500, 2500},
        {{.server = 9, .replaces = true}, 2500, 0},
        {{.replaces = true}, 0, 0},
    };
    struct party leader, heir;

    start(&leader, (struct start){.events_path = "first", .server = 7});
    LIST(&leader, 1, 0, {1, 2.5});
    for (int i = 0; i < COUNT_OF(heirs); i++) {
        struct warnings warnings = {0};

        set_case("%d", i);
        start(&heir, heirs[i].how);
        assert_true(inherit(&heir, &leader));
        assert_near(limit_at(&heir, 1), heirs[i].before_w, 0);
        LIST_NONE(&heir, heirs[i].how.server ? 2 : 0);
        if (heir.events.path)
            read_file(&heir, NO_EVENTS, 0);
        assert_near(limit_at(&heir, 1), heirs[i].after_w, 0);
        site_terms_warn(&heir.terms, NOW_S, &warnings);
        assert_int_equal(warnings.count, heirs[i].after_w > 0);
        stop(&heir);
    }

    start(&heir, (struct start){.server = 9});
    assert_true(inherit(&heir, &leader));
    LIST(&heir, 2, 0, {1, 2});
    assert_true(inherit(&leader, &heir));
    LIST_NONE(&leader, 2);
    assert_near(limit_at(&leader, 1), 2000, 0);
    stop(&leader);
    stop(&heir);
}

TEST(a_file_and_a_server_each_lift_only_their_own_stored_limits)
{
    json_auto_t *sample = json_load_file(SAMPLES "/site/terms-2.json", 0, NULL);
    struct party heir;

    start(&heir, (struct start){.events_path = "second", .server = 7});
    require(sample);
    assert_ok(site_terms_inherit(&heir.terms, sample, NOW_S, &heir.error), &heir.error);

    json_auto_t *written = json_of_site_terms(&heir.terms, NOW_S);
    assert_true(json_equal(written, sample));
    assert_true(limit_at(&heir, 0.5) == 2500 && limit_at(&heir, 2.5) == 2600);
    LIST_NONE(&heir, 2);
    assert_true(limit_at(&heir, 0.5) == 2500 && limit_at(&heir, 2.5) == 2700);
    LIST(&heir, 1, 0, {1, 2.8});
    read_file(&heir, CUT, 0);
    read_file(&heir, NO_EVENTS, 0);
    assert_true(limit_at(&heir, 0.5) == 2800 && limit_at(&heir, 2.5) == 0);
    stop(&heir);
}

RUN_TESTS(T(a_looser_coordinator_keeps_every_stored_term_and_says_so),
          T(a_smaller_budget_is_followed_and_then_binds_the_next_leader),
          T(tables_that_cannot_keep_the_stored_terms_do_not_lead),
          T(a_request_replaces_only_the_terms_that_were_stored_when_it_was_made),
          T(a_stale_file_adds_limits_and_lifts_none_until_it_is_edited),
          T(a_restart_follows_what_was_written_to_the_same_file_meanwhile),
          T(weights_and_floors_change_only_with_their_file_or_on_request),
          T(stored_weights_and_floors_are_read_whole),
          T(now_stays_put_through_rewrites_other_edits_and_takeovers),
          T(a_long_schedule_is_stored_small_and_never_higher),
          T(no_change_between_pages_lifts_an_event_that_is_still_there),
          T(a_malformed_event_keeps_its_limit_and_hides_no_other_change),
          T(an_heir_keeps_a_servers_limits_until_it_has_read_every_event_since),
          T(only_the_same_server_or_a_request_lifts_a_servers_stored_limits),
          T(a_file_and_a_server_each_lift_only_their_own_stored_limits))

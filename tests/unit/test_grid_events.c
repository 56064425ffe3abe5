#include "support/support.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/random.h"
#include "base/text.h"
#include "site/curtailment.h"
#include "site/files/curtailment_file.h"
#include "site/files/grid_time.h"
#include "tables/source.h"

#define NOW_S 1782900000.0 /* 2026-07-01T10:00:00Z */
#define HOUR_S 3600.0
#define DAY_S 86400.0

/* JSON is written here with ' for ". */
#define UNITS(name) \
    "'payloadDescriptors':[{'payloadType':'IMPORT_CAPACITY_LIMIT','units':" name "}]"
#define KW UNITS("'KW'")
#define PERIOD(start, duration) "'intervalPeriod':{'start':'" start "','duration':'" duration "'}"
#define LIMITS(values) "'payloads':[{'type':'IMPORT_CAPACITY_LIMIT','values':[" values "]}]"
#define PRICE "'payloads':[{'type':'PRICE','values':[0.2]}]"
#define ONE(values) "'intervals':[{" LIMITS(values) "}]"
#define AT_NOON(duration) PERIOD("2026-07-01T12:00:00Z", duration)
#define NOON_HOUR AT_NOON("PT1H")

struct reading {
    bool ok;
    struct curtailments curtailments;
    struct warnings warnings;
    struct error error;
};

static struct reading read_text(const char *text, struct arena *arena)
{
    struct reading reading = {0};
    json_auto_t *origins = json_object();
    struct grid_clock clock = {NOW_S, NOW_S, .origins = origins};
    char *quoted = CLONE(arena, text, strlen(text) + 1);

    require(quoted);
    for (char *at = quoted; (at = strchr(at, '\''));)
        *at = '"';
    set_case("%.200s", quoted);
    reading.ok = curtailments_parse("events", quoted, &clock, arena, &reading.curtailments,
                                    &reading.warnings, &reading.error);
    return reading;
}

struct example {
    const char *text;
    const char *limits;  /* each as "from-to:kW", in hours from now */
    const char *warning; /* a part of the only one; NULL for none */
};

static void check_examples(const struct example *examples, int count, bool of_whole_site)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        SCRATCH(arena);
        struct reading reading = read_text(example->text, &arena);
        char limits[MESSAGE_SIZE] = "";

        assert_ok(reading.ok, &reading.error);
        for (int i = 0; i < reading.curtailments.count; i++) {
            struct curtailment item = reading.curtailments.items[i];
            TEXT_APPEND(limits, "%s%g-%g:%g", i ? " " : "", (item.start_s - NOW_S) / HOUR_S,
                        (item.end_s - NOW_S) / HOUR_S, item.limit_w / 1000);
        }
        assert_string_equal(limits, example->limits);
        assert_int_equal(reading.curtailments.of_whole_site, of_whole_site && *limits);
        assert_int_equal(reading.warnings.count, example->warning != NULL);
        if (example->warning)
            assert_contains(reading.warnings.text[0], example->warning);
    }
}

TEST(tables_give_events_or_steps)
{
    static const struct example examples[] = {
        {"start,end,limit\n2026-07-01T12:00:00Z,2026-07-01T08:00-07:00,93kW\n", "2-5:93", NULL},
        {"Start;Duration (min);Limit (kW)\nnow;90;92,5\n", "0-1.5:92.5", NULL},
        {"start,end,limit\n+1800s,now + 2h,93000\n+3h,,0\n", "0.5-2:93 3-inf:0", NULL},
        {"start,end,limit\n1782903600,1782907200000,1 MW\n", "1-2:1000", NULL},
        {"start,end,duration,limit\nnow,+1h,1h,9kW\n+2h,,1h,9kW\n", "0-1:9 2-3:9", NULL},
        {"start,end,limit\n+1h,+2h,8kW\nnow,+4h,9kW\n+3h,+5h,10kW\n", "0-1:9 1-2:8 2-4:9 4-5:10",
         NULL},
        {"timestamp,limit\nnow,9kW\n+1h,9kW\n+2h,\n+3h,8kW\n+4h\n", "0-2:9 3-4:8", NULL},
        {"timestamp,limit\nnow,9kW\n+1h,8kW\n", "0-1:9 1-inf:8", "until further notice"},
        {"[Site A]\nstart,end,limit\n2026-07-01t12:00:00z,,9kW\n", "2-inf:9", NULL},
        {"start,end,limit\n2026-07-01T08:00Z,2026-07-01T09:00Z,9kW\n", "-2--1:9",
         "ended, the last at 2026-07-01T09:00:00Z"},
        {"start,end,limit\n", "", NULL},
    };

    check_examples(examples, COUNT_OF(examples), false);
}

TEST(a_time_without_a_zone_is_local_and_warned_of)
{
    static const struct example summer_to_winter = {
        "start,end,limit\n2026-07-01 08:00,2026-12-01 05:00,9kW\n", "2-3672:9", "local time"};

    setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", true);
    tzset();
    check_examples(&summer_to_winter, 1, false);
}

TEST(a_measured_event_reads_as_steps)
{
    SCRATCH(arena);
    struct path path = shared_data("fleet/phoenix-event.csv");
    struct error error;
    char *text;

    assert_ok(source_read(path.text, &arena, &text, &error), &error);

    struct curtailments steps = read_text(text, &arena).curtailments;
    assert_int_equal(steps.count, 400);
    assert_near(steps.items[0].start_s, 1746394800, 0);
    assert_near(steps.items[0].limit_w, 94173, 0.5);
    for (int i = 1; i < steps.count; i++)
        assert_near(steps.items[i].start_s, steps.items[i - 1].end_s, 0);
}

TEST(openadr_intervals_are_placed_in_time)
{
    static const struct example examples[] = {
        {"{" KW "," NOON_HOUR "," ONE("93") "}", "2-3:93", NULL},
        {"{" UNITS("'MW'") "," AT_NOON("PT3H") "," ONE("3,1.5,2") "}", "2-3:3000 3-4:1500 4-5:2000",
         NULL},
        {"{" KW "," NOON_HOUR ",'priority':null,'targets':null,'intervals':["
         "{" LIMITS(
             "9") "},"
                  "{'intervalPeriod':{'duration':'PT2H'}," LIMITS(
                      "8") "},"
                           "{'intervalPeriod':{'start':'0001-01-01'}," LIMITS(
                               "7") "},"
                                    "{'intervalPeriod':{'start':'2026-07-01T20:00:00Z'}," LIMITS(
                                        "6") "},"
                                             "{" LIMITS("5") "}]}",
         "2-3:9 3-5:8 5-6:7 10-11:6 11-12:5", NULL},
        {"{" KW "," PERIOD("0001-01-01T00:00:00", "P9999Y") "," ONE("9") "}", "0-inf:9", NULL},
        {"{" KW ",'intervals':[{" PERIOD("0001-01-01", "PT1H") "," LIMITS("9") "}]}", "0-1:9",
         NULL},
        {"{" KW "," NOON_HOUR ",'intervals':[{" PERIOD("0001-01-01", "PT2H") "," LIMITS("9") "}]}",
         "2-4:9", NULL},
        {"{" KW ",'duration':'PT1H30M'," AT_NOON("PT3H") "," ONE("9,8,7") "}", "2-3:9 3-3.5:8",
         NULL},
        {"{" KW ",'duration':'PT4H30M'," AT_NOON("PT2H") "," ONE("9,8") "}",
         "2-3:9 3-4:8 4-5:9 5-6:8 6-6.5:9", NULL},
        {"{" KW ",'duration':'PT4H'," NOON_HOUR ",'intervals':[{" PRICE "},{" LIMITS("9") "}]}",
         "3-4:9 5-6:9", "ignored: PRICE"},
        {"{" KW ",'duration':'P9999Y'," NOON_HOUR "," ONE("9") "}", "2-inf:9", NULL},
        {"{" KW ",'duration':'PT2H','intervalPeriod':{'start':'0001-01-01'}," ONE("9") "}", "0-2:9",
         NULL},
    };

    check_examples(examples, COUNT_OF(examples), true);
}

TEST(openadr_events_are_ranked_cancelled_and_warned_of)
{
    static const struct example examples[] = {
        {"[{" KW "," AT_NOON("PT4H") "," ONE(
             "1") "},"
                  "{" KW ",'priority':5," AT_NOON("PT3H") "," ONE(
                      "7") "},"
                           "{" KW ",'priority':5," AT_NOON("PT2H") "," ONE(
                               "6") "},"
                                    "{" KW ",'priority':0," NOON_HOUR "," ONE("9") "}]",
         "2-3:9 3-4:6 4-5:7 5-6:1", NULL},
        {" [ ]", "", NULL},
        {"{" KW "," PERIOD("0001-01-01", "PT0S") "," ONE("9") "}", "", "cancelled"},
        {"{" PERIOD("0001-01-01", "PT0S") "}", "", "cancelled"},
        {"{" KW ",'duration':'PT0S'," NOON_HOUR "," ONE("9") "}", "", "cancelled"},
        {"{" NOON_HOUR "," ONE("9") "}", "2-3:9", "taken as KW"},
        {"{" KW ",'targets':['feeder-7']," NOON_HOUR "," ONE("9") "}", "2-3:9", "targets"},
        {"{" KW ",'intervalPeriod':{'start':'2026-07-01T12:00:00Z','duration':'PT1H',"
         "'randomizeStart':'PT5M'}," ONE("9") "}",
         "2-3:9", "randomizeStart"},
    };

    check_examples(examples, COUNT_OF(examples), true);
}

#define MADE(time) "'createdDateTime':'" time "',"
#define STEPS_FROM(start) KW "," PERIOD(start, "PT4H") "," ONE("9,3")
#define SUBSCRIPTION(type)                                                            \
    "{'priority':0,'payloadDescriptors':[{'payloadType':'" type                       \
    "','units':'MW'}]," AT_NOON("P9999Y") ",'intervals':[{'payloads':[{'type':'" type \
                                          "','values':[0.005]}]}]}"

TEST(openadr_events_start_when_they_were_made_and_fall_back_on_a_subscription)
{
    static const struct example examples[] = {
        {"{" MADE("2026-07-01T07:00:00Z") STEPS_FROM("0001-01-01") "}", "-3--1:9 -1-1:3", NULL},
        {"{" MADE("2026-07-01T09:00:00Z") STEPS_FROM("0000-00-00") "}", "-1-1:9 1-3:3", NULL},
        {"{" MADE("14:13:26") STEPS_FROM("0000-00-00T00:00:00.000Z") "}", "0-2:9 2-4:3", NULL},
        {"{" MADE("2026-07-01T11:00:00Z") STEPS_FROM("0001-01-01") "}", "0-2:9 2-4:3", NULL},
        {"{" NOON_HOUR ",'intervals':[{" PRICE "}]}", "", "ignored: PRICE"},
        {"[" SUBSCRIPTION("IMPORT_CAPACITY_SUBSCRIPTION") ",{" STEPS_FROM("2026-07-01T13:00Z") "}]",
         "2-3:5 3-5:9 5-7:3 7-inf:5", NULL},
        {SUBSCRIPTION("CAPACITY_SUBSCRIPTION"), "2-inf:5", NULL},
    };

    check_examples(examples, COUNT_OF(examples), true);
}

TEST(endless_repeats_are_followed_from_now_and_then_held_at_their_lowest)
{
    SCRATCH(arena);
    struct reading reading = read_text(
        "{" KW ",'duration':'P9999Y'," PERIOD("2001-01-01T00:00:00Z", "PT2H") "," ONE("9,8") "}",
        &arena);
    const struct curtailments *limits = &reading.curtailments;

    assert_ok(reading.ok, &reading.error);
    assert_between(limits->count, 9000, 10001);
    for (int hour = 0; hour < 365 * 24; hour++) {
        const struct curtailment *item = curtailment_at(limits, NOW_S + hour * HOUR_S);
        require(item);
        assert_near(item->limit_w, hour % 2 ? 8000 : 9000, 0);
    }
    assert_true(isinf(limits->items[limits->count - 1].end_s));
    assert_near(limits->items[limits->count - 1].limit_w, 8000, 0);
    assert_contains(reading.warnings.text[0], "followed until 2027-08-22");
}

TEST(what_is_wrong_is_refused_with_its_place_and_value)
{
    static const char *const cases[][2] = {
        {"start,end,limit\nsoon,,9kW\n", "events:2: start \"soon\" is not a date and time (write"},
        {"start,end,limit\n30,,9kW\n", "start \"30\" is not"},
        {"start,end,limit\n1.78E+09,,9kW\n", "start \"1.78E+09\" is not"},
        {"start,end,limit\n2026-06-31T12:00Z,,9kW\n", "is not a date"},
        {"start,end,limit\n07/01/2026 12:00,,9kW\n", "has a missing or ambiguous date"},
        {"start,end,limit\n14:00,,9kW\n", "is not a date and time"},
        {"start,end,limit\n2026-07-01 12:00 CST,,9kW\n", "names its zone"},
        {"start,end,limit\n+2h,+1h,9kW\n", "end \"+1h\" is not after start \"+2h\""},
        {"start,end,limit\nnow,+1h\n", "events:2: limit is missing"},
        {"start,end,limit\nnow,,25%\n", "limit \"25%\" is not"},
        {"start,end,duration,limit\nnow,+1h,2h,9kW\n", "does not agree"},
        {"start,duration,limit\nnow,0,9kW\n", "must be above zero"},
        {"start,over,limit\nnow,+1h,9kW\n", "no end or duration column"},
        {"start,end\n", "no limit column"},
        {"timestamp,limit\n+1h,9kW\nnow,8kW\n", "events:3: timestamp \"now\" is not after"},
        {"[\n{" KW, "events:2: "},
        {"// today\n{" ONE("9") "}", "events:1: '[' or '{' expected"},
        {"[{'intervals':[]},7]", "event 2: the event 7 is not an object"},
        {"{}", "is no OpenADR event"},
        {"{'status':401,'title':'Unauthorized'}", "is no OpenADR event"},
        {"{'intervals':{}}", "intervals {} is not an array"},
        {"{'intervals':[{'payloads':[{'values':[9]}]}]}", "interval 1: a payload has no type"},
        {"{" UNITS("'KVA'") "," NOON_HOUR "," ONE("9") "}", "units \"KVA\" cannot be converted"},
        {"{'priority':-1," NOON_HOUR "," ONE("9") "}", "priority -1 is not"},
        {"{" NOON_HOUR "," ONE("'9'") "}", "event 1: interval 1: the limit \"9\" is not a number"},
        {"{" NOON_HOUR "," ONE("-9") "}", "the limit -9 is not"},
        {"{" NOON_HOUR "," ONE("1e308") "}", "is too large"},
        {"{" NOON_HOUR "," ONE("") "}", "has no values"},
        {"{" AT_NOON("P9999Y") "," ONE("9,8") "}", "cannot divide"},
        {"{" AT_NOON("1h") "," ONE("9") "}", "intervalPeriod: duration \"1h\" is not"},
        {"{" PERIOD("noon", "PT1H") "," ONE("9") "}", "intervalPeriod: start \"noon\" is not"},
        {"{" ONE("9") "}", "interval 1: it has no start"},
        {"{'intervalPeriod':{'start':'0001-01-01'}," ONE("9") "}", "it has no duration"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        SCRATCH(arena);
        struct reading reading = read_text(cases[i][0], &arena);

        assert_false(reading.ok);
        assert_true(reading.error.bad_input);
        assert_contains(reading.error.text, cases[i][1]);
    }
}

TEST(durations_follow_the_calendar)
{
    static const struct {
        const char *text;
        double length_s; /* from 2026-01-31; NAN if it is refused */
    } cases[] = {
        {"PT1H30M", 5400},
        {"PT0.5S", 0.5},
        {"P2W", 14 * DAY_S},
        {"P1M", 28 * DAY_S},
        {"P1Y2DT1M", 367 * DAY_S + 60},
        {"P9999Y", INFINITY},
        {"P99999999999999D", INFINITY},
        {"P", NAN},
        {"P1DT", NAN},
        {"P1H", NAN},
        {"PT1D", NAN},
        {"PT1M1H", NAN},
        {"-PT1H", NAN},
        {"P0.5M", NAN},
        {"", NAN},
    };
    const double start_s = 1769817600;

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct duration duration;

        set_case("%s", cases[i].text);
        bool ok = duration_parse(cases[i].text, &duration);
        assert_int_equal(ok, !isnan(cases[i].length_s));
        assert_true(!ok || duration_end_s(duration, start_s) == start_s + cases[i].length_s);
    }
}

/* The brute-force twin of `grid_limits_resolve`, for one moment. -1 is no limit. */
static double winning_limit_w(const struct grid_limit *limits, int count, double at_s)
{
    struct grid_limit best = {.limit_w = -1};

    for (const struct grid_limit *limit = limits; limit < limits + count; limit++)
        if (limit->start_s <= at_s && at_s < limit->end_s &&
            (best.limit_w < 0 || limit->priority < best.priority ||
             (limit->priority == best.priority && limit->limit_w < best.limit_w)))
            best = *limit;
    return best.limit_w;
}

static struct grid_limit random_limit(struct random *random)
{
    static const double priorities[] = {0, 1, INFINITY};
    struct grid_limit limit = {.start_s = random_below(random, 50)};

    limit.end_s = random_below(random, 12) ? limit.start_s + random_below(random, 20) : INFINITY;
    limit.limit_w = random_below(random, 5);
    limit.priority = priorities[random_below(random, COUNT_OF(priorities))];
    return limit;
}

TEST(overlaps_are_settled_as_by_brute_force)
{
    for (int seed = 0; seed < 2000; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(seed, 0);
        struct grid_limits limits = {.arena = &arena};
        struct grid_limit asked[40];
        struct curtailments resolved;
        struct error error;
        int count = random_below(&random, COUNT_OF(asked));

        set_case("seed %d", seed);
        for (int i = 0; i < count; i++) {
            asked[i] = random_limit(&random);
            assert_ok(grid_limits_add(&limits, asked[i], &error), &error);
        }
        assert_ok(grid_limits_resolve(&limits, &arena, &resolved, &error), &error);
        for (int at_s = -1; at_s < 75; at_s++) {
            const struct curtailment *item = curtailment_at(&resolved, at_s);
            assert_near(item ? item->limit_w : -1, winning_limit_w(asked, count, at_s), 0);
        }
        for (int i = 1; i < resolved.count; i++) {
            struct curtailment last = resolved.items[i - 1], next = resolved.items[i];
            assert_true(last.end_s < next.start_s ||
                        (last.end_s == next.start_s && last.limit_w != next.limit_w));
        }
    }
}

static struct curtailments random_limits(struct random *random, struct arena *arena)
{
    struct grid_limits limits = {.arena = arena};
    struct curtailments resolved;
    struct error error;

    for (int count = random_below(random, 8); count > 0; count--)
        assert_ok(grid_limits_add(&limits, random_limit(random), &error), &error);
    assert_ok(grid_limits_resolve(&limits, arena, &resolved, &error), &error);
    return resolved;
}

static double limit_at(const struct curtailments *limits, double at_s)
{
    const struct curtailment *item = curtailment_at(limits, at_s);

    return item ? item->limit_w : 99;
}

TEST(the_lower_of_two_sets_is_found_at_every_moment)
{
    for (int seed = 0; seed < 500; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(seed, 0);
        struct curtailments a = random_limits(&random, &arena), b = random_limits(&random, &arena);
        struct lower_limits lower;
        struct error error;
        double until_s = 0;

        set_case("seed %d", seed);
        assert_ok(curtailments_lower(&a, &b, &arena, &lower, &error), &error);
        for (int at_s = -1; at_s < 75; at_s++) {
            assert_near(limit_at(&lower.limits, at_s),
                        lesser(limit_at(&a, at_s), limit_at(&b, at_s)), 0);
            until_s = limit_at(&a, at_s) < limit_at(&b, at_s) ? at_s + 1 : until_s;
        }
        assert_near(lesser(lower.first_until_s, 75), until_s, 0);
    }
}

TEST(the_most_limits_are_resolved_when_all_nest_and_one_more_is_refused)
{
    SCRATCH(arena);
    struct grid_limits limits = {.arena = &arena};
    struct curtailments resolved;
    struct error error;

    for (int i = 1; i <= GRID_LIMITS_MAX; i++)
        assert_ok(grid_limits_add(&limits, (struct grid_limit){-i, i, .limit_w = i}, &error),
                  &error);
    assert_false(grid_limits_add(&limits, (struct grid_limit){.end_s = 1}, &error));
    assert_contains(error.text, "more than 200000 limits");
    assert_ok(grid_limits_resolve(&limits, &arena, &resolved, &error), &error);
    assert_int_equal(resolved.count, 2 * GRID_LIMITS_MAX - 1);
}

RUN_TESTS(T(tables_give_events_or_steps), T(a_time_without_a_zone_is_local_and_warned_of),
          T(a_measured_event_reads_as_steps), T(openadr_intervals_are_placed_in_time),
          T(openadr_events_are_ranked_cancelled_and_warned_of),
          T(openadr_events_start_when_they_were_made_and_fall_back_on_a_subscription),
          T(endless_repeats_are_followed_from_now_and_then_held_at_their_lowest),
          T(what_is_wrong_is_refused_with_its_place_and_value), T(durations_follow_the_calendar),
          T(overlaps_are_settled_as_by_brute_force),
          T(the_lower_of_two_sets_is_found_at_every_moment),
          T(the_most_limits_are_resolved_when_all_nest_and_one_more_is_refused))

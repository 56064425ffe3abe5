/* Timestamps in every form that logs write. */
#include "support/support.h"

#include "tables/timestamp.h"

#define MOMENT_S 1798186445.0 /* 2026-12-25 08:14:05 UTC */

static double read_one(const char *text, struct calendar *calendar)
{
    double time_s = 0;

    set_case("\"%s\"", text);
    assert_true(timestamp_read(text, calendar, &time_s));
    return time_s;
}

TEST(every_form_of_one_moment_reads_alike)
{
    static const struct {
        const char *text;
        double later_s;
    } cases[] = {
        {"2026/12/25 08:14:05.250", 0.25},
        {"2026-12-25T08:14:05Z", 0},
        {"2026-12-25T09:44:05,5+01:30", 0.5},
        {"2026-12-25 03:14:05.000001 -0500", 1e-6},
        {"2026-12-25 08:14:05.123456789 +0000 UTC", 0.123456789},
        {"2026-12-25_08:14:05.5", 0.5},
        {"2026-12-25_08-14-05", 0},
        {"2026-12-25 08:14", -5},
        {"2026-12-24T24:00-08:14", -5},
        {"20261225 08:14:05", 0},
        {"20261225T081405Z", 0},
        {"25.12.2026 08:14:05", 0},
        {"25/12/2026 08:14:05", 0},
        {"12/25/26 8:14:05 AM", 0},
        {"12/25/2026, 8:14:05 pm", 12 * 3600},
        {"12/25/2026 12:14:05 AM", -8 * 3600},
        {"25-Dec-2026 08:14:05", 0},
        {"December 25, 2026 08:14:05", 0},
        {"Fri Dec 25 08:14:05 UTC 2026", 0},
        {"Fri, 25 Dec 2026 08:14:05 GMT", 0},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct calendar calendar = {0};

        assert_near(read_one(cases[i].text, &calendar), MOMENT_S + cases[i].later_s, 3e-7);
        assert_false(calendar.undated);
    }
}

TEST(a_log_goes_on_through_midnight_without_a_clear_date)
{
    static const char *const cases[][2] = {
        {"23:59:59", "00:00:01"},
        {"59:59.5", "00:01.5"},
        {"01/02/2026 23:59:59", "01/03/2026 00:00:01"},
        {"01/02/2026 23:59:59", "02/02/2026 00:00:01"},
        {"12/01/2026 23:59:59", "13/01/2026 00:00:01"},
        {"Nov 30 23:59:59", "Dec  1 00:00:01"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct calendar calendar = {0};
        double first_s = read_one(cases[i][0], &calendar);

        assert_near(read_one(cases[i][1], &calendar) - first_s, 2, 1e-6);
    }
}

TEST(the_order_of_day_and_month_is_known_only_once_a_date_shows_it)
{
    static const struct {
        const char *first, *second;
        double start_s; /* 0 if it stays unknown */
    } cases[] = {
        {"01/07/2026 12:00:00", "01/07/2026 13:00:00", 0},
        {"01/07/2026 12:00:00", "02/07/2026 00:00:00", 1782907200},
        {"01/07/2026 12:00:00", "01/08/2026 00:00:00", 1767787200},
        {"01/12/2026 12:00:00", "01/13/2026 00:00:00", 1768219200},
        {"07/07/2026 12:00:00", "07/07/2026 13:00:00", 1783425600},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct calendar calendar = {0};
        double first_s = read_one(cases[i].first, &calendar);

        read_one(cases[i].second, &calendar);
        assert_near(calendar_is_ambiguous(&calendar) ? 0 : first_s + calendar.shift_s,
                    cases[i].start_s, 0);
    }
}

TEST(other_text_is_no_timestamp)
{
    static const char *const cases[] = {
        "",
        "1798186445",
        "20261225",
        "250.5 W",
        "2026-13-01 00:00:00",
        "2026-12-25",
        "25:00:00",
        "2026-12-25 08:61:00",
        "2026/12/25 08:14:",
        "00000000:3B:00.0",
        "May",
        "13/13/2026 08:00",
        "2100-02-29 08:00:00",
        "16:34",
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_case("\"%s\"", cases[i]);
        assert_false(timestamp_is_valid(cases[i]));
    }
}

RUN_TESTS(T(every_form_of_one_moment_reads_alike),
          T(a_log_goes_on_through_midnight_without_a_clear_date),
          T(the_order_of_day_and_month_is_known_only_once_a_date_shows_it),
          T(other_text_is_no_timestamp))

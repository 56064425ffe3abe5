/* Files that are rewritten while they are followed. The files are real, and the time is not. */
#include "support/support.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "policy/files/budget_file.h"
#include "site/files/curtailment_file.h"
#include "site/files/grid_events.h"

#define NOW_S 1782900000.0
#define TABLE "start,end,limit\n2026-01-01T00:00Z,,9000\n2026-01-01T00:00Z,,4500\n"
#define JSON                                                                                \
    "[{\"intervalPeriod\": {\"start\": \"2026-01-01T00:00Z\", \"duration\": \"P9999Y\"},\n" \
    "\"intervals\": [{\"payloads\": [{\"type\": \"IMPORT_CAPACITY_LIMIT\", \"values\": "    \
    "[4.5]}]}]}]"

struct follower {
    struct path path;
    struct watched_file file;
    struct grid_events events;
    double now_s, budget_w;
    int complaints;
    struct error error;
};

static void put(int descriptor, const char *text, size_t size)
{
    require(write(descriptor, text, size) == (ssize_t)size);
}

static int open_to_write(const struct follower *it, int how)
{
    int descriptor = open(it->path.text, O_WRONLY | O_CREAT | how, 0600);

    require(descriptor >= 0);
    return descriptor;
}

static void write_in_place(const struct follower *it, int how, const char *text)
{
    int descriptor = open_to_write(it, how);

    put(descriptor, text, strlen(text));
    close(descriptor);
}

static void replace(const struct follower *it, const char *text)
{
    require(rename(scratch_text("draft", text).text, it->path.text) == 0);
}

/* Polls now and after so long, and returns the limit that is then in force, or 0. */
static double limit_after(struct follower *it, double seconds)
{
    for (int poll = 0; poll < 2; poll++) {
        SCRATCH(arena);
        struct file_reading reading;

        it->now_s += poll * seconds;
        it->complaints += !watched_file_poll(&it->file, it->now_s, &arena, &reading, &it->error);
        if (reading.text)
            grid_events_take(&it->events, &reading, NOW_S, &(struct warnings){0}, &it->error);
    }
    const struct curtailment *limit = curtailment_at(&it->events.in_force, NOW_S);
    return limit ? limit->limit_w : 0;
}

static void follow_events(struct follower *it, const char *text)
{
    *it = (struct follower){.path = scratch_text("events", text)};
    it->file = (struct watched_file){it->path.text, 1, .is_whole = curtailments_are_whole};
    watched_file_open(&it->file);
    assert_ok(grid_events_open(&it->events, it->path.text, true, 10000, &it->error), &it->error);
    assert_near(limit_after(it, 60), 4500, 0);
}

static void stop_following(struct follower *it)
{
    watched_file_close(&it->file);
    grid_events_close(&it->events);
}

TEST(a_writer_that_stalls_at_any_byte_for_any_time_changes_no_limit)
{
    static const char *const texts[] = {TABLE, JSON};
    struct follower it;

    for (int i = 0; i < COUNT_OF(texts); i++) {
        follow_events(&it, texts[i]);

        int descriptor = open_to_write(&it, O_TRUNC);
        for (const char *at = texts[i]; *at; put(descriptor, at++, 1)) {
            set_case("%.*s", (int)(at - texts[i]), texts[i]);
            assert_near(limit_after(&it, 3600), 4500, 0);
        }
        assert_contains(it.error.text, "still open for writing");
        close(descriptor);
        assert_near(limit_after(&it, 60), 4500, 0);
        stop_following(&it);
    }
}

TEST(a_writer_that_dies_within_a_line_changes_no_limit)
{
    struct follower it;

    follow_events(&it, TABLE);
    for (int size = 1; TABLE[size]; size++) {
        if (TABLE[size - 1] == '\n' || TABLE[size] == '\n')
            continue;
        set_case("%.*s", size, TABLE);
        scratch_file("events", TABLE, size);
        assert_near(limit_after(&it, 3600), 4500, 0);
    }
    assert_contains(it.error.text, "seems to be cut short");
    stop_following(&it);
}

TEST(a_new_limit_that_stops_within_its_number_is_not_followed)
{
    static const char *const pieces[] = {"start,end,limit\nnow,,4", ".", "2"};
    struct follower it;

    follow_events(&it, TABLE);
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        write_in_place(&it, i ? O_APPEND : O_TRUNC, pieces[i]);
        assert_near(limit_after(&it, 3600), 4500, 0);
    }
    assert_contains(it.error.text, "seems to be cut short");
    write_in_place(&it, O_TRUNC, "start,end,limit\n2026-01-01T00:00Z,,420");
    assert_near(limit_after(&it, 3600), 4500, 0);
    write_in_place(&it, O_APPEND, "0");
    assert_near(limit_after(&it, 3600), 4200, 0);
    write_in_place(&it, O_APPEND, "\n2026-01-01T00:00Z,,420\n");
    assert_near(limit_after(&it, 0), 420, 0);
    stop_following(&it);
}

TEST(a_file_that_is_made_again_has_to_settle)
{
    struct follower it;

    follow_events(&it, TABLE);
    require(rename(it.path.text, scratch_text("backup", "").text) == 0);
    write_in_place(&it, O_EXCL, "start,end,limit\n");
    assert_near(limit_after(&it, 4), 4500, 0);
    assert_near(limit_after(&it, 1), 0, 0);
    replace(&it, TABLE);
    assert_near(limit_after(&it, 0), 4500, 0);
    replace(&it, "start,end,limit\n");
    assert_near(limit_after(&it, 0), 0, 0);
    stop_following(&it);
}

TEST(a_blank_or_missing_file_lifts_nothing_and_is_reported_once)
{
    static const char *const blanks[] = {"", "\n", "# fetched at noon\n", NULL};
    struct follower it;

    follow_events(&it, TABLE);
    for (int i = 0; i < COUNT_OF(blanks); i++) {
        if (blanks[i])
            replace(&it, blanks[i]);
        else
            unlink(it.path.text);
        assert_near(limit_after(&it, 1), 4500, 0);
        assert_int_equal(it.complaints, i);
        assert_near(limit_after(&it, 3600), 4500, 0);
        assert_near(limit_after(&it, 3600), 4500, 0);
        assert_int_equal(it.complaints, i + 1);
    }
    stop_following(&it);
}

TEST(a_lower_limit_acts_at_once_and_a_higher_one_when_the_file_has_settled)
{
    struct follower it;

    follow_events(&it, TABLE);
    write_in_place(&it, O_TRUNC, "start,end,limit\n");
    assert_near(limit_after(&it, 4), 4500, 0);
    write_in_place(&it, O_APPEND, "2026-01-01T00:00Z,,40");
    assert_near(limit_after(&it, 1), 4500, 0);
    write_in_place(&it, O_APPEND, "00\n");
    assert_near(limit_after(&it, 0), 4000, 0);
    write_in_place(&it, O_TRUNC, "start,end,limit\n2026-01-01T00:00Z,,5000\n");
    assert_near(limit_after(&it, 4), 4000, 0);
    assert_near(limit_after(&it, 1), 5000, 0);

    replace(&it, "start,end,limit\n2026-01-01T00:00Z,,6000");
    assert_near(limit_after(&it, 0), 6000, 0);
    write_in_place(&it, O_TRUNC, "[]");
    assert_near(limit_after(&it, 0), 0, 0);
    stop_following(&it);
}

TEST(a_file_that_is_rewritten_every_second_still_settles)
{
    struct follower it;

    follow_events(&it, TABLE);
    for (int second = 0; second < 6; second++) {
        write_in_place(&it, O_TRUNC, "");
        limit_after(&it, 0.5);
        write_in_place(&it, O_APPEND, "start,end,limit\n");
        assert_near(limit_after(&it, 0.5), second < 5 ? 4500 : 0, 0);
    }
    stop_following(&it);
}

static double budget_after(struct follower *it, double seconds)
{
    budget_reread(&it->file, it->now_s, &it->budget_w, &it->error);
    budget_reread(&it->file, it->now_s += seconds, &it->budget_w, &it->error);
    return it->budget_w;
}

TEST(a_budget_is_never_taken_from_part_of_its_number)
{
    struct follower it = {.path = scratch_text("budget", "300\n")};

    it.file = budget_watch(it.path.text);
    assert_near(budget_after(&it, 0), 300, 0);

    int descriptor = open_to_write(&it, O_TRUNC);
    for (const char *at = "0.45 kW"; *at; put(descriptor, at++, 1))
        assert_near(budget_after(&it, 3600), 300, 0);
    assert_near(budget_after(&it, 0), 450, 0);
    close(descriptor);

    write_in_place(&it, O_TRUNC, "280");
    assert_near(budget_after(&it, 1), 450, 0);
    assert_near(budget_after(&it, 1), 280, 0);
    write_in_place(&it, O_TRUNC, "5000");
    assert_near(budget_after(&it, 4), 280, 0);
    assert_near(budget_after(&it, 1), 5000, 0);
    write_in_place(&it, O_TRUNC, "450");
    assert_near(budget_after(&it, 3600), 5000, 0);
    assert_contains(it.error.text, "seems to be cut short");
    write_in_place(&it, O_APPEND, "\n");
    assert_near(budget_after(&it, 0), 450, 0);
}

TEST(the_first_reading_is_not_taken_from_a_file_that_is_being_written)
{
    struct follower it = {.path = scratch_text("budget", "")};
    int descriptor = open_to_write(&it, O_TRUNC);

    put(descriptor, "45", 2);
    require(futimens(descriptor, (struct timespec[]){{1, 0}, {1, 0}}) == 0);
    assert_false(budget_read(it.path.text, &it.budget_w, &it.error));
    assert_contains(it.error.text, "still open for writing");
    put(descriptor, "0\n", 2);
    close(descriptor);
    assert_ok(budget_read(it.path.text, &it.budget_w, &it.error), &it.error);
    assert_near(it.budget_w, 450, 0);
}

RUN_TESTS(T(a_writer_that_stalls_at_any_byte_for_any_time_changes_no_limit),
          T(a_writer_that_dies_within_a_line_changes_no_limit),
          T(a_new_limit_that_stops_within_its_number_is_not_followed),
          T(a_file_that_is_made_again_has_to_settle),
          T(a_blank_or_missing_file_lifts_nothing_and_is_reported_once),
          T(a_lower_limit_acts_at_once_and_a_higher_one_when_the_file_has_settled),
          T(a_file_that_is_rewritten_every_second_still_settles),
          T(a_budget_is_never_taken_from_part_of_its_number),
          T(the_first_reading_is_not_taken_from_a_file_that_is_being_written))

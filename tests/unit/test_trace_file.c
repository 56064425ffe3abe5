#include <stdlib.h>

#include "analysis/traces/trace_file.h"
#include "base/arena.h"
#include "base/text.h"
#include "support/support.h"
#include "tables/json_cursor.h"

#define KERNEL(name, ts) \
    "{\"ph\":\"X\",\"cat\":\"kernel\",\"name\":\"" name "\",\"ts\":" #ts ",\"dur\":5}"

static struct error error;
static struct warnings warnings;
static struct trace trace;

static bool read_bytes(const char *bytes, size_t size)
{
    static struct path path;
    struct stream stream;

    path = scratch_file("trace", bytes, size);
    warnings.count = 0;
    trace_free(&trace);
    bool ok =
        stream_open(&stream, path.text, &error) && trace_read(&stream, &trace, &warnings, &error);
    stream_close(&stream);
    return ok;
}

static bool read_text(const char *text)
{
    return read_bytes(text, strlen(text));
}

static bool read_padded(const char *head, char filler, size_t count, const char *tail)
{
    SCRATCH(arena);
    char *text = NEW(&arena, char, strlen(head) + count + strlen(tail) + 1);

    require(text);
    char *middle = stpcpy(text, head);
    memset(middle, filler, count);
    stpcpy(middle + count, tail);
    return read_text(text);
}

static const char *kernel_at(int i)
{
    require(i < trace.count);
    return trace.kernels.items[trace.activities[i].kernel];
}

TEST(kernels_come_in_order_of_time)
{
    assert_ok(read_text("[" KERNEL("c", 30) "," KERNEL("a", 10) "," KERNEL("b", 20) "]"), &error);
    assert_string_equal(kernel_at(0), "a");
    assert_string_equal(kernel_at(1), "b");
    assert_string_equal(kernel_at(2), "c");
    assert_near(trace.origin_s, 10e-6, 1e-12);
    assert_near(trace.span_s, 25e-6, 1e-12);
}

TEST(only_an_events_own_category_counts)
{
    assert_ok(read_text("{\"traceEvents\":[{\"args\":{\"cat\":\"kernel\"},\"cat\":\"cpu_op\","
                        "\"ts\":1,\"dur\":1},"
                        "{\"name\":\"cat\",\"cat\" : \"kernel\",\"ts\":1,\"dur\":1}]}"),
              &error);
    assert_int_equal(trace.count, 1);
    assert_string_equal(kernel_at(0), "cat");
}

TEST(kernels_without_times_are_left_out)
{
    assert_ok(read_text("[" KERNEL("a", 1e15) ",\n{\"cat\":\"kernel\",\"ts\":0,\"dur\":0},"
                                              "{\"cat\":\"kernel\",\"ts\":7}]"),
              &error);
    assert_near(trace.span_s, 5e-6, 1e-12);
    assert_contains(warnings.text[0], "2 damaged or overlong events");
    assert_contains(warnings.text[0], "line 2");
}

TEST(a_trace_may_be_cut_anywhere)
{
    static const char first[] = "{\"traceEvents\":[" KERNEL("a", 1);
    static const char whole[] =
        "{\"traceEvents\":[" KERNEL("a", 1) "," KERNEL("b", 9) "],\"n\":12}";

    for (size_t size = strcspn(whole, ":"); size < strlen(whole); size++) {
        set_case("%zu bytes", size);
        bool ok = read_bytes(whole, size);
        require(ok == (size >= strlen(first)));
        assert_contains(ok ? warnings.text[0] : error.text, "truncated");
        require(warnings.count == 1);
    }
}

TEST(a_refill_may_fall_anywhere_in_an_event)
{
    static const char head[] = "{\"traceEvents\":[", tail[] = KERNEL("]\\\"}\\\\", 7) "]}";

    for (size_t back = 1; back <= strlen(tail); back++) {
        set_case("%zu bytes before the refill", back);
        assert_ok(read_padded(head, ' ', STREAM_LINE_MAX - strlen(head) - back, tail), &error);
        assert_string_equal(kernel_at(0), "]\"}\\");
        require(warnings.count == 0);
    }
}

TEST(long_values_are_passed_over)
{
    assert_ok(read_padded("{\"distributedInfo\":{\"groups\":\"", 'x', 3UL * JSON_KEPT_MAX,
                          "\",\"rank\":5},\"traceEvents\":[" KERNEL("a", 1) "]}"),
              &error);
    assert_int_equal(trace.rank, 5);
    assert_ok(read_padded("[" KERNEL("a", 1) ",{\"name\":\"", 'x', 3UL * JSON_KEPT_MAX,
                          "\"}," KERNEL("b", 2) "]"),
              &error);
    assert_int_equal(trace.count, 2);
    assert_contains(warnings.text[0], "overlong");
}

TEST(limits_are_enforced)
{
    assert_false(read_padded("{\"traceEvents\":[\n", '[', JSON_NESTING_MAX + 1, ""));
    assert_contains(error.text, "trace:2: brackets nest over 64 deep");
    assert_false(read_padded("{\"traceEvents\":[\"", 'x', JSON_VALUE_MAX + 1UL, ""));
    assert_contains(error.text, "longer than 64 MiB");
    assert_false(read_padded("Start,Duration,Name\n1,2,", 'x', 3UL * STREAM_LINE_MAX, "\n"));
    assert_contains(error.text, "trace:2: the line is longer");
}

TEST(bad_traces_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"{\"traceEvents\":[]}", "has no GPU kernels"},
        {"{\"traceEvents\":[" KERNEL("a", 1) "]}{}", "two traces were joined"},
        {"{\"traceEvents\":[" KERNEL("a", 1) ",\n" KERNEL("a", 1e300) "]}", "trace:2: a start at"},
        {"Start (ns),Duration (ns),Name\n1,2,a\n3,4O,b\n", "trace:3: duration \"4O\""},
        {"Start (ns),Duration (ns),Name\n1,2,f(int, int)\n", "put quotes around the name"},
        {"Start (ns),Duration (ns),Name\n1,2,[CUDA memset]\n", "lists no kernels"},
        {"Start (ns),Duration (ns),Name,Pid,Tid\n1,2,cudaMalloc,3,3\n", "the host's calls"},
        {"Start (ns)  Duration (ns)  Name\n1  2  a\n", "--format csv"},
        {"Total Time (ns),Instances,Name\n5,0,a\n", "0 calls"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        set_case("%s", cases[i][0]);
        require(!read_text(cases[i][0]) && error.bad_input);
        assert_contains(error.text, cases[i][1]);
    }
}

TEST(a_table_may_end_early_or_run_on)
{
    assert_ok(read_text("Start (us);Duration (us);Name\n1;2,5;a\n9;2;\"b(in"), &error);
    assert_near(trace.span_s, 2.5e-6, 1e-12);
    assert_contains(warnings.text[0], "truncated");
    assert_ok(read_text("Total Time (ns),Instances,Name\n5,1,a\n\nProcessing [x] with [y]...\n"
                        "Total Time (ns),Num Calls,Name\n9,1,cudaMalloc\n"),
              &error);
    assert_int_equal(trace.kernels.count, 1);
    assert_contains(warnings.text[0], "from line 4");
}

RUN_TESTS(T(kernels_come_in_order_of_time), T(only_an_events_own_category_counts),
          T(kernels_without_times_are_left_out), T(a_trace_may_be_cut_anywhere),
          T(a_refill_may_fall_anywhere_in_an_event), T(long_values_are_passed_over),
          T(limits_are_enforced), T(bad_traces_are_refused_with_the_cause),
          T(a_table_may_end_early_or_run_on))

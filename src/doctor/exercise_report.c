#include "doctor/exercise_report.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "report/page.h"

#define DISAGREEMENT 0.1 /* over little more than a second */
#define LATE 1.3         /* times the length of its call, beyond which a change acts late */

enum { ROWS_MAX = 16 };

const char *const verdict_names[] = {
    [VERDICT_UNTRIED] = "untried",   [VERDICT_FAILED] = "failed",   [VERDICT_IGNORED] = "ignored",
    [VERDICT_ACCEPTED] = "accepted", [VERDICT_INEXACT] = "inexact", [VERDICT_WORKS] = "works",
};

static const struct {
    const char *heading, *name, *unit;
} controls[CONTROLS] = {
    [CONTROL_CORE] = {"Core clock", "core clock", "MHz"},
    [CONTROL_MEMORY] = {"Memory clock", "memory clock", "MHz"},
    [CONTROL_LIMIT] = {"Power limit", "power limit", "W"},
};

/* Lines of words, which the terminal and the page both show. */
struct rows {
    int count;
    struct {
        const char *heading;
        struct sentence words;
    } items[ROWS_MAX];
};

#define ADD_ROW(rows, heading_, ...)                    \
    ((rows)->items[(rows)->count].heading = (heading_), \
     text_format((rows)->items[(rows)->count++].words.text, sizeof(struct sentence), __VA_ARGS__))

struct phrase phrase_of_gpu(const struct capabilities *capabilities)
{
    struct phrase phrase = {"A GPU"};

    if (capabilities->index >= 0)
        text_format(phrase.text, sizeof phrase.text, "GPU %d", capabilities->index);
    if (*capabilities->facts.name)
        TEXT_APPEND(phrase.text, " (%s)", capabilities->facts.name);
    return phrase;
}

static struct phrase phrase_of_whole(double value, const char *unit)
{
    struct phrase phrase = {"unknown"};

    if (!isnan(value))
        text_format(phrase.text, sizeof phrase.text, "%.0f %s", value, unit);
    return phrase;
}

static struct phrase phrase_of_median(const struct window *times_s)
{
    return phrase_of_time(window_median(times_s, WINDOW_SIZE));
}

static struct sentence describe_verdict(const struct control_test *test)
{
    const char *detail =
        test->verdict == VERDICT_IGNORED    ? "the driver accepted it, and nothing changed"
        : test->verdict == VERDICT_ACCEPTED ? "the load's pace could not show whether it acts"
                                            : test->reason.text;
    struct sentence words;

    text_format(words.text, sizeof words.text, "%s%s%s", verdict_names[test->verdict],
                *detail ? ": " : "", detail);
    return words;
}

static void add_control(struct rows *rows, const struct control_test *test, enum control control)
{
    const struct window *delay_s = test->delay_s;
    const char *unit = controls[control].unit;
    struct sentence seen = {""};

    ADD_ROW(rows, controls[control].heading, "%s", describe_verdict(test).text);
    for (int way = DOWN; way <= UP && test->seen[way]; way++)
        TEXT_APPEND(seen.text, "%s%d %s gave %s", way ? ", and " : "", test->asked[way], unit,
                    phrase_of_whole(gait_shows(&test->gaits[way], control), unit).text);
    if (test->call_s.added)
        ADD_ROW(rows, "", "%s; a call takes %s", seen.text, phrase_of_median(&test->call_s).text);
    if (delay_s[DOWN].added + delay_s[UP].added)
        ADD_ROW(rows, "", "acts in %s down and %s up, and in %s at worst",
                phrase_of_median(&delay_s[DOWN]).text, phrase_of_median(&delay_s[UP]).text,
                phrase_of_time(fmax(window_most(&delay_s[DOWN], WINDOW_SIZE),
                                    window_most(&delay_s[UP], WINDOW_SIZE)))
                    .text);
}

static void add_sensors(struct rows *rows, const struct gpu_test *gpu_test)
{
    const struct sensor_test *sensors = &gpu_test->sensors;

    ADD_ROW(rows, "Power", "%s reading; period %s, lag %s",
            gpu_test->capabilities.instant ? "an instant" : "the plain",
            phrase_of_time(sensors->power_period_s).text, phrase_of_time(sensors->lag_s).text);
    if (gpu_test->capabilities.counts)
        ADD_ROW(rows, "Energy", "a counter; period %s, ratio to integrated power %s",
                phrase_of_time(sensors->counter_period_s).text,
                phrase_of_number(sensors->counter_ratio).text);
    else
        ADD_ROW(rows, "Energy", "no counter");
}

static void describe_gpu_test(const struct gpu_test *gpu_test, struct rows *rows)
{
    const struct gait *found = &gpu_test->found;

    rows->count = 0;
    if (*gpu_test->excuse.text) {
        ADD_ROW(rows, "Left alone", "%s", gpu_test->excuse.text);
        return;
    }
    if (gpu_test->loaded) {
        ADD_ROW(rows, "As found", "ran the load at %s and %s, under a limit of %s",
                phrase_of_whole(found->core_mhz, "MHz").text,
                phrase_of_whole(found->power_w, "W").text,
                phrase_of_whole(found->limit_w, "W").text);
        add_sensors(rows, gpu_test);
        for (enum control control = 0; control < CONTROLS; control++)
            add_control(rows, &gpu_test->controls[control], control);
    }
    if (*gpu_test->trouble.text)
        ADD_ROW(rows, "Cut short", "%s", gpu_test->trouble.text);
    ADD_ROW(rows, "Afterwards", "%s",
            gpu_test->restoration == RESTORED ? "as it was found" : gpu_test->doubt.text);
}

static void advise(const struct exercise *exercise, struct rows *rows)
{
    struct upshot upshot = exercise_sum_up(exercise);
    double switch_ms = round(1e4 * upshot.switch_s) / 10;

    rows->count = 0;
    if (upshot.switch_s > LATE * upshot.call_s)
        ADD_ROW(rows, "run", "--switch-time %gms, since changes act after their calls return",
                switch_ms);
    else if (!isnan(upshot.switch_s))
        ADD_ROW(rows, "run", "nothing, since changes act as their calls return");
    if (!isnan(upshot.switch_s))
        ADD_ROW(rows, "plan, predict", "--switch-time %gms", switch_ms);
    if (upshot.working[CONTROL_MEMORY] && upshot.working[CONTROL_MEMORY] == upshot.chosen)
        ADD_ROW(rows, "run --kernels", "--memory-clock, if you wish");
    if (!isnan(upshot.period_s))
        ADD_ROW(rows, "measure", "--interval %.0fms or longer", 1e3 * upshot.period_s);
}

static struct sentence answer_of(const struct exercise *exercise)
{
    struct upshot upshot = exercise_sum_up(exercise);
    struct sentence answer = {"No GPU could be exercised, and none was changed."};

    if (upshot.chosen == 0)
        return answer;
    text_format(answer.text, sizeof answer.text,
                "Of %d %sGPU%s tried, the core clock works on %d, the memory clock on %d and the "
                "power limit on %d. ",
                upshot.chosen, exercise->simulated ? "simulated " : "",
                upshot.chosen == 1 ? "" : "s", upshot.working[CONTROL_CORE],
                upshot.working[CONTROL_MEMORY], upshot.working[CONTROL_LIMIT]);
    if (upshot.unrestored)
        TEXT_APPEND(answer.text, "%d may not be as found.", upshot.unrestored);
    else
        TEXT_APPEND(answer.text, "All is as it was found.");
    return answer;
}

static void warn_of_findings(const struct gpu_test *gpu_test, const char *gpu,
                             struct warnings *warnings)
{
    const struct sensor_test *sensors = &gpu_test->sensors;

    for (enum control control = 0; control < CONTROLS; control++) {
        const struct control_test *test = &gpu_test->controls[control];

        if (test->verdict == VERDICT_FAILED || test->verdict == VERDICT_IGNORED ||
            test->verdict == VERDICT_INEXACT)
            warn(warnings, "%s: %s %s", gpu, controls[control].name, describe_verdict(test).text);
    }
    if (gpu_test->capabilities.counts && isnan(sensors->counter_period_s))
        warn(warnings, "%s: its energy counter is stuck, or very slow", gpu);
    if (isnan(sensors->lag_s))
        warn(warnings, "%s: its power reading does not follow the load", gpu);
    if (fabs(sensors->counter_ratio - 1) > DISAGREEMENT)
        warn(warnings, "%s: its energy counter and its power readings disagree", gpu);
}

/* The list is short, so what may need the owner's hand comes first. */
void exercise_warn(const struct exercise *exercise, struct warnings *warnings)
{
    const struct gpu_test *end = exercise->gpu_tests + exercise->count;

    for (const struct gpu_test *gpu_test = exercise->gpu_tests; gpu_test < end; gpu_test++)
        if (gpu_test->restoration != RESTORED)
            warn(warnings, "%s may not be as it was found: %s",
                 phrase_of_gpu(&gpu_test->capabilities).text, gpu_test->doubt.text);
    for (const struct gpu_test *gpu_test = exercise->gpu_tests; gpu_test < end; gpu_test++) {
        struct phrase gpu = phrase_of_gpu(&gpu_test->capabilities);

        if (*gpu_test->excuse.text)
            warn(warnings, "%s was left alone: %s", gpu.text, gpu_test->excuse.text);
        if (*gpu_test->trouble.text)
            warn(warnings, "%s was cut short: %s", gpu.text, gpu_test->trouble.text);
        if (gpu_test->loaded)
            warn_of_findings(gpu_test, gpu.text, warnings);
    }
}

typedef void print_section(FILE *out, const char *title, const struct rows *rows);

static void print_sections(FILE *out, const struct exercise *exercise, print_section *print)
{
    struct rows rows;

    for (int i = 0; i < exercise->count; i++) {
        describe_gpu_test(&exercise->gpu_tests[i], &rows);
        print(out, phrase_of_gpu(&exercise->gpu_tests[i].capabilities).text, &rows);
    }
    advise(exercise, &rows);
    if (rows.count)
        print(out, "What to pass", &rows);
}

static void print_text_section(FILE *out, const char *title, const struct rows *rows)
{
    fprintf(out, "\n%s\n", title);
    for (int i = 0; i < rows->count; i++)
        fprintf(out, "  %-15s%s\n", rows->items[i].heading, rows->items[i].words.text);
}

void text_print_exercise(FILE *out, const struct exercise *exercise)
{
    fprintf(out, "%s\n", answer_of(exercise).text);
    print_sections(out, exercise, print_text_section);
}

static void print_html_section(FILE *out, const char *title, const struct rows *rows)
{
    fputs("<h2>", out);
    page_text(out, title);
    fputs("</h2>\n<table class='prose'>\n", out);
    for (int i = 0; i < rows->count; i++) {
        fprintf(out, "<tr><th>%s<td>", rows->items[i].heading);
        page_text(out, rows->items[i].words.text);
        fputc('\n', out);
    }
    fputs("</table>\n", out);
}

bool html_write_exercise(const char *path, const struct exercise *exercise,
                         const struct warnings *warnings, struct error *error)
{
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "What these GPUs did when tried");
    page_answer(page.file, answer_of(exercise).text);
    page_warnings(page.file, warnings);
    print_sections(page.file, exercise, print_html_section);
    return draft_commit(&page, error);
}

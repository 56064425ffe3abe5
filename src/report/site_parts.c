#include "report/site_parts.h"

#include "base/text.h"
#include "tables/zone.h"

enum { POINTS_MAX = 2000 };

struct phrase phrase_of_clock(double time_s)
{
    struct local_time local = local_time_of(time_s);

    return phrase_format("%s %s %s", local.date, local.time, local.zone);
}

struct phrase phrase_of_span(const json_t *span)
{
    double start_s = number_at(span, "start_s"), end_s = number_at(span, "end_s");
    struct local_time start = local_time_of(start_s), end = local_time_of(end_s);

    if (isnan(end_s))
        return phrase_format("%s until further notice", phrase_of_clock(start_s).text);
    if (strcmp(start.date, end.date) != 0 || start.ahead_s != end.ahead_s)
        return phrase_format("%s to %s", phrase_of_clock(start_s).text,
                             phrase_of_clock(end_s).text);
    return phrase_format("%s %s to %s %s", start.date, start.time, end.time, end.zone);
}

struct power_chart {
    struct chart *chart;
    const json_t *points;
    int count;
    double from_s, to_s;
};

static struct phrase title_of_time(double from_s, double to_s)
{
    struct local_time from = local_time_of(from_s), to = local_time_of(to_s);
    struct phrase title = phrase_format("Time (%s", from.zone);

    if (from.ahead_s != to.ahead_s)
        TEXT_APPEND(title.text, ", then %s", to.zone);
    TEXT_APPEND(title.text, "), %s", from.date);
    if (strcmp(from.date, to.date) != 0)
        TEXT_APPEND(title.text, " to %s", to.date);
    return title;
}

/* The part of a span that the chart shows. An event may have no end. */
static struct chart_point clip(const struct power_chart *power, const json_t *span)
{
    return (struct chart_point){.low = fmax(number_at(span, "start_s"), power->from_s),
                                .high = fmin(number_at(span, "end_s"), power->to_s)};
}

static void shade(const struct power_chart *power, const json_t *spans, enum colour colour,
                  const char *name)
{
    int shown = 0;

    for (size_t i = 0; i < json_array_size(spans) && shown < POINTS_MAX; i++) {
        struct chart_point span = clip(power, json_array_get(spans, i));

        if (span.high <= span.low)
            continue;
        if (shown++ == 0)
            chart_add_series(power->chart, SERIES_SPANS, colour, name);

        struct phrase tip = phrase_of_span(json_array_get(spans, i));
        span.tip = tip.text;
        chart_add_point(power->chart, span);
    }
}

/* A level line across each event that has the figure. */
static void draw_levels(const struct power_chart *power, const json_t *events, const char *key,
                        enum colour colour, const char *name)
{
    int shown = 0;

    for (size_t i = 0; i < json_array_size(events) && shown < POINTS_MAX; i++) {
        struct chart_point span = clip(power, json_array_get(events, i));
        double level_kw = number_at(json_array_get(events, i), key) / 1e3;

        if (span.high <= span.low || isnan(level_kw))
            continue;
        if (shown++ == 0)
            chart_add_series(power->chart, SERIES_LINE, colour, name);
        chart_add_xy(power->chart, span.low, level_kw);
        chart_add_xy(power->chart, span.high, level_kw);
        chart_add_xy(power->chart, span.high, NAN);
    }
}

static void draw_line(const struct power_chart *power, const char *key, enum colour colour,
                      const char *name)
{
    bool has_any = false;

    for (int i = 0; i < power->count; i++)
        has_any |= !isnan(number_at(json_array_get(power->points, i), key));
    if (!has_any)
        return;
    chart_add_series(power->chart, SERIES_LINE, colour, name);
    for (int i = 0; i < power->count; i++) {
        const json_t *point = json_array_get(power->points, i);

        chart_add_xy(power->chart, number_at(point, "timestamp"), number_at(point, key) / 1e3);
    }
}

void add_power_chart(struct document *document, const json_t *result, const json_t *points)
{
    const json_t *events = json_object_get(result, "events");
    int count = (int)lesser((double)json_array_size(points), POINTS_MAX);
    double from_s = number_at(json_array_get(points, 0), "timestamp");
    double to_s = number_at(json_array_get(points, count - 1), "timestamp");

    if (!(to_s > from_s))
        return;

    struct phrase title = title_of_time(from_s, to_s);
    struct power_chart power = {document_chart(document, .label = "The site's power against time",
                                               .x = {.title = title.text, .scale = AXIS_CLOCK},
                                               .y.title = "Power (kW)"),
                                points, count, from_s, to_s};

    shade(&power, events, COLOUR_YELLOW, "Grid event");
    shade(&power, json_object_get(result, "gaps"), COLOUR_GREY, "Unknown");
    draw_line(&power, "committed_w", COLOUR_GREEN, "GPU limits in force, at most");
    draw_line(&power, "target_w", COLOUR_ORANGE, "Target");
    draw_levels(&power, events, "limit_w", COLOUR_RED, "The event's limit");
    draw_levels(&power, events, "baseline_w", COLOUR_BROWN, "Baseline");
    draw_line(&power, "meter_w", COLOUR_PURPLE, "The site's meter");
    draw_line(&power, "measured_w", COLOUR_BLUE, "Drawn");
    /* The axis covers the whole time, even where no line does. */
    chart_add_series(power.chart, SERIES_LINE, COLOUR_NONE, NULL);
    chart_add_xy(power.chart, from_s, NAN);
    chart_add_xy(power.chart, to_s, NAN);
}

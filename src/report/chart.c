#include "report/chart.h"

#include <math.h>
#include <string.h>

#include "base/phrase.h"

enum { TIP_NAME_WIDTH = 120 };

static const char *copy_text(struct arena *arena, const char *text)
{
    return text ? CLONE(arena, text, strlen(text) + 1) : NULL;
}

struct chart *chart_create(struct arena *arena, struct chart chart)
{
    const char **texts[] = {&chart.label,   &chart.x.title,      &chart.x.limit_name,
                            &chart.y.title, &chart.y.limit_name, &chart.coldest,
                            &chart.hottest};

    for (int i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = copy_text(arena, *texts[i]);
    chart.arena = arena;
    return CLONE(arena, &chart, 1);
}

static void add_point(struct arena *arena, struct chart_series *series, struct chart_point point)
{
    struct chart_point *points =
        arena_grow(arena, series->points, series->count, &series->capacity, sizeof *points);

    if (!points)
        return;
    point.tip = copy_text(arena, point.tip);
    point.note = copy_text(arena, point.note);
    points[series->count++] = point;
    series->points = points;
}

void chart_add_row(struct chart *chart, const char *name)
{
    if (chart)
        add_point(chart->arena, &chart->rows, (struct chart_point){.note = name});
}

void chart_add_series(struct chart *chart, enum series_style style, enum colour colour,
                      const char *name)
{
    struct chart_series *series = chart ? NEW(chart->arena, struct chart_series, 1) : NULL;

    if (!series)
        return;
    *series = (struct chart_series){style, colour, .name = copy_text(chart->arena, name)};
    *(chart->last ? &chart->last->next : &chart->first) = series;
    chart->last = series;
}

void chart_add_point(struct chart *chart, struct chart_point point)
{
    if (chart && !chart->last)
        chart_add_series(chart, chart->rows.count ? SERIES_BARS : SERIES_LINE, COLOUR_BLUE, NULL);
    if (chart && chart->last)
        add_point(chart->arena, chart->last, point);
}

void chart_add_bar(struct chart *chart, const char *name, double value)
{
    struct phrase tip =
        phrase_format("%.*s: %.4g", fitting_length(name, TIP_NAME_WIDTH), name, value);

    chart_add_row(chart, name);
    if (chart)
        chart_add_point(chart, (struct chart_point){.y = chart->rows.count - 1,
                                                    .high = fmax(value, 0),
                                                    .tip = tip.text});
}

struct time_unit time_unit_for(double span_s)
{
    if (span_s < 2)
        return (struct time_unit){1e-3, "Time (ms)"};
    if (span_s < 600)
        return (struct time_unit){1, "Time (s)"};
    return span_s < 18000 ? (struct time_unit){60, "Time (min)"}
                          : (struct time_unit){3600, "Time (h)"};
}

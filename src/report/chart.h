/* A chart as data: series of points, in the units of its axes. The renderer chooses the ranges. */
#pragma once

#include "base/arena.h"

/* A chart with several series gives them COLOUR_BLUE and the colours that follow it. */
enum colour {
    COLOUR_NONE, /* that of the axes */
    COLOUR_BLUE,
    COLOUR_ORANGE,
    COLOUR_GREEN,
    COLOUR_GREY,
    COLOUR_PURPLE,
    COLOUR_RED,
    COLOUR_YELLOW,
    COLOUR_BROWN,
    COLOUR_PALE,
    COLOUR_BY_HEAT, /* each bar takes its own, from blue to orange */
};

enum { SERIES_COLOURS = COLOUR_BROWN };

enum axis_scale {
    AXIS_FROM_ZERO,
    AXIS_FITTED,
    AXIS_LOGARITHMIC, /* unless the range is too narrow for that, when it starts from zero */
};

struct axis {
    const char *title; /* with the unit */
    enum axis_scale scale;
    const char *limit_name; /* of a dashed line at `limit`; NULL for none */
    double limit;
    double reaches; /* at least this far, so that two charts can be compared */
};

struct chart_point {
    double x, y, low, high;
    const char *tip;  /* shown under the pointer */
    const char *note; /* written beside a dot, or on a bar that has room */
    double heat;      /* from 0 to 1 */
    bool faint;
};

enum series_style {
    SERIES_LINE,    /* a `y` of NAN breaks it */
    SERIES_BAND,    /* a line, within a band from `low` to `high` */
    SERIES_COLUMNS, /* evenly spaced, each from `low` to `high` */
    SERIES_BARS,    /* each in row `y`, from `low` to `high` along the x axis */
    SERIES_DOTS,
    SERIES_LARGE_DOTS,
    SERIES_RINGS,
};

struct chart_series {
    enum series_style style;
    enum colour colour;
    const char *name; /* for the legend; may be NULL */
    struct chart_point *points;
    int count, capacity;
    struct chart_series *next;
};

struct chart {
    const char *label; /* for those who cannot see it */
    struct axis x, y;
    const char *coldest, *hottest; /* name the ends of a scale of heat, for the legend */

    struct chart_series rows; /* in place of a y axis: a point for each, whose note is its name */
    struct chart_series *first, *last;
    struct arena *arena;
};

/* These copy all the text that they are given, and do nothing to a chart that is NULL. */
struct chart *chart_create(struct arena *arena, struct chart chart);
void chart_add_row(struct chart *chart, const char *name);
void chart_add_series(struct chart *chart, enum series_style style, enum colour colour,
                      const char *name);

/* Each adds to the latest series, or else starts a blue line or blue bars. */
void chart_add_point(struct chart *chart, struct chart_point point);
void chart_add_bar(struct chart *chart, const char *name, double value); /* in a new row */

static inline void chart_add_xy(struct chart *chart, double x, double y)
{
    chart_add_point(chart, (struct chart_point){.x = x, .y = y});
}

/* The unit that gives an axis of time round numbers, without exponents. */
struct time_unit {
    double seconds;
    const char *title;
};

struct time_unit time_unit_for(double span_s);

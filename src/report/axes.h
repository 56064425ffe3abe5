/* The frame of a chart, as inline SVG that takes its ink from the page's style sheet. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

enum { CHART_WIDTH = 960, CHART_LEFT = 72, CHART_RIGHT = CHART_WIDTH - 16, CHART_TOP = 12 };

/* Classes s0, s1 and so on set `color` to one of so many inks. */
enum { INKS = 8 };

/* Maps values to pixels. */
struct axis {
    double low, high;
    double from, to;
    const char *title; /* our own text, with the unit */
    bool logarithmic;
};

double axis_place(const struct axis *axis, double value);

/* Widens the range to hold `value`, unless that is NAN. Start with `low` and `high` at NAN. */
void axis_include(struct axis *axis, double value);

/* Adds a share of the range at each end, so that it is never empty. A zero stays the low end. */
void axis_pad(struct axis *axis, double share);

/* Opens an <svg> whose plot ends at `bottom`, and draws the x axis. `label` is our own text. */
void chart_open(FILE *out, const char *label, const struct axis *x, double bottom);
void chart_y_axis(FILE *out, const struct axis *y);

/* Says which ink stands for which of these names, which may come from a user. */
void chart_legend(FILE *out, const char *const *names, int count);

/* Writes our own text beside a point, on the side where there is room. */
void chart_note(FILE *out, double x, double y, const char *text);

/* The unit that gives an axis of time round numbers, without exponents. */
struct time_unit {
    double seconds;
    const char *title;
};

struct time_unit time_unit_for(double span_s);

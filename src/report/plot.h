/* Charts of plain numbers. Names may come from a user; labels and titles are our own text. */
#pragma once

#include "report/axes.h"

struct plot_line {
    int count;
    const double *x, *y;      /* a NAN in `y` breaks the line */
    const double *low, *high; /* a band around it, or NULL */
};

struct plot {
    const char *label, *x_title, *y_title;
    bool logarithmic_x;
    const char *limit_name; /* of a level to rule across; NULL for none */
    double limit;
};

/* Up to INKS lines, on a y axis that starts at zero. */
void plot_lines(FILE *out, struct plot plot, const struct plot_line *lines, int count);

static inline void plot_line(FILE *out, struct plot plot, const struct plot_line *line)
{
    plot_lines(out, plot, line, 1);
}

/* A bar for each row, made of up to INKS parts. */
struct bars {
    const char *label, *x_title;
    int rows, parts;
    const char *const *row_names;
    const char *const *part_names; /* NULL for bars of one part */
    const double *values;          /* row by row */
};

void plot_bars(FILE *out, struct bars bars);

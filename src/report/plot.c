#include "report/plot.h"

#include <math.h>

#include "base/util.h"
#include "report/page.h"

/* Each point's range is a stroke of its own, so that a peak of one point is as plain as any. */
static void draw_band(FILE *out, const struct axis *x, const struct axis *y,
                      const struct plot_line *line)
{
    fprintf(out, "<path class='band' stroke-width='%.2f' d='",
            clamp((x->to - x->from) / line->count, 1, 8));
    for (int i = 0; i < line->count; i++)
        if (!isnan(line->y[i]))
            fprintf(out, "M%.1f %.1fV%.1f", axis_place(x, line->x[i]), axis_place(y, line->low[i]),
                    axis_place(y, line->high[i]));
    fputs("'/>\n", out);
}

static void draw_line(FILE *out, const struct axis *x, const struct axis *y,
                      const struct plot_line *line)
{
    bool joined = false;

    fputs("<path class='line' d='", out);
    for (int i = 0; i < line->count; joined = !isnan(line->y[i++]))
        if (!isnan(line->y[i]))
            fprintf(out, "%c%.1f %.1f%s", joined ? 'L' : 'M', axis_place(x, line->x[i]),
                    axis_place(y, line->y[i]), joined ? "" : "h0");
    fputs("'/>\n", out);
}

static void draw_limit(FILE *out, const struct axis *y, struct plot plot)
{
    double at = axis_place(y, plot.limit);

    fprintf(out, "<path class='limit' d='M%d %.1fH%d'/>", CHART_LEFT, at, CHART_RIGHT);
    fprintf(out, "<text class='note' x='%d' y='%.1f' text-anchor='end'>%s</text>\n", CHART_RIGHT,
            at - 5, plot.limit_name);
}

void plot_lines(FILE *out, struct plot plot, const struct plot_line *lines, int count)
{
    enum { BOTTOM = 290 };
    struct axis x = {NAN, NAN, CHART_LEFT, CHART_RIGHT, plot.x_title, plot.logarithmic_x};
    struct axis y = {0, plot.limit_name ? plot.limit : 0, BOTTOM, CHART_TOP, plot.y_title, false};

    for (const struct plot_line *line = lines; line < lines + count; line++)
        for (int i = 0; i < line->count; i++) {
            axis_include(&x, line->x[i]);
            axis_include(&y, (line->high ? line->high : line->y)[i]);
        }
    axis_pad(&x, 0.005);
    axis_pad(&y, 0.08);

    chart_open(out, plot.label, &x, BOTTOM);
    chart_y_axis(out, &y);
    for (int i = 0; i < count; i++) {
        fprintf(out, "<g class='s%d'>", i);
        if (lines[i].high)
            draw_band(out, &x, &y, &lines[i]);
        draw_line(out, &x, &y, &lines[i]);
        fputs("</g>\n", out);
    }
    if (plot.limit_name)
        draw_limit(out, &y, plot);
    fputs("</svg>\n", out);
}

enum { ROW = 24, BAR = 18, NAMES_WIDTH = 230, ROW_NAME_MAX = 29, TITLE_MAX = 200 };

static void draw_bar(FILE *out, const struct axis *x, struct bars bars, int row)
{
    int top = CHART_TOP + ROW * row;
    double sum = 0;

    fprintf(out, "<text class='row' x='%d' y='%d' text-anchor='end'>", NAMES_WIDTH - 8, top + 14);
    page_name(out, bars.row_names[row], ROW_NAME_MAX);
    fputs("</text>", out);
    for (int part = 0; part < bars.parts; part++) {
        double value = bars.values[row * bars.parts + part], left = axis_place(x, sum);
        if (!(value > 0))
            continue;
        sum += value;
        fprintf(out, "<rect class='bar s%d' x='%.1f' y='%d' width='%.1f' height='%d'><title>", part,
                left, top, axis_place(x, sum) - left, BAR);
        page_name(out, bars.part_names ? bars.part_names[part] : bars.row_names[row], TITLE_MAX);
        fprintf(out, ": %.4g</title></rect>", value);
    }
    fputc('\n', out);
}

void plot_bars(FILE *out, struct bars bars)
{
    struct axis x = {0, 0, NAMES_WIDTH, CHART_RIGHT, bars.x_title, false};

    for (int row = 0; row < bars.rows; row++) {
        double sum = 0;
        for (int part = 0; part < bars.parts; part++)
            sum += fmax(bars.values[row * bars.parts + part], 0);
        axis_include(&x, sum);
    }
    axis_pad(&x, 0.02);

    if (bars.part_names)
        chart_legend(out, bars.part_names, bars.parts);
    chart_open(out, bars.label, &x, CHART_TOP + ROW * bars.rows);
    for (int row = 0; row < bars.rows; row++)
        draw_bar(out, &x, bars, row);
    fputs("</svg>\n", out);
}

#include "report/axes.h"

#include <math.h>

#include "base/util.h"
#include "report/page.h"

enum { AXIS_HEIGHT = 44, TICKS_MAX = 32, LEGEND_NAME_MAX = 60 };

static double scaled(const struct axis *axis, double value)
{
    return axis->logarithmic ? log10(value) : value;
}

double axis_place(const struct axis *axis, double value)
{
    double low = scaled(axis, axis->low), high = scaled(axis, axis->high);

    return axis->from + (scaled(axis, value) - low) / (high - low) * (axis->to - axis->from);
}

void axis_include(struct axis *axis, double value)
{
    axis->low = fmin(axis->low, value);
    axis->high = fmax(axis->high, value);
}

void axis_pad(struct axis *axis, double share)
{
    if (isnan(axis->low))
        axis->low = axis->high = 1;
    if (axis->logarithmic) {
        double factor = pow(greater(axis->high / axis->low, 2), share);
        axis->low /= factor;
        axis->high *= factor;
        return;
    }
    double room = share * greater(axis->high - axis->low, 0.02 * fabs(axis->high));
    axis->low -= axis->low == 0 ? 0 : room;
    axis->high += room > 0 ? room : 1;
}

static double round_up(double rough)
{
    double power = pow(10, floor(log10(rough))), digit = rough / power;

    return power * (digit < 1.5 ? 1 : digit < 3.5 ? 2 : digit < 7.5 ? 5 : 10);
}

/* Finds round values in the range, about six of them, and returns how many. */
static int find_ticks(const struct axis *axis, double ticks[static TICKS_MAX])
{
    double step = round_up((axis->high - axis->low) / 6);
    double growth = axis->high > 1000 * axis->low ? 10 : 2.2;
    double value = axis->logarithmic ? pow(10, floor(log10(axis->low))) : 0;
    int count = 0;

    for (int i = 0; i < TICKS_MAX; i++) {
        if (!axis->logarithmic)
            value = (ceil(axis->low / step) + i) * step;
        else if (i > 0)
            value = round_up(value * growth);
        if (value >= axis->low && value <= axis->high)
            ticks[count++] = value;
    }
    return count;
}

void chart_open(FILE *out, const char *label, const struct axis *x, double bottom)
{
    double ticks[TICKS_MAX];

    fprintf(out, "<svg viewBox='0 0 %d %.0f' role='img' aria-label='%s'>\n", CHART_WIDTH,
            bottom + AXIS_HEIGHT, label);
    for (int i = 0, count = find_ticks(x, ticks); i < count; i++) {
        double at = axis_place(x, ticks[i]);
        fprintf(out, "<path class='grid' d='M%.1f %dV%.1f'/>", at, CHART_TOP, bottom + 4);
        fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='middle'>%.7g</text>\n", at, bottom + 18,
                ticks[i]);
    }
    fprintf(out, "<text class='axis' x='%.0f' y='%.1f' text-anchor='middle'>%s</text>\n",
            (x->from + x->to) / 2, bottom + 38, x->title);
}

void chart_y_axis(FILE *out, const struct axis *y)
{
    double ticks[TICKS_MAX];

    for (int i = 0, count = find_ticks(y, ticks); i < count; i++) {
        double at = axis_place(y, ticks[i]);
        fprintf(out, "<path class='grid' d='M%d %.1fH%d'/>", CHART_LEFT - 4, at, CHART_RIGHT);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%.7g</text>\n", CHART_LEFT - 8,
                at + 4, ticks[i]);
    }
    fprintf(out,
            "<text class='axis' transform='translate(12 %.1f) rotate(-90)' "
            "text-anchor='middle'>%s</text>\n",
            (y->from + y->to) / 2, y->title);
}

void chart_legend(FILE *out, const char *const *names, int count)
{
    fputs("<p class='key'>", out);
    for (int i = 0; i < count; i++) {
        fprintf(out, "<span><i class='s%d'></i>", i % INKS);
        page_name(out, names[i], LEGEND_NAME_MAX);
        fputs("</span> ", out);
    }
    fputs("</p>\n", out);
}

void chart_note(FILE *out, double x, double y, const char *text)
{
    bool leftward = x > CHART_WIDTH / 2.0;

    fprintf(out, "<text class='note' x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n",
            x + (leftward ? -14 : 14), y, leftward ? "end" : "start", text);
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

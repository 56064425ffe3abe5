/* The part of the HTML renderer that draws charts. They take their colours from its style sheet. */
#include "report/render.h"

#include "base/text.h"
#include "tables/timestamp.h"
#include "tables/zone.h"

/* In pixels. */
enum { WIDTH = 960, LEFT = 72, RIGHT = WIDTH - 16, TOP = 12, BOTTOM = 290, AXIS_HEIGHT = 44 };
enum { ROW_HEIGHT = 24, BAR_HEIGHT = 19, NARROWEST_NOTED_BAR = 11 };
enum { SCALE_HEIGHT = 20, SPAN_TAB_HEIGHT = 6, NARROWEST_SPAN = 2, DIGIT_WIDTH = 9 };
#define ROW_LETTER_WIDTH 7.4

/* In characters. */
enum { ROW_NAME_MAX = 29, LEGEND_NAME_MAX = 60, TEXT_MAX = 200 };

enum { TICKS_MAX = 32 };

void print_escaped(FILE *out, const char *text, int width)
{
    const char *end = text + fitting_length(text, width);

    for (; text < end; text++)
        if ((unsigned char)*text < ' ')
            fputc(' ', out);
        else if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    if (*end)
        fputs("\u2026", out);
}

/* Ends an element whose opening tag has been printed. */
static void finish_element(FILE *out, const char *text, int width, const char *tag)
{
    print_escaped(out, text, width);
    fprintf(out, "</%s>", tag);
}

/* Maps an axis's values to pixels. */
struct scale {
    double low, high;
    double from, to;
    bool logarithmic;
};

struct frame {
    struct scale x, y;
};

static double place(const struct scale *scale, double value)
{
    double share = scale->logarithmic ? log(value / scale->low) / log(scale->high / scale->low)
                                      : (value - scale->low) / (scale->high - scale->low);

    return scale->from + share * (scale->to - scale->from);
}

static void include(struct scale *scale, double value)
{
    scale->low = fmin(scale->low, value);
    scale->high = fmax(scale->high, value);
}

/* Adds what the axis asks for to the range, and a share of room at each end, so it is not empty. */
static void finish_scale(struct scale *scale, const struct axis *axis, double share)
{
    include(scale, axis->limit_name ? axis->limit : NAN);
    include(scale, axis->reaches > 0 ? axis->reaches : NAN);
    scale->logarithmic =
        axis->scale == AXIS_LOGARITHMIC && scale->low > 0 && scale->high >= 5 * scale->low;
    if (scale->logarithmic) {
        double factor = pow(scale->high / scale->low, share);

        scale->low /= factor;
        scale->high *= factor;
        return;
    }
    if (axis->scale == AXIS_CLOCK && scale->high > scale->low)
        return;
    if (axis->scale != AXIS_FITTED || isnan(scale->low))
        include(scale, 0);

    double room = share * greater(scale->high - scale->low, 0.02 * fabs(scale->high));
    if (scale->low != 0 || (axis->limit_name && axis->limit == 0))
        scale->low -= room;
    scale->high += room > 0 ? room : 1;
}

/* These have no say in the ranges of the axes. */
static bool is_annotation(const struct chart_series *series)
{
    return series->style == SERIES_SPANS || series->style == SERIES_TICKS;
}

static struct frame fit_frame(const struct chart *chart)
{
    struct frame frame = {{NAN, NAN, LEFT, RIGHT, false}, {NAN, NAN, BOTTOM, TOP, false}};

    for (const struct chart_series *series = chart->first; series; series = series->next)
        for (int i = 0; i < series->count && !is_annotation(series); i++) {
            struct chart_point point = series->points[i];
            bool has_height = series->style == SERIES_BAND || series->style == SERIES_COLUMNS;

            include(&frame.x, series->style == SERIES_BARS ? point.high : point.x);
            include(&frame.y, has_height ? point.high : point.y);
        }
    for (int row = 0; row < chart->rows.count; row++) {
        int letters = min_int(text_width(chart->rows.points[row].note), ROW_NAME_MAX + 1);

        frame.x.from = greater(frame.x.from, 8 + ROW_LETTER_WIDTH * letters);
        frame.y.from = TOP + ROW_HEIGHT * (row + 1);
    }
    finish_scale(&frame.x, &chart->x, 0.02);
    finish_scale(&frame.y, &chart->y, 0.08);
    return frame;
}

/* The nearest of 1, 2 and 5 times a power of ten. */
static double round_step(double rough)
{
    double power = pow(10, floor(log10(rough))), digit = rough / power;

    return power * (digit < 1.5 ? 1 : digit < 3.5 ? 2 : digit < 7.5 ? 5 : 10);
}

/* Finds round values in the range, about six of them, and returns how many. */
static int find_ticks(const struct scale *scale, double ticks[static TICKS_MAX])
{
    double step = round_step((scale->high - scale->low) / 6);
    double growth = scale->high > 1000 * scale->low ? 10 : 2.2;
    double value = scale->logarithmic ? pow(10, floor(log10(scale->low))) : 0;
    int count = 0;

    for (int i = 0; i < TICKS_MAX; i++) {
        if (!scale->logarithmic)
            value = (ceil(scale->low / step) + i) * step;
        else if (i > 0)
            value = round_step(value * growth);
        if (value >= scale->low && value <= scale->high)
            ticks[count++] = value;
    }
    return count;
}

static double find_clock_step_s(const struct scale *scale)
{
    static const double steps_s[] = {1,   2,   5,    10,   15,   30,    60,    120,  300,
                                     600, 900, 1800, 3600, 7200, 10800, 21600, 43200};
    double rough_s = (scale->high - scale->low) / 8;

    for (int i = 0; i < COUNT_OF(steps_s); i++)
        if (steps_s[i] >= rough_s)
            return steps_s[i];
    return DAY_S * ceil(rough_s / DAY_S);
}

/* Finds round times by the local clock, which may change within the range. */
static int find_clock_ticks(const struct scale *scale, double ticks[static TICKS_MAX])
{
    double step_s = find_clock_step_s(scale), ahead_s = local_time_of(scale->low).ahead_s;
    int count = 0;

    for (int i = 0; i < TICKS_MAX; i++) {
        double at_s = (ceil((scale->low + ahead_s) / step_s) + i) * step_s - ahead_s;

        at_s -= step_s > 3600 ? local_time_of(at_s).ahead_s - ahead_s : 0;
        if (at_s >= scale->low && at_s <= scale->high)
            ticks[count++] = at_s;
    }
    return count;
}

static struct phrase label_clock_tick(const struct scale *scale, double at_s)
{
    struct local_time local = local_time_of(at_s);

    if (find_clock_step_s(scale) < 60)
        return phrase_format("%s", local.time);
    return strcmp(local.time, "00:00:00") == 0 ? phrase_format("%s", local.date)
                                               : phrase_format("%.5s", local.time);
}

static void draw_x_axis(FILE *out, const struct frame *frame, const struct axis *axis)
{
    double ticks[TICKS_MAX], bottom = frame->y.from;
    bool is_clock = axis->scale == AXIS_CLOCK;
    int count = (is_clock ? find_clock_ticks : find_ticks)(&frame->x, ticks);

    for (int i = 0; i < count; i++) {
        struct phrase label =
            is_clock ? label_clock_tick(&frame->x, ticks[i]) : phrase_format("%.7g", ticks[i]);
        double at = place(&frame->x, ticks[i]);
        double last = is_clock ? WIDTH - DIGIT_WIDTH * text_width(label.text) / 2.0 : WIDTH;

        fprintf(out, "<path class='grid' d='M%.1f %dV%.1f'/>", at, TOP, bottom + 4);
        fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='middle'>%s</text>\n", lesser(at, last),
                bottom + 18, label.text);
    }
    fprintf(out, "<text class='axis' x='%.0f' y='%.1f' text-anchor='middle'>",
            (frame->x.from + frame->x.to) / 2, bottom + 38);
    finish_element(out, axis->title, TEXT_MAX, "text");
}

static void draw_y_axis(FILE *out, const struct scale *y, const char *title)
{
    double ticks[TICKS_MAX];

    for (int i = 0, count = find_ticks(y, ticks); i < count; i++) {
        double at = place(y, ticks[i]);

        fprintf(out, "<path class='grid' d='M%d %.1fH%d'/>", LEFT - 4, at, RIGHT);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%.7g</text>\n", LEFT - 8, at + 4,
                ticks[i]);
    }
    fprintf(out,
            "<text class='axis' transform='translate(12 %.1f) rotate(-90)' text-anchor='middle'>",
            (y->from + y->to) / 2);
    finish_element(out, title, TEXT_MAX, "text");
}

static void draw_row_names(FILE *out, const struct frame *frame, const struct chart_series *rows)
{
    for (int row = 0; row < rows->count; row++) {
        fprintf(out, "<text class='row' x='%.1f' y='%d' text-anchor='end'>", frame->x.from - 8,
                TOP + ROW_HEIGHT * row + 14);
        finish_element(out, rows->points[row].note, ROW_NAME_MAX, "text");
    }
}

/* Beside a point, on the side where there is room. */
static void draw_note(FILE *out, double x, double y, const char *text)
{
    bool leftward = x > WIDTH / 2.0;

    fprintf(out, "<text class='note' x='%.1f' y='%.1f' text-anchor='%s'>",
            x + (leftward ? -14 : 14), y - 6, leftward ? "end" : "start");
    finish_element(out, text, TEXT_MAX, "text");
}

static void draw_limits(FILE *out, const struct frame *frame, const struct chart *chart)
{
    if (chart->x.limit_name) {
        double at = place(&frame->x, chart->x.limit);

        fprintf(out, "<path class='limit' d='M%.1f %dV%.1f'/>", at, TOP, frame->y.from);
        draw_note(out, at, frame->y.from, chart->x.limit_name);
    }
    if (chart->y.limit_name) {
        double at = place(&frame->y, chart->y.limit);

        fprintf(out, "<path class='limit' d='M%d %.1fH%d'/>", LEFT, at, RIGHT);
        draw_note(out, RIGHT, at, chart->y.limit_name);
    }
}

static void draw_line(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    bool joined = false;

    fputs("<path class='line' d='", out);
    for (int i = 0; i < series->count; i++) {
        struct chart_point point = series->points[i];

        if (!isnan(point.y))
            fprintf(out, "%c%.1f %.1f%s", joined ? 'L' : 'M', place(&frame->x, point.x),
                    place(&frame->y, point.y), joined ? "" : "h0");
        joined = !isnan(point.y);
    }
    fputs("'/>", out);
}

/* Each point's range is a stroke of its own, so that a peak of one point is as plain as any. */
static void draw_ranges(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    const struct chart_point *points = series->points;
    double spacing =
        series->count > 1 ? place(&frame->x, points[1].x) - place(&frame->x, points[0].x) : 1;

    if (series->style == SERIES_BAND)
        fprintf(out, "<path class='band' stroke-width='%.2f' d='", clamp(spacing, 1, 8));
    else
        fprintf(out, "<path class='columns' stroke-width='%.2f' d='", spacing + 0.02);
    for (int i = 0; i < series->count; i++)
        if (points[i].high > points[i].low)
            fprintf(out, "M%.2f %.1fV%.1f", place(&frame->x, points[i].x),
                    place(&frame->y, points[i].low), place(&frame->y, points[i].high));
    fputs("'/>", out);
}

/* From blue at 0, through a pale colour, to orange at 1. */
static unsigned heat_colour(double heat)
{
    static const double stops[][3] = {{74, 144, 217}, {232, 228, 205}, {240, 138, 60}};
    int from = heat > 0.5;
    unsigned colour = 0;

    for (int i = 0; i < 3; i++) {
        double level = stops[from][i] + (2 * heat - from) * (stops[from + 1][i] - stops[from][i]);

        colour = colour << 8 | (unsigned)lround(level);
    }
    return colour;
}

/* Ends a shape whose attributes have been printed. */
static void finish_shape(FILE *out, struct chart_point point, const char *tag)
{
    fputs(point.faint ? " fill-opacity='.35'>" : ">", out);
    if (point.tip) {
        fputs("<title>", out);
        finish_element(out, point.tip, TEXT_MAX, "title");
    }
    fprintf(out, "</%s>\n", tag);
}

static void draw_bar(FILE *out, const struct frame *frame, struct chart_point bar, bool by_heat)
{
    double left = place(&frame->x, bar.low), width = place(&frame->x, bar.high) - left;
    double top = TOP + ROW_HEIGHT * bar.y;

    if (!(width > 0))
        return;
    if (by_heat) /* neighbours may have one colour, so a gap tells them apart */
        width -= lesser(1, width / 8);
    fprintf(out, "<rect x='%.2f' y='%.0f' width='%.2f' height='%d'", left, top, width, BAR_HEIGHT);
    if (by_heat)
        fprintf(out, " fill='#%06x'", heat_colour(bar.heat));
    finish_shape(out, bar, "rect");
    if (bar.note && width >= NARROWEST_NOTED_BAR) {
        fprintf(out, "<text class='on-bar' x='%.1f' y='%.0f'>", left + width / 2, top + 14);
        finish_element(out, bar.note, TEXT_MAX, "text");
    }
}

/* However short a span is, it has a solid tab, whose height tells one series from another. */
static void draw_span(FILE *out, const struct frame *frame, struct chart_point span, int level)
{
    double from = place(&frame->x, span.low), to = place(&frame->x, span.high);
    double width = greater(to - from, NARROWEST_SPAN), left = (from + to - width) / 2;

    fprintf(out, "<path d='M%.1f %dh%.1fv%dH%.1fz'/>", left, TOP + level * SPAN_TAB_HEIGHT, width,
            SPAN_TAB_HEIGHT, left);
    fprintf(out, "<rect class='span' x='%.1f' y='%d' width='%.1f' height='%.0f'", left, TOP, width,
            frame->y.from - TOP);
    finish_shape(out, span, "rect");
}

/* The series' name stands at the left of its notes. */
static void draw_ticks(FILE *out, const struct frame *frame, const struct chart_series *series)
{
    const struct chart_point *end = series->points + series->count;
    const int baseline = TOP - 13;

    fputs("<path class='ticks' d='", out);
    for (const struct chart_point *tick = series->points; tick < end; tick++)
        fprintf(out, "M%.1f %dv%d", place(&frame->x, tick->x), TOP, tick->note ? -10 : -4);
    fprintf(out, "'/><text x='0' y='%d'>", baseline);
    finish_element(out, series->name, LEGEND_NAME_MAX, "text");
    for (const struct chart_point *tick = series->points; tick < end; tick++)
        if (tick->note) {
            double last = WIDTH - DIGIT_WIDTH * text_width(tick->note) / 2.0;

            fprintf(out, "<text class='tick' x='%.1f' y='%d' text-anchor='middle'>",
                    lesser(place(&frame->x, tick->x), last), baseline);
            finish_element(out, tick->note, TEXT_MAX, "text");
        }
}

static void draw_dot(FILE *out, const struct frame *frame, struct chart_point dot,
                     enum series_style style)
{
    static const char *const attributes[] = {[SERIES_DOTS] = "class='dot' r='3.5'",
                                             [SERIES_LARGE_DOTS] = "class='large' r='6'",
                                             [SERIES_RINGS] = "class='line' r='11'"};
    double x = place(&frame->x, dot.x), y = place(&frame->y, dot.y);

    fprintf(out, "<circle %s cx='%.1f' cy='%.1f'", attributes[style], x, y);
    finish_shape(out, dot, "circle");
    if (dot.note)
        draw_note(out, x, y, dot.note);
}

static void draw_series(FILE *out, const struct frame *frame, const struct chart_series *series,
                        int index)
{
    enum series_style style = series->style;

    fprintf(out, "<g class='c%d'>", (int)series->colour);
    if (style == SERIES_BAND || style == SERIES_COLUMNS)
        draw_ranges(out, frame, series);
    if (style == SERIES_LINE || style == SERIES_BAND)
        draw_line(out, frame, series);
    if (style == SERIES_TICKS)
        draw_ticks(out, frame, series);
    for (int i = 0; i < series->count; i++)
        if (style == SERIES_BARS)
            draw_bar(out, frame, series->points[i], series->colour == COLOUR_BY_HEAT);
        else if (style == SERIES_SPANS)
            draw_span(out, frame, series->points[i], index);
        else if (style >= SERIES_DOTS)
            draw_dot(out, frame, series->points[i], style);
    fputs("</g>\n", out);
}

static void print_legend(FILE *out, const struct chart *chart)
{
    fputs("<p class='legend'>", out);
    for (const struct chart_series *series = chart->first; series; series = series->next)
        if (series->name && series->style != SERIES_TICKS) {
            fprintf(out, "<span><i class='c%d'></i>", (int)series->colour);
            finish_element(out, series->name, LEGEND_NAME_MAX, "span");
        }
    if (chart->coldest) {
        print_escaped(out, chart->coldest, LEGEND_NAME_MAX);
        fprintf(out,
                " <i class='heat' style='background:linear-gradient(90deg,#%06x,#%06x,#%06x)'></i>",
                heat_colour(0), heat_colour(0.5), heat_colour(1));
        print_escaped(out, chart->hottest, LEGEND_NAME_MAX);
    }
    fputs("</p>\n", out);
}

void svg_print_chart(FILE *out, const struct chart *chart)
{
    struct frame frame = fit_frame(chart);
    int above = 0, index = 0;

    for (const struct chart_series *series = chart->first; series; series = series->next)
        above = series->style == SERIES_TICKS ? SCALE_HEIGHT : above;
    print_legend(out, chart);
    fprintf(out, "<div class='chart'><svg viewBox='0 %d %d %.0f' role='img' aria-label='", -above,
            WIDTH, above + frame.y.from + AXIS_HEIGHT);
    print_escaped(out, chart->label, TEXT_MAX);
    fputs("'>\n", out);
    draw_x_axis(out, &frame, &chart->x);
    if (chart->y.title)
        draw_y_axis(out, &frame.y, chart->y.title);
    draw_row_names(out, &frame, &chart->rows);
    for (const struct chart_series *series = chart->first; series; series = series->next)
        draw_series(out, &frame, series, index++);
    draw_limits(out, &frame, chart);
    fputs("</svg></div>\n", out);
}

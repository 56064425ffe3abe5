#include "report/plan_charts.h"

#include <limits.h>
#include <math.h>

#include "base/text.h"
#include "report/axes.h"

enum { CURVE_POINTS = 14 };

static void mark_cost(FILE *out, const struct axis *x, const struct axis *y, struct cost cost,
                      const char *style, const char *name)
{
    double at_x = axis_place(x, cost.time_s), at_y = axis_place(y, cost.energy_j);
    char note[128];

    fprintf(out, "<circle class='%s' cx='%.1f' cy='%.1f' r='6'/>", style, at_x, at_y);
    text_format(note, sizeof note, "%s: %.4g s, %.1f J", name, cost.time_s, cost.energy_j);
    chart_note(out, at_x, at_y - 6, note);
}

static void chart_curve(FILE *out, const struct curve *frontier, const struct plan *plan)
{
    enum { BOTTOM = 290 };
    struct axis x = {plan->cost.time_s, plan->cost.time_s,    CHART_LEFT,
                     CHART_RIGHT,       "Time of a step (s)", false};
    struct axis y = {plan->cost.energy_j, plan->cost.energy_j,    BOTTOM,
                     CHART_TOP,           "Energy of a step (J)", false};
    const struct point *points = frontier->points;

    axis_include(&x, plan->baseline.time_s);
    axis_include(&y, plan->baseline.energy_j);
    for (int i = 0; i < frontier->count; i++) {
        axis_include(&x, points[i].time_s);
        axis_include(&y, points[i].energy_j);
    }
    axis_pad(&x, 0.04);
    axis_pad(&y, 0.1);

    chart_open(out, "Energy against time of a step", &x, BOTTOM);
    chart_y_axis(out, &y);
    fputs("<polyline class='curve' points='", out);
    for (int i = 0; i < frontier->count; i++)
        fprintf(out, "%.1f,%.1f ", axis_place(&x, points[i].time_s),
                axis_place(&y, points[i].energy_j));
    fputs("'/>\n", out);
    for (int i = 0; i < frontier->count; i++)
        fprintf(out,
                "<circle class='dot' cx='%.1f' cy='%.1f' r='3'><title>%+.1f%% time, %+.1f%% "
                "energy</title></circle>\n",
                axis_place(&x, points[i].time_s), axis_place(&y, points[i].energy_j),
                100 * (points[i].time_s / plan->baseline.time_s - 1),
                100 * (points[i].energy_j / plan->baseline.energy_j - 1));
    mark_cost(out, &x, &y, plan->baseline, "before", "Baseline");
    mark_cost(out, &x, &y, plan->cost, "after", "Chosen");
    fputs("</svg>\n", out);
}

/* From cool blue at the lowest clock, through pale, to warm orange at the top. */
static unsigned clock_colour(double share)
{
    static const double stops[][3] = {{74, 144, 217}, {232, 228, 205}, {240, 138, 60}};
    int from = share > 0.5;
    unsigned colour = 0;

    for (int i = 0; i < 3; i++) {
        double level = stops[from][i] + (2 * share - from) * (stops[from + 1][i] - stops[from][i]);
        colour = colour << 8 | (unsigned)lround(level);
    }
    return colour;
}

static void chart_clock_legend(FILE *out, struct timeline_scale scale)
{
    fprintf(out,
            "<p class='legend'>%d MHz <span style='background:linear-gradient(to right,#%06x,#%06x,"
            "#%06x)'></span> %d MHz</p>\n",
            scale.low_mhz, clock_colour(0), clock_colour(0.5), clock_colour(1), scale.top_mhz);
}

/* A row for each rank, and a bar for each operation, coloured by its clock. */
static void chart_timeline(FILE *out, const struct graph *graph, const struct timeline *timeline,
                           const int *core_mhz, struct timeline_scale scale)
{
    enum { ROW = 24, BAR = 20, NARROWEST_LABELLED = 11 };
    const struct axis x = {0, scale.end_s, CHART_LEFT, CHART_RIGHT, "Time (s)", false};
    int bottom = CHART_TOP + ROW * graph->ranks,
        range_mhz = max_int(scale.top_mhz - scale.low_mhz, 1);

    chart_open(out, "Passes on each rank, coloured by clock", &x, bottom);
    for (int rank = 0; rank < graph->ranks; rank++)
        fprintf(out, "<text x='%d' y='%d' text-anchor='end'>Rank %d</text>\n", CHART_LEFT - 8,
                CHART_TOP + ROW * rank + 15, rank);
    for (int i = 0; i < graph->count; i++) {
        struct op op = graph->ops[i];
        double left = axis_place(&x, timeline->start_s[i]),
               width = axis_place(&x, timeline->finish_s[i]) - left;
        int y = CHART_TOP + ROW * graph->rank[i];

        fprintf(
            out,
            "<rect x='%.2f' y='%d' width='%.2f' height='%d' fill='#%06x'><title>Stage %d %s %d: "
            "%d MHz, %.1f ms</title></rect>",
            left, y, width - lesser(1, width / 8), BAR,
            clock_colour(1 - (double)(scale.top_mhz - core_mhz[i]) / range_mhz), op.stage,
            pass_names[op.pass], op.microbatch, core_mhz[i],
            1e3 * (timeline->finish_s[i] - timeline->start_s[i]));
        if (width >= NARROWEST_LABELLED)
            fprintf(out, "<text class='pass' x='%.1f' y='%d'>%c</text>", left + width / 2 - 0.5,
                    y + 14, PASS_LETTERS[op.pass]);
        fputc('\n', out);
    }
    fputs("</svg>\n", out);
}

bool drawing_prepare(const struct pipeline *pipeline, const struct plan *plan,
                     struct curve frontier, struct arena *arena, struct drawing *drawing,
                     struct error *error)
{
    const struct graph *graph = pipeline->graph;
    struct timeline_scale scale = {greater(plan->baseline.time_s, plan->cost.time_s), INT_MAX, 0};

    *drawing =
        (struct drawing){graph, plan, .top_mhz = top_clocks(pipeline, arena), .frontier = frontier};
    if (!timeline_create(graph, arena, &drawing->before, error) ||
        !timeline_create(graph, arena, &drawing->after, error) ||
        (!frontier.count &&
         !plan_frontier(pipeline, CURVE_POINTS, arena, &drawing->frontier, error)))
        return false;
    timeline_run(&drawing->before, pipeline, drawing->top_mhz, NULL);
    timeline_run(&drawing->after, pipeline, plan->core_mhz, NULL);
    for (int op = 0; op < graph->count; op++) {
        scale.low_mhz = min_int(scale.low_mhz, plan->core_mhz[op]);
        scale.top_mhz = max_int(scale.top_mhz, drawing->top_mhz[op]);
    }
    drawing->scale = scale;
    return true;
}

void page_drawing(FILE *out, const struct drawing *drawing)
{
    fputs("<h2>Time against energy</h2>\n<p>Predicted: the least energy for each step time.</p>\n",
          out);
    chart_curve(out, &drawing->frontier, drawing->plan);

    fputs("<h2>One step, by clock</h2>\n<p>Predicted. F is a forward pass and B a backward pass. "
          "Passes with time to spare run slower, and wait less.</p>\n",
          out);
    chart_clock_legend(out, drawing->scale);
    fputs("<h3>Before</h3>\n", out);
    chart_timeline(out, drawing->graph, &drawing->before, drawing->top_mhz, drawing->scale);
    fputs("<h3>After</h3>\n", out);
    chart_timeline(out, drawing->graph, &drawing->after, drawing->plan->core_mhz, drawing->scale);
}

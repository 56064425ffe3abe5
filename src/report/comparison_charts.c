#include "report/comparison_charts.h"

#include <math.h>

#include "report/axes.h"
#include "report/comparison_words.h"
#include "report/page.h"

enum { DOTS_MAX = 400, LINE_POINTS_MAX = 100 };

struct frame {
    struct axis x, y;
};

/* Every so many of `count` things makes no more than `most`. */
static int stride_for(int count, int most)
{
    return count / most + 1;
}

/* The models that have an ink of their own: the cheapest. All others share the last. */
struct palette {
    int count;
    const struct candidate *models[INKS - 1];
    bool others;
};

static int ink_of(const struct palette *palette, const struct candidate *run)
{
    int ink = 0;

    while (ink < palette->count && candidate_order(palette->models[ink], run, TRAIT(MODEL)))
        ink++;
    return ink;
}

static void palette_add(struct palette *palette, const struct candidate *run)
{
    if (ink_of(palette, run) < palette->count)
        return;
    if (palette->count < COUNT_OF(palette->models))
        palette->models[palette->count++] = run;
    else
        palette->others = true;
}

static void draw_palette(FILE *out, const struct palette *palette)
{
    const char *names[INKS] = {[INKS - 1] = "other models"};

    for (int i = 0; i < palette->count; i++) {
        const char *label = candidate_label(palette->models[i], MODEL);
        names[i] = *label ? label : "unnamed";
    }
    chart_legend(out, names, palette->count + palette->others);
}

static double run_x(const struct frame *frame, const struct candidate *run)
{
    return axis_place(&frame->x, run->tokens_per_s);
}

static double run_y(const struct frame *frame, const struct candidate *run)
{
    return axis_place(&frame->y, 1 / candidate_token_j(run));
}

static void draw_run(FILE *out, const struct frame *frame, const struct standing *standing, int ink)
{
    fprintf(out, "<circle class='bar s%d' cx='%.1f' cy='%.1f' %s%s><title>", ink,
            run_x(frame, standing->run), run_y(frame, standing->run),
            standing->pareto ? "r='6' stroke='var(--ink)' stroke-width='1.5'" : "r='4'",
            standing->meets ? "" : " fill-opacity='.35'");
    page_text(out, say_run(standing->run, ALL_TRAITS).text);
    fputs("</title></circle>\n", out);
}

static void draw_frontier(FILE *out, const struct frame *frame, const struct comparison *comparison,
                          int stride)
{
    fputs("<polyline class='curve' points='", out);
    for (int i = 0, seen = 0; i < comparison->runs->count; i++) {
        const struct standing *at = comparison->ranked[i];
        if (at->pareto && seen++ % stride == 0)
            fprintf(out, "%.1f,%.1f ", run_x(frame, at->run), run_y(frame, at->run));
    }
    fputs("'/>\n", out);
}

static void draw_verdict(FILE *out, const struct frame *frame, const struct comparison *comparison)
{
    if (comparison->demands.tokens_per_s > 0) {
        double x = axis_place(&frame->x, comparison->demands.tokens_per_s);
        fprintf(out, "<path class='limit' d='M%.1f %dV%.1f'/>", x, CHART_TOP, frame->y.from);
        chart_note(out, x, frame->y.from - 8, "least throughput");
    }
    if (comparison->recommended) {
        const struct candidate *run = comparison->recommended->run;
        fprintf(out, "<circle class='curve' cx='%.1f' cy='%.1f' r='11'/>", run_x(frame, run),
                run_y(frame, run));
        chart_note(out, run_x(frame, run), run_y(frame, run) - 6, "recommended");
    }
}

void chart_runs(FILE *out, const struct comparison *comparison)
{
    enum { BOTTOM = 360 };
    struct frame frame = {
        {0, 0, CHART_LEFT, CHART_RIGHT, "Throughput (tokens/s)", false},
        {0, 0, BOTTOM, CHART_TOP, "Efficiency (tokens/J)", false},
    };
    struct palette palette = {0};
    int counts[2] = {0}, seen[2] = {0}; /* of the other runs, and of the Pareto set */

    for (int i = 0; i < comparison->runs->count; i++) {
        const struct standing *at = comparison->ranked[i];
        axis_include(&frame.x, at->run->tokens_per_s);
        axis_include(&frame.y, 1 / candidate_token_j(at->run));
        palette_add(&palette, at->run);
        counts[at->pareto]++;
    }
    axis_include(&frame.x, comparison->demands.tokens_per_s);
    axis_pad(&frame.x, 0.04);
    axis_pad(&frame.y, 0.08);

    draw_palette(out, &palette);
    chart_open(out, "Efficiency against throughput, for each run", &frame.x, BOTTOM);
    chart_y_axis(out, &frame.y);
    draw_frontier(out, &frame, comparison, stride_for(counts[true], DOTS_MAX));
    for (int i = 0; i < comparison->runs->count; i++) {
        const struct standing *at = comparison->ranked[i];
        if (seen[at->pareto]++ % stride_for(counts[at->pareto], DOTS_MAX) == 0 ||
            at == comparison->recommended || at == comparison->fastest)
            draw_run(out, &frame, at, ink_of(&palette, at->run));
    }
    draw_verdict(out, &frame, comparison);
    fputs("</svg>\n", out);
    if (max_int(counts[false], counts[true]) >= DOTS_MAX)
        fputs("<p>There are too many runs to draw, so this is an even sample.</p>\n", out);
}

/* A batch contrast is drawn as energies, so it has a point more than it has pairs. */
static int point_count(const struct contrast *contrast)
{
    return contrast->count + (contrast->factor == BATCH);
}

struct spot {
    double batch, value;
};

static struct spot spot_at(const struct contrast *contrast, int index)
{
    const struct pair *pair = &contrast->pairs[min_int(index, contrast->count - 1)];
    const struct candidate *run = index < contrast->count ? pair->from : pair->to;

    return (struct spot){run->traits[BATCH].number, contrast->factor == BATCH
                                                        ? candidate_token_j(run)
                                                        : 100 * pair->energy_change};
}

static void draw_contrast(FILE *out, const struct frame *frame, const struct contrast *contrast,
                          int ink)
{
    int count = point_count(contrast), drawn = min_int(count, LINE_POINTS_MAX);
    double x[LINE_POINTS_MAX], y[LINE_POINTS_MAX];

    fprintf(out, "<g class='s%d'><polyline class='line' points='", ink);
    for (int i = 0; i < drawn; i++) {
        struct spot spot = spot_at(contrast, (int)((long)i * (count - 1) / max_int(drawn - 1, 1)));
        x[i] = axis_place(&frame->x, spot.batch);
        y[i] = axis_place(&frame->y, spot.value);
        fprintf(out, "%.1f,%.1f ", x[i], y[i]);
    }
    fputs("'/>", out);
    for (int i = 0; i < drawn; i++)
        fprintf(out, "<circle class='bar' cx='%.1f' cy='%.1f' r='3.5'/>", x[i], y[i]);
    fputs("</g>\n", out);
}

/* A logarithmic axis over a narrow range would have too few ticks to read. */
static void settle_scale(struct axis *axis, double padding)
{
    axis->logarithmic = axis->high >= 5 * axis->low;
    if (!axis->logarithmic)
        axis->low = 0;
    axis_pad(axis, padding);
}

void chart_contrasts(FILE *out, const struct contrast *const *contrasts, int count)
{
    enum { BOTTOM = 260 };
    bool absolute = contrasts[0]->factor == BATCH;
    struct frame frame = {
        {NAN, NAN, CHART_LEFT, CHART_RIGHT, "Batch size", false},
        {absolute ? NAN : 0, absolute ? NAN : 0, BOTTOM, CHART_TOP,
         absolute ? "Energy (J/token)" : "Change in energy per token (%)", false},
    };

    for (int i = 0; i < count; i++)
        for (int point = 0; point < point_count(contrasts[i]); point++) {
            axis_include(&frame.x, spot_at(contrasts[i], point).batch);
            axis_include(&frame.y, spot_at(contrasts[i], point).value);
        }
    settle_scale(&frame.x, 0.03);
    if (absolute) {
        settle_scale(&frame.y, 0.1);
    } else {
        axis_include(&frame.y, -0.01 * frame.y.high); /* room under a line at zero */
        axis_pad(&frame.y, 0.1);
    }

    chart_open(out, "Energy for each token against batch size", &frame.x, BOTTOM);
    chart_y_axis(out, &frame.y);
    if (!absolute) {
        double level = axis_place(&frame.y, 0);
        fprintf(out, "<path class='limit' d='M%d %.1fH%d'/>", CHART_LEFT, level, CHART_RIGHT);
        chart_note(out, CHART_LEFT, level - 6, "the same energy");
    }
    for (int i = 0; i < count; i++)
        draw_contrast(out, &frame, contrasts[i], i);
    fputs("</svg>\n", out);
}

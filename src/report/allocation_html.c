#include "report/allocation_report.h"

#include <math.h>

#include "base/file.h"
#include "report/axes.h"
#include "report/page.h"

enum { ROWS_MAX = 200, CURVE_POINTS_MAX = 200, CELL_NAME_MAX = 80, BOTTOM = 290 };

static void print_tiles(FILE *out, const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;
    const char *basis = allocation_basis(result);
    double uncapped_w = 0;

    for (int job = 0; job < fleet->job_count; job++)
        uncapped_w += power_curve_best(&fleet->jobs[job].curve).power_w;
    fputs("<div class='tiles'>\n", out);
    page_tile(out, "Throughput kept", phrase_of_percent(result->chosen.throughput).text, basis);
    page_tile(out, "With equal limits", phrase_of_percent(result->equal.throughput).text, basis);
    page_tile(out, "Power given", phrase_of(result->chosen.loads_w[SITE], "W").text, basis);
    page_tile(out, "Power at best", phrase_of(uncapped_w, "W").text, basis);
    fputs("</div>\n", out);
}

static void draw_curve(FILE *out, const struct axis *x, const struct axis *y,
                       const struct fleet_job *job, double power_w)
{
    const struct power_curve *curve = &job->curve;
    double best = power_curve_best(curve).throughput;
    long shown = min_int(curve->count, CURVE_POINTS_MAX);

    fputs("<polyline class='line' points='", out);
    for (long i = 0; shown > 1 && i < shown; i++) {
        struct power_point point = curve->points[i * (curve->count - 1) / (shown - 1)];
        fprintf(out, "%.1f,%.1f ", axis_place(x, point.power_w / job->gpus),
                axis_place(y, 100 * point.throughput / best));
    }
    fprintf(out, "'/><circle class='bar' cx='%.1f' cy='%.1f' r='5'><title>",
            axis_place(x, power_w / job->gpus), axis_place(y, 100 * fleet_job_keeps(job, power_w)));
    page_name(out, job->name, CELL_NAME_MAX);
    fputs("</title></circle>", out);
}

/* Finds the jobs with most GPUs, as many as there are inks, and returns how many. */
static int find_largest(const struct fleet *fleet, int largest[static INKS + 1])
{
    int count = 0;

    for (int job = 0; job < fleet->job_count; job++) {
        int at = count;

        for (; at > 0 && fleet->jobs[largest[at - 1]].gpus < fleet->jobs[job].gpus; at--)
            largest[at] = largest[at - 1];
        largest[at] = job;
        count += count < INKS;
    }
    return count;
}

static void print_curves(FILE *out, const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;
    struct axis x = {NAN, NAN, CHART_LEFT, CHART_RIGHT, "Power of each GPU (W)", false};
    struct axis y = {0, 104, BOTTOM, CHART_TOP, "Throughput (% of the job's best)", false};
    int largest[INKS + 1], count = find_largest(fleet, largest);
    const char *names[INKS];

    for (int i = 0; i < count; i++) {
        const struct fleet_job *job = &fleet->jobs[largest[i]];

        names[i] = job->name;
        axis_include(&x, job->curve.points[0].power_w / job->gpus);
        axis_include(&x, job->curve.points[job->curve.count - 1].power_w / job->gpus);
    }
    axis_pad(&x, 0.03);
    fprintf(out, "<h2>Curves</h2>\n<p>A dot marks each job's share.%s</p>\n",
            count < fleet->job_count ? " Only the largest jobs are drawn." : "");
    chart_legend(out, names, count);
    chart_open(out, "Throughput against power", &x, BOTTOM);
    chart_y_axis(out, &y);
    for (int i = 0; i < count; i++) {
        fprintf(out, "<g class='s%d'>", i);
        draw_curve(out, &x, &y, &fleet->jobs[largest[i]], result->chosen.power_w[largest[i]]);
        fputs("</g>\n", out);
    }
    fputs("</svg>\n", out);
}

static void print_name_cell(FILE *out, const char *name)
{
    fputs("<td class='name'>", out);
    page_name(out, name, CELL_NAME_MAX);
}

static void print_jobs(FILE *out, const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;

    fputs("<h2>Jobs</h2>\n<div class='grid-table'><table>\n<tr><th>Job<th>GPUs<th>Weight<th>Floor"
          "<th>Power<th>Each GPU<th>Keeps<th>With equal limits<th>Within\n",
          out);
    for (int i = 0; i < min_int(fleet->job_count, ROWS_MAX); i++) {
        const struct fleet_job *job = &fleet->jobs[i];
        double power_w = result->chosen.power_w[i];

        fputs("<tr>", out);
        print_name_cell(out, job->name);
        fprintf(out, "<td>%d<td>%g<td>%g%%<td>%s<td>%s<td>%.1f%%<td>%.1f%%<td>", job->gpus,
                job->weight, 100 * job->floor, phrase_of(power_w, "W").text,
                phrase_of(power_w / job->gpus, "W").text, 100 * fleet_job_keeps(job, power_w),
                100 * fleet_job_keeps(job, result->equal.power_w[i]));
        page_name(out, fleet->limits[job->limit].name, CELL_NAME_MAX);
        fputc('\n', out);
    }
    fputs("</table></div>\n", out);
    page_rest(out, fleet->job_count - ROWS_MAX);
}

static void print_limits(FILE *out, const struct allocation_result *result)
{
    const struct fleet *fleet = &result->fleet;

    fputs("<h2>Racks and rows</h2>\n<div class='grid-table'><table>\n"
          "<tr><th>Limit<th>Given<th>Allowed<th>Full<th>Within\n",
          out);
    for (int i = SITE + 1; i < min_int(fleet->limit_count, ROWS_MAX + 1); i++) {
        const struct fleet_limit *limit = &fleet->limits[i];
        double load_w = result->chosen.loads_w[i];

        fputs("<tr>", out);
        print_name_cell(out, limit->name);
        fprintf(out, "<td>%s<td>%s<td>%.1f%%<td>", phrase_of(load_w, "W").text,
                phrase_of(limit->power_w, "W").text, 100 * load_w / limit->power_w);
        page_name(out, fleet->limits[limit->parent].name, CELL_NAME_MAX);
        fputc('\n', out);
    }
    fputs("</table></div>\n", out);
    page_rest(out, fleet->limit_count - 1 - ROWS_MAX);
}

bool html_write_allocation(const char *path, const struct allocation_result *result,
                           char *const *operands, const struct warnings *warnings,
                           struct error *error)
{
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "A site's budget, job by job");
    page_answer(page.file, say_allocation(result).text);
    fprintf(page.file, "<p>%s Nothing has been applied to any GPU.</p>\n",
            say_optimality(result).text);
    print_tiles(page.file, result);
    page_warnings(page.file, warnings);
    print_curves(page.file, result);
    print_jobs(page.file, result);
    if (result->fleet.limit_count > 1)
        print_limits(page.file, result);
    fputs("<h2>Sources</h2>\n", page.file);
    page_words(page.file, operands);
    return draft_commit(&page, error);
}

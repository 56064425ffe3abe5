
#include "base/file.h"
#include "report/page.h"
#include "report/plot.h"
#include "report/site_report.h"
#include "report/site_words.h"

enum { CURVES = 3 };

static void print_chart(FILE *out, const json_t *site)
{
    static const char *const keys[CURVES] = {"measured_w", "target_w", "committed_w"};
    static const char *const names[CURVES] = {"Drawn", "Target", "Limits in force, at most"};
    const json_t *history = json_object_get(site, "history");
    int count = (int)lesser((double)json_array_size(history), LOGGED_SAMPLES);
    double at[LOGGED_SAMPLES], power_kw[CURVES][LOGGED_SAMPLES];
    struct plot_line lines[CURVES];

    if (count < 2)
        return;
    double first_s = number_at(json_array_get(history, 0), "timestamp");
    double span_s = number_at(json_array_get(history, count - 1), "timestamp") - first_s;
    struct time_unit unit = time_unit_for(span_s);

    for (int curve = 0; curve < CURVES; curve++) {
        for (int i = 0; i < count; i++) {
            at[i] = (number_at(json_array_get(history, i), "timestamp") - first_s) / unit.seconds;
            power_kw[curve][i] = number_at(json_array_get(history, i), keys[curve]) / 1e3;
        }
        lines[curve] = (struct plot_line){count, at, power_kw[curve], NULL, NULL};
    }
    plot_lines(
        out,
        (struct plot){"The site's power against time", unit.title, "Power (kW)", false, NULL, 0},
        lines, CURVES);
    chart_legend(out, names, CURVES);
    fputs("<p>Each point is the highest of its time.</p>\n", out);
}

static void print_row(FILE *out, const char *cell, struct job_row row)
{
    fputs("<tr>", out);
    for (int i = 0; i < JOB_CELLS; i++) {
        fprintf(out, "<%s%s>", cell, i ? "" : " class='name'");
        page_text(out, row.cells[i].text);
    }
    fputc('\n', out);
}

static void print_jobs(FILE *out, const json_t *site)
{
    const json_t *jobs = json_object_get(site, "jobs");

    fprintf(out, "<h2>Jobs</h2>\n<p>%.0f are running. " LOSS_NOTE "</p>\n",
            number_at(site, "job_count"));
    fputs("<div class='grid-table'><table>\n", out);
    print_row(out, "th", site_job_row(site, NULL));
    for (size_t i = 0; i < json_array_size(jobs); i++)
        print_row(out, "td", site_job_row(site, json_array_get(jobs, i)));
    fputs("</table></div>\n", out);
}

static void print_list(FILE *out, const char *heading, const json_t *list,
                       struct sentence (*say)(const json_t *))
{
    if (json_array_size(list) == 0)
        return;
    fprintf(out, "<h2>%s</h2>\n<ul>\n", heading);
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs("<li>", out);
        page_text(out, say(json_array_get(list, i)).text);
        fputs("</li>\n", out);
    }
    fputs("</ul>\n", out);
}

bool html_write_site(const char *path, const json_t *site, const struct warnings *warnings,
                     struct error *error)
{
    const json_t *events = json_object_get(site, "events");
    struct draft page;

    if (!draft_open(&page, path, error))
        return false;
    page_open(page.file, "A site's power");
    page_answer(page.file, say_site_state(site).text);
    page_warnings(page.file, warnings);
    print_chart(page.file, site);
    page_paragraph(page.file, say_site_record(site).text);
    for (size_t i = 0; i < json_array_size(events); i++)
        page_paragraph(page.file, say_site_event(site, json_array_get(events, i)).text);
    print_jobs(page.file, site);
    print_list(page.file, "Racks and rows", json_object_get(site, "limits"), say_site_limit);
    print_list(page.file, "Nodes that need attention", json_object_get(site, "troubles"),
               say_site_trouble);
    return draft_commit(&page, error);
}

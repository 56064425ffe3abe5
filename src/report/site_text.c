#include "report/site_report.h"
#include "report/site_words.h"

enum { ROWS_SHOWN = 30 };

static void print_row(FILE *out, const struct job_row *row)
{
    fprintf(out, "  %-24s", row->cells[0].text);
    for (int i = 1; i < JOB_CELLS; i++)
        fprintf(out, " %*s", i == 1 ? 5 : 10, row->cells[i].text);
    fputc('\n', out);
}

static size_t count_shown(const json_t *list)
{
    return json_array_size(list) < ROWS_SHOWN ? json_array_size(list) : ROWS_SHOWN;
}

static void print_rest(FILE *out, const json_t *list, double count)
{
    if (count > (double)count_shown(list))
        fprintf(out, "  and %.0f more\n", count - (double)count_shown(list));
}

static void print_jobs(FILE *out, const json_t *site)
{
    const json_t *jobs = json_object_get(site, "jobs");

    if (json_array_size(jobs) == 0)
        return;
    struct job_row row = site_job_row(site, NULL);
    print_row(out, &row);
    for (size_t i = 0; i < count_shown(jobs); i++) {
        row = site_job_row(site, json_array_get(jobs, i));
        print_row(out, &row);
    }
    print_rest(out, jobs, number_at(site, "job_count"));
    fputs(LOSS_NOTE "\n", out);
}

void text_print_site(FILE *out, const json_t *site)
{
    const json_t *events = json_object_get(site, "events"),
                 *limits = json_object_get(site, "limits");
    const json_t *troubles = json_object_get(site, "troubles");

    fprintf(out, "%s\n%s\n", say_site_state(site).text, say_site_record(site).text);
    for (size_t i = 0; i < json_array_size(events); i++)
        fprintf(out, "%s\n", say_site_event(site, json_array_get(events, i)).text);
    print_jobs(out, site);
    for (size_t i = 0; i < count_shown(limits); i++)
        fprintf(out, "%s\n", say_site_limit(json_array_get(limits, i)).text);
    print_rest(out, limits, (double)json_array_size(limits));
    fprintf(out, "%.0f of %.0f nodes need attention%s\n", number_at(site, "trouble_count"),
            number_at(site, "nodes"), json_array_size(troubles) ? ":" : ".");
    for (size_t i = 0; i < count_shown(troubles); i++)
        fprintf(out, "  %s\n", say_site_trouble(json_array_get(troubles, i)).text);
    print_rest(out, troubles, number_at(site, "trouble_count"));
}

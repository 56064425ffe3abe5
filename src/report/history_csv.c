#include "base/file.h"
#include "report/history_report.h"
#include "report/result_fields.h"
#include "tables/zone.h"

static void print_time(FILE *out, double time_s)
{
    struct local_time local = local_time_of(time_s);

    fprintf(out, "%sT%s%s,", local.date, local.time, local.offset);
}

/* Whatever is unknown is an empty cell. */
static void print_watts(FILE *out, double power_w)
{
    if (isfinite(power_w))
        fprintf(out, "%lld", llround(power_w));
    fputc(',', out);
}

static void print_window(FILE *out, const struct history_report *report,
                         const struct compliance *window, double start_s, double baseline_w)
{
    const struct load_totals *sum = &window->totals;
    double known_s = sum->measured_s + sum->bounded_s;
    const char *other_load = other_load_name(sum);

    print_time(out, start_s);
    print_time(out, window->until_s);
    fprintf(out, "%s,", verdict_name(compliance_verdict(window)));
    print_watts(out, window->event.end_s > 0 ? window->event.limit_w : NAN);
    print_watts(out, baseline_w);
    print_watts(out, sum->measured_j / known_s);
    print_watts(out, sum->unmeasured_j / known_s);
    print_watts(out, sum->other_j / known_s);
    fprintf(out, "%s,", other_load ? other_load : "");
    print_watts(out, sum->meter_j / sum->meter_s);
    print_watts(out, sum->target_j / sum->target_s);
    print_watts(out, sum->committed_j / sum->committed_s);
    fprintf(out, "%ld,%ld,%ld,%s,%d\n", lround(sum->measured_s), lround(sum->bounded_s),
            lround(sum->unknown_s), basis_name(report->history->simulated), RESULT_VERSION);
}

/* `event` is NULL for the time between events. */
static void print_windows(FILE *out, const struct history_report *report,
                          const struct curtailment *event, struct time_span span)
{
    double baseline_w = event ? report_baseline(report, event).power_w : NAN;
    double from_s = span.start_s;

    while (from_s < span.end_s) {
        double end_s =
            lesser((floor(from_s / report->window_s) + 1) * report->window_s, span.end_s);
        struct compliance window =
            history_judge(report->history, event, report->window_s, from_s, end_s);

        print_window(out, report, &window, from_s, baseline_w);
        from_s = end_s;
    }
}

bool write_windows_csv(const char *path, const struct history_report *report, struct error *error)
{
    const struct history *history = report->history;
    double done_s = history->from_s;
    struct outfile table;

    if (!outfile_open(&table, path, error))
        return false;
    fputs("start,end,verdict,limit_w,baseline_w,measured_w,unmeasured_w,other_w,other_load,meter_w,"
          "target_w,committed_w,measured_s,bounded_s,unknown_s,basis,version\n",
          table.file);
    for (int i = 0; i < history->events.count; i++) {
        const struct curtailment *event = &history->events.items[i];
        double from_s = greater(event->start_s, done_s);

        print_windows(table.file, report, NULL, (struct time_span){done_s, from_s});
        done_s = lesser(event->end_s, history->to_s);
        print_windows(table.file, report, event, (struct time_span){from_s, done_s});
    }
    print_windows(table.file, report, NULL, (struct time_span){done_s, history->to_s});
    return outfile_commit(&table, error);
}

/*
 * A spreadsheet runs a cell that starts like a formula, even in quotes, and may split a row at
 * semicolons. An apostrophe keeps such a cell as text.
 */
static void print_name(FILE *out, const char *name)
{
    fputc('"', out);
    for (const char *at = name; *at; at++) {
        if ((at == name || at[-1] == ';') && strchr("=+-@ \"", *at))
            fputc('\'', out);
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    fputs("\",", out);
}

bool write_job_losses_csv(const char *path, const json_t *result, struct error *error)
{
    const json_t *jobs = json_object_get(result, "jobs");
    struct outfile table;

    if (!outfile_open(&table, path, error))
        return false;
    fputs("job,pod,gpus,curve,lost_s,lost_in_events_s,excess_j,basis,version\n", table.file);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);

        print_name(table.file, text_at(job, "job"));
        print_name(table.file, text_at(job, "pod"));
        fprintf(table.file, "%.0f,%s,%.3f,%.3f,%.0f,%s,%d\n", number_at(job, "gpus"),
                text_at(job, "curve"), number_at(job, "lost_s"), number_at(job, "lost_in_events_s"),
                number_at(job, "excess_j"),
                text_at_is(result, "basis", "simulated") ? "simulated" : "predicted",
                RESULT_VERSION);
    }
    return outfile_commit(&table, error);
}

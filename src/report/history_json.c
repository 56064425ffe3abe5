#include <stdlib.h>

#include "report/history_report.h"
#include "site/live/status.h"

enum { POINTS_MAX = 900, GAPS_LISTED = 1000 };

struct baseline report_baseline(const struct history_report *report,
                                const struct curtailment *event)
{
    return isnan(report->baseline_w) ? history_baseline(report->history, event)
                                     : (struct baseline){report->baseline_w, NAN, {NAN, NAN}};
}

/* Unread GPUs count at their bounds, and unknown time not at all, so neither adds to the figure. */
static double shed_j(const struct load_totals *totals, double baseline_w)
{
    double known_s = totals->measured_s + totals->bounded_s;

    return known_s > 0 ? baseline_w * known_s - totals->measured_j - totals->unmeasured_j : NAN;
}

static json_t *json_of_event(const struct history_report *report, const struct curtailment *event,
                             enum verdict *worst)
{
    const struct history *history = report->history;
    double from_s = greater(event->start_s, history->from_s);
    double to_s = lesser(event->end_s, history->to_s);
    struct compliance compliance = history_judge(history, event, report->window_s, from_s, to_s);
    struct baseline baseline = report_baseline(report, event);
    enum verdict verdict = compliance_verdict(&compliance);

    *worst = verdict > *worst ? verdict : *worst;
    return json_pack("{sf so sf ss sb so so so so so so}",                      //
                     "start_s", event->start_s,                                 //
                     "end_s", number_or_null(event->end_s),                     //
                     "limit_w", event->limit_w,                                 //
                     "verdict", verdict_name(verdict),                          //
                     "partial", from_s > event->start_s || to_s < event->end_s, //
                     "baseline_w", number_or_null(baseline.power_w),            //
                     "baseline_s", number_or_null(baseline.seconds),            //
                     "baseline_start_s", number_or_null(baseline.span.start_s), //
                     "baseline_end_s", number_or_null(baseline.span.end_s),     //
                     "shed_j", number_or_null(shed_j(&compliance.totals, baseline.power_w)),
                     "compliance", json_of_compliance(&compliance));
}

static json_t *json_of_gaps(const struct history *history, int *count)
{
    json_t *gaps = json_array();

    for (struct time_span gap = history_find_gap(history, history->from_s); gap.end_s > gap.start_s;
         gap = history_find_gap(history, gap.end_s))
        if (++*count <= GAPS_LISTED)
            gaps =
                json_append(gaps, json_pack("{sf sf}", "start_s", gap.start_s, "end_s", gap.end_s));
    return gaps;
}

static int by_lost_gpu_time(const void *a, const void *b, void *items)
{
    const struct job_loss *x = (struct job_loss *)items + *(const int *)a;
    const struct job_loss *y = (struct job_loss *)items + *(const int *)b;
    double x_s = x->gpus * x->loss.lost_s, y_s = y->gpus * y->loss.lost_s;

    return x_s != y_s ? COMPARE(y_s, x_s) : COMPARE(x, y);
}

static json_t *json_of_jobs(const struct job_losses *jobs)
{
    SCRATCH(scratch);
    int *order = NEW(&scratch, int, jobs->names.count);
    json_t *rows = json_array();

    if (!order) {
        json_decref(rows);
        return NULL;
    }
    for (int i = 0; i < jobs->names.count; i++)
        order[i] = i;
    qsort_r(order, (size_t)jobs->names.count, sizeof *order, by_lost_gpu_time, jobs->items);
    for (int i = 0; i < jobs->names.count; i++) {
        const struct job_loss *job = &jobs->items[order[i]];
        json_t *row = json_of_throughput_loss(jobs->names.items[order[i]], job->gpus, job->assumed,
                                              job->loss);

        json_object_del(row, "seen_s"); /* only the time in which it lost anything is recorded */
        json_object_set_new(row, "pod", *job->pod ? json_string(job->pod) : json_null());
        rows = json_append(rows, row);
    }
    return rows;
}

json_t *json_of_history_points(const struct history *history, double from_s, double to_s)
{
    long stride_s = lround(ceil((to_s - from_s) / POINTS_MAX));
    json_t *points = json_array();

    for (long at_s = (long)from_s; at_s < (long)to_s; at_s += stride_s) {
        double start_s = (double)at_s, end_s = lesser((double)(at_s + stride_s), to_s);
        struct load_totals sum =
            history_judge(history, NULL, (double)stride_s, start_s, end_s).totals;

        points = json_append(
            points,
            json_pack("{sf so so so so}", "timestamp", (start_s + end_s) / 2,           //
                      "target_w", number_or_null(sum.target_j / sum.target_s),          //
                      "committed_w", number_or_null(sum.committed_j / sum.committed_s), //
                      "measured_w", number_or_null(sum.mostly_measured_j / sum.mostly_measured_s),
                      "meter_w", number_or_null(sum.meter_j / sum.meter_s)));
    }
    return points;
}

json_t *json_of_history_report(const struct history_report *report)
{
    const struct history *history = report->history;
    struct compliance whole =
        history_judge(history, NULL, report->window_s, history->from_s, history->to_s);
    enum verdict worst = VERDICT_MET;
    int gap_count = 0;
    json_t *events = json_array(), *gaps = json_of_gaps(history, &gap_count);

    for (int i = 0; i < history->events.count; i++)
        events = json_append(events, json_of_event(report, &history->events.items[i], &worst));
    return json_result(basis_name(history->simulated), "ss sb ss? sf sf sf so so si so sf so so",
                       "site", report->site,                                          //
                       "pilot", report->is_pilot,                                     //
                       "verdict", history->events.count ? verdict_name(worst) : NULL, //
                       "start_s", history->from_s,                                    //
                       "end_s", history->to_s,                                        //
                       "window_s", report->window_s,                                  //
                       "events", events,                                              //
                       "compliance", json_of_compliance(&whole),                      //
                       "gap_count", gap_count,                                        //
                       "gaps", gaps,                                                  //
                       "jobs_known_s", history->jobs_known_s,                         //
                       "jobs", json_of_jobs(&history->jobs),                          //
                       "history", json_of_history_points(history, history->from_s, history->to_s));
}

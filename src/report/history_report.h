/* The report of `fleet report`: a period of a site's history, as JSON, a document and tables. */
#pragma once

#include "report/document.h"
#include "site/history.h"

struct history_report {
    const char *site;
    bool is_pilot;
    const struct history *history;
    double window_s;
    double baseline_w; /* as the reader gives it; NAN to find each event's own */
};

struct baseline report_baseline(const struct history_report *report,
                                const struct curtailment *event);

/* How much of the time before and after an event is shown with it. */
static inline double event_margin_s(double start_s, double end_s)
{
    return round(clamp((end_s - start_s) / 4, 60, 3600));
}

/* These return NULL if memory runs out. The second gives the points of a chart. */
json_t *json_of_history_report(const struct history_report *report);
json_t *json_of_history_points(const struct history *history, double from_s, double to_s);

void describe_history(struct document *document, const struct history *history,
                      const json_t *result);

/* The first has a row for each window, and the second one for each job. */
bool write_windows_csv(const char *path, const struct history_report *report, struct error *error);
bool write_job_losses_csv(const char *path, const json_t *result, struct error *error);

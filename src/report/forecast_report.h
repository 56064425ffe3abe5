/* What `run` is predicted to save on a job that it did not tune, and what it would need for that.
 */
#pragma once

#include <jansson.h>

#include "analysis/runs/job_figures.h"
#include "report/document.h"

/* These do nothing for a job without a forecast. */
void describe_forecast_figure(struct document *document, const struct event_totals *totals);
void describe_forecast(struct document *document, const struct job_figures *job);

/* JSON's null for such a job. */
json_t *json_of_job_forecast(const struct event_totals *totals);

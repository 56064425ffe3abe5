/* A survey of power together with its job's own figures, as text, as JSON and as a page. */
#pragma once

#include "analysis/runs/job_figures.h"
#include "report/budget_report.h"
#include "report/survey_report.h"
#include "report/sweep_report.h"

/* Without a job, each of these is the survey's own report. */
struct measurement {
    struct survey survey;
    struct job_figures job;
    const struct budget_result *budget_result; /* of a job under a budget; else NULL */
    const struct swept_job *swept;             /* likewise, of one that was swept */
};

void text_print_measurement(FILE *out, const struct measurement *measurement);

json_t *json_of_measurement(const struct measurement *measurement);

/* `words` are the command or the paths that were read, and end with NULL. */
bool html_write_measurement(const char *path, const struct measurement *measurement,
                            char *const *words, const struct warnings *warnings,
                            struct error *error);

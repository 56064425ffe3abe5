/* The report of a power log together with its job's own figures. */
#pragma once

#include "analysis/runs/job_figures.h"
#include "report/budget_report.h"
#include "report/survey_report.h"
#include "report/sweep_report.h"

/* Without a job, its report is the survey's own. */
struct measurement {
    struct power_stats power_stats;
    struct job_figures job;
    const struct budget_result *budget_result; /* of a job under a budget; else NULL */
    const struct swept_job *swept;             /* likewise, of one that was swept */
    bool held_to_budget; /* so describe_budget gives the verdict, and the survey gives none */
};

/* This leaves the budget and the sweep to describe_budget and describe_sweep. */
void describe_measurement(struct document *document, const struct measurement *measurement);

json_t *json_of_measurement(const struct measurement *measurement);

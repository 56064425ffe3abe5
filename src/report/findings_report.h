/* Where a job's energy went and what to change, with which its summary opens. */
#pragma once

#include "analysis/runs/energy_parts.h"
#include "report/document.h"
#include "report/finding.h"

/* Adds a finding for each part that is large enough. `saves` says that the job was under `run`. */
void find_waste(struct findings *findings, const struct job_figures *job,
                const struct energy_parts *parts, bool saves);

void describe_findings(struct document *document, const struct findings *findings,
                       const struct energy_parts *parts, const char *basis);
void describe_energy_parts(struct document *document, const struct energy_parts *parts);

json_t *json_of_findings(const struct findings *findings, const char *basis);
json_t *json_of_energy_parts(const struct energy_parts *parts);

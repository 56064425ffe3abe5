/* The report of what `wattshed run` saved. */
#pragma once

#include "policy/energy/outcome.h"
#include "report/document.h"

/*
 * From a run's summary. It adds nothing if that has no `baseline`, and nothing for a terminal if
 * the job's steps were never measured.
 */
void describe_saving(struct document *document, const json_t *summary);

json_t *json_of_outcome(const struct outcome *outcome);

/* What `--kernels` has found, in the words of the report, for a notice while the job runs. */
struct sentence sentence_of_regions(const struct region_history *regions);

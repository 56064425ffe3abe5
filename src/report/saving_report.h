/* The report of what `wattshed run` saved. */
#pragma once

#include "analysis/tariff.h"
#include "policy/energy/outcome.h"
#include "report/document.h"

/*
 * From a run's summary. It adds nothing if that has no `baseline`, and nothing for a terminal if
 * the job's steps were never measured.
 */
void describe_saving(struct document *document, const json_t *summary);

json_t *json_of_outcome(const struct outcome *outcome);

/* For a summary whose joules are in doubt. No figure that rests on them keeps its interval. */
void saving_withdraw_margins(json_t *summary);

/* Adds the money and carbon that a summary's saving comes to, if it has one. */
void saving_add_worth(json_t *summary, struct tariff tariff);

/* What `--kernels` has found, in the words of the report, for a notice while the job runs. */
struct sentence sentence_of_regions(const struct region_history *regions);

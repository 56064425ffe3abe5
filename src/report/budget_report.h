/* The report of how a job was held to its budget. */
#pragma once

#include "policy/budget/budget_result.h"
#include "report/document.h"

/* From the `budget` and the `basis` of a run's summary. It adds nothing if there is no `budget`. */
void describe_budget(struct document *document, const json_t *summary);

json_t *json_of_budget_result(const struct budget_result *result);

/* Shows how a job's ranks were slowed to arrive together. */
#pragma once

#include "policy/energy/outcome.h"
#include "report/document.h"

/* Null if no rank was. */
json_t *json_of_balancing(const struct balance_history *history);

/* Charts each rank's latest steps, as found and as they ran. It adds nothing for a null. */
void describe_balancing(struct document *document, const json_t *balancing);

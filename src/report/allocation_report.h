/* The report of a budget's split between jobs, or of its refusal. */
#pragma once

#include "report/document.h"
#include "site/allocation/allocation.h"
#include "site/allocation/fleet.h"

struct allocation_result {
    struct fleet fleet;
    bool simulated;
    struct allocation chosen, equal;
    char *const *files; /* of curves; ends with NULL */
};

void describe_allocation(struct document *document, const struct allocation_result *result);
json_t *json_of_allocation(const struct allocation_result *result);

/* A message with the shortfall, and then a line for each limit at fault and each job to pause. */
void describe_shortfall(struct document *document, const struct fleet *fleet,
                        const struct shortfall *shortfall);
json_t *json_of_shortfall(const struct fleet *fleet, const struct shortfall *shortfall);

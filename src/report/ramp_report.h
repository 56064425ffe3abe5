/* The report of how a job was held to its ramp. */
#pragma once

#include "policy/ramp/ramp_policy.h"
#include "report/document.h"

json_t *json_of_ramp_result(struct ramp_result result);

/* Adds to a summary's `ramp`, if it has one, what its folder predicts of the job without it. */
void ramp_add_comparison(json_t *summary, const char *folder, struct warnings *warnings);

/* It adds nothing if the summary has no `ramp`. */
void describe_ramp(struct document *document, const json_t *summary);

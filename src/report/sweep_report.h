/* The report of a sweep of levers. */
#pragma once

#include "policy/budget/lever_sweep.h"
#include "report/document.h"

struct swept_job {
    const struct lever_sweep *sweep;
    const char *unit; /* "tokens", or "steps" or "batches" where none are counted */
    bool simulated;
};

/* From a sweep's JSON, or from a run's summary that has a `sweep`. It adds nothing for others. */
void describe_sweep(struct document *document, const json_t *result);
json_t *json_of_sweep(struct swept_job job);

/* Adds an answer with the finding for one lever, from that lever's JSON. */
void describe_swept_lever(struct document *document, const json_t *lever);
json_t *json_of_swept_lever(enum lever_kind kind, const struct swept_lever *lever);

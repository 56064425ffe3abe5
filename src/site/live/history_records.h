/*
 * The records of a site's history, as they are stored. Times are whole seconds since 1970.
 *
 *   {"version": 1, "type": "readings", "from_s": 1782900000, "seconds": 3, "simulated": false,
 *    "budget_w": 4400, "measured_w": [3911, 3920, 3907], "meter_w": null, ...}
 *
 *     Each column is a list with a value for each second, or one value for all. `committed_w` is
 *     null where the bounds did not hold.
 *
 *   {"version": 1, "type": "jobs", "from_s": 1782900000, "seconds": 10, "part": 0,
 *    "jobs": [["slurm:7", "", 8, true, 1250, 0]]}
 *
 *     A job that lost anything has its name, its pod, its GPUs, whether its curve is assumed, the
 *     milliseconds that it lost, and the joules that it drew above its share.
 *
 *   {"version": 1, "type": "limits", "at_s": 1782900000, "certain": true,
 *    "limits": [[1782900060, null, 3400]]}
 */
#pragma once

#include <jansson.h>

#include "site/history.h"

enum { JOBS_IN_A_PART = 500, JOBS_SPAN_MAX_S = 900 };

/* The samples are of successive seconds. */
json_t *record_of_readings(const struct site_sample *samples, int count, bool simulated);
json_t *record_of_jobs(const struct job_losses *jobs, struct time_span span, int part);
json_t *record_of_limits(const struct known_limits *known);

/* Where records go as they are read. Either list may be NULL, if its records are not expected. */
struct record_reader {
    struct limits_history *limits;
    struct history *history;
    long damaged; /* records that were left out */
};

/* `record` may be NULL. Fails for a later version, whose events or misses could be overlooked. */
bool record_read(struct record_reader *reader, const json_t *record, struct error *error);

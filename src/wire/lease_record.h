/*
 * A site's lease as it is stored:
 *
 *   {"version": 1, "origin": 0, "holder": 81, "lease_s": 5, "lasts_s": 10, "nodes": {"a": [400]}}
 */
#pragma once

#include <jansson.h>

#include "fleet/reign.h"

json_t *json_of_lease_record(const struct site_lease *lease, const struct names *nodes);

/*
 * A revision of 0 is no record. The bounds are read only if `nodes` is set. A record that makes no
 * sense is refused, since nodes may hold whatever it once said.
 */
bool read_lease_record(const json_t *record, long revision, const struct names *nodes,
                       struct site_lease *lease, struct error *error);

/*
 * A site's leader record as it is stored:
 *
 *   {"version": 1, "origin": 0, "holder": 81, "holds_s": 5, "lifetime_s": 10,
 *    "nodes": {"a": [400]}}
 */
#pragma once

#include <jansson.h>

#include "site/election.h"

json_t *json_of_leader_record(const struct leader_record *record, const struct names *nodes);

/*
 * A revision of 0 means that there is no record. The bounds are read only if `nodes` is set. A
 * damaged record is refused, since nodes may still hold the power that it listed.
 */
bool read_leader_record(const json_t *json, long revision, const struct names *nodes,
                        struct leader_record *record, struct error *error);

/* A grid's limits as a coordinator keeps them: on the heap, and in the site's stored terms. */
#pragma once

#include <jansson.h>

#include "site/curtailment.h"

#define NO_CURTAILMENTS (&(const struct curtailments){0})

/* Replaces `kept`, whose items are on the heap, with the lower of two sets. It may be either. */
bool limits_keep_lower(struct curtailments *kept, const struct curtailments *first,
                       const struct curtailments *second, struct error *error);

/* 0 if there are none. */
double limits_end_s(const struct curtailments *limits);

/*
 *   [[1782900000, 1782903600, 93000], [1782907200, null, 110000]]
 *
 * Limits that have ended are left out. After a few thousand, the lowest stands for the rest.
 */
json_t *json_of_limits(const struct curtailments *limits, double now_s);

/* Gives none if the rows are damaged. */
bool limits_of_json(const json_t *rows, struct arena *arena, struct curtailments *limits,
                    struct error *error);

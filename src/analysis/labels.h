/* What a user says of a run beyond what has a meaning here: its labels, or its row's other cells.
 */
#pragma once

#include "base/arena.h"
#include "tables/table.h"

/* A zeroed list is empty. The rows of a table may share their keys. */
struct labels {
    int count, capacity;
    const char **keys; /* printable; NULL where there is no label */
    const char **values;
};

/* Copies both. If memory runs out, only the arena says so. */
void labels_add(struct labels *labels, const char *key, const char *value, struct arena *arena);

/* Removes a label, and returns its value or "". */
const char *labels_take(struct labels *labels, const char *key);

/* A key for each column of a whole table that was not asked for, all distinct; or NULL. */
const char **labels_name_other_columns(const struct table *table, struct arena *arena);

/* Every kind of white space becomes a blank. NULL if memory runs out. */
char *printable_copy(const char *text, struct arena *arena);

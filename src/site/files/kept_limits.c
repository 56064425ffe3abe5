#include "site/files/kept_limits.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/message_fields.h"

enum { STORED_LIMITS_MAX = 4000 }; /* which leaves most of a NATS message for the nodes */

bool limits_keep_lower(struct curtailments *kept, const struct curtailments *first,
                       const struct curtailments *second, struct error *error)
{
    SCRATCH(scratch);
    struct lower_limits lower;

    if (!curtailments_lower(first, second, &scratch, &lower, error))
        return false;

    size_t size = (size_t)lower.limits.count * sizeof *kept->items;
    struct curtailment *items = realloc(kept->items, size + 1);
    if (!items)
        return fail_memory(error);
    kept->items = memcpy(items, lower.limits.items, size);
    kept->count = lower.limits.count;
    return true;
}

double limits_end_s(const struct curtailments *limits)
{
    return limits->count ? limits->items[limits->count - 1].end_s : 0;
}

json_t *json_of_limits(const struct curtailments *limits, double now_s)
{
    json_t *rows = json_array();

    for (int i = 0; i < limits->count; i++) {
        struct curtailment item = limits->items[i];

        while (json_array_size(rows) == STORED_LIMITS_MAX - 1 && i + 1 < limits->count) {
            item.end_s = limits->items[++i].end_s;
            item.limit_w = lesser(item.limit_w, limits->items[i].limit_w);
        }
        if (item.end_s > now_s)
            rows = json_append(
                rows, json_pack("[fof]", item.start_s, number_or_null(item.end_s), item.limit_w));
    }
    return rows;
}

bool limits_of_json(const json_t *rows, struct arena *arena, struct curtailments *limits,
                    struct error *error)
{
    int count = (int)json_array_size(rows);
    bool sound = json_is_array(rows);
    double free_s = -INFINITY;

    *limits = (struct curtailments){.items = NEW(arena, struct curtailment, count)};
    if (arena->failed)
        return fail_memory(error);
    for (int i = 0; sound && i < count; i++) {
        const json_t *row = json_array_get(rows, i), *end = json_array_get(row, 1);
        struct curtailment *item = &limits->items[i];

        item->start_s = number_in(json_array_get(row, 0), free_s, INFINITY);
        item->end_s = free_s = json_is_null(end) ? INFINITY : number_in(end, 0, INFINITY);
        item->limit_w = number_in(json_array_get(row, 2), 0, INFINITY);
        sound = item->start_s < item->end_s && item->limit_w >= 0;
    }
    limits->count = sound ? count : 0;
    return sound || refuse(error, "its events are damaged");
}

#include "site/files/grid_events.h"

#include <limits.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "base/text.h"
#include "site/files/curtailment_file.h"

enum { STORED_LIMITS_MAX = 4000 }; /* which leaves most of a NATS message for the nodes */

bool grid_events_open(struct grid_events *events, const char *path, bool knows_other_load,
                      double budget_w, struct error *error)
{
    *events = (struct grid_events){path, knows_other_load, budget_w, .origins = json_object()};
    events->file = events->own_file = watched_file_id(path);
    return events->origins || fail_memory(error);
}

void grid_events_close(struct grid_events *events)
{
    arena_free(&events->arena);
    json_decref(events->origins);
    free(events->latest.text);
}

/* Leaves the old limits' memory in `fresh`, to be freed. */
static void put_in_force(struct grid_events *events, struct curtailments limits,
                         struct arena *fresh)
{
    struct arena old = events->arena;

    events->in_force = limits;
    events->arena = *fresh;
    events->changed = true;
    *fresh = old;
}

static bool parse(const struct grid_events *events, const char *text, struct grid_clock *clock,
                  struct arena *arena, struct curtailments *asked, struct warnings *warnings,
                  struct error *error)
{
    char *copy = CLONE(arena, text, strlen(text) + 1);

    if (!copy || !clock->origins)
        return fail_memory(error);
    return curtailments_parse(events->path, copy, clock, arena, asked, warnings, error) &&
           (!asked->of_whole_site || events->knows_other_load ||
            refuse(error,
                   "%s limits the whole site, so say what it draws besides its nodes (write "
                   "--other-load 200kW, or 0)",
                   events->path));
}

/* A limit that would be within the budget with one more digit may have lost that digit. */
static bool check_whole(const struct grid_events *events, const struct file_reading *reading,
                        const struct curtailments *asked, struct error *error)
{
    for (int i = 0; reading->ends_in_number && i < asked->count; i++)
        if (10 * asked->items[i].limit_w <= events->budget_w)
            return refuse(error, CUT_SHORT_FORMAT, events->path);
    return true;
}

static bool follow(struct grid_events *events, const struct file_reading *reading, double now_s,
                   struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    SCRATCH(fresh);
    json_auto_t *origins = json_object();
    struct grid_clock clock = {now_s, reading->written_s, events->origins, .origins = origins};
    long text = (long)(text_hash(TEXT_HASH_START, reading->text, strlen(reading->text)) >> 1);
    bool is_own = events->file == events->own_file;
    bool is_edited = events->known_text && text != events->known_text;
    bool replaces = reading->stage == FILE_SETTLED && (is_own || is_edited || text == events->text);
    struct curtailments asked, none = {0};
    struct lower_limits lower;

    if (!parse(events, reading->text, &clock, &scratch, &asked, warnings, error) ||
        !check_whole(events, reading, &asked, error) ||
        !curtailments_lower(replaces ? &none : &events->in_force, &asked, &fresh, &lower, error))
        return false;
    put_in_force(events, lower.limits, &fresh);
    if (replaces) {
        events->file = events->own_file;
        events->text = text;
        json_object_clear(events->origins);
    } else if (lower.second_until_s > now_s) {
        events->file = is_own ? events->own_file : 0;
        events->text = 0;
    }
    if (replaces || !events->known_text)
        events->known_text = text;
    events->inherited_until_s = is_own ? 0 : lower.first_until_s;
    return json_object_update(events->origins, origins) == 0 || fail_memory(error);
}

bool grid_events_take(struct grid_events *events, const struct file_reading *reading, double now_s,
                      struct warnings *warnings, struct error *error)
{
    if (!follow(events, reading, now_s, warnings, error))
        return false;
    free(events->latest.text);
    events->latest = *reading;
    events->latest.text = strdup(reading->text);
    return events->latest.text || fail_memory(error);
}

json_t *json_of_grid_events(const struct grid_events *events, double now_s)
{
    const struct curtailments *all = &events->in_force;
    json_t *rows = json_array();

    for (int i = 0; i < all->count; i++) {
        struct curtailment item = all->items[i];

        while (json_array_size(rows) == STORED_LIMITS_MAX - 1 && i + 1 < all->count) {
            item.end_s = all->items[++i].end_s;
            item.limit_w = lesser(item.limit_w, all->items[i].limit_w);
        }
        if (item.end_s > now_s)
            rows = json_append(
                rows, json_pack("[fof]", item.start_s, number_or_null(item.end_s), item.limit_w));
    }
    return json_pack("{so sI sI so}", "limits", rows, "file", (json_int_t)events->file, "text",
                     (json_int_t)events->text, "origins", json_copy(events->origins));
}

static bool read_limits(const json_t *rows, struct arena *arena, struct curtailments *limits,
                        struct error *error)
{
    bool sound = json_is_array(rows);
    double free_s = -INFINITY;

    *limits = (struct curtailments){(int)json_array_size(rows), NULL, false};
    limits->items = NEW(arena, struct curtailment, limits->count);
    if (arena->failed)
        return fail_memory(error);
    for (int i = 0; sound && i < limits->count; i++) {
        const json_t *row = json_array_get(rows, i), *end = json_array_get(row, 1);
        struct curtailment *item = &limits->items[i];

        item->start_s = number_in(json_array_get(row, 0), free_s, INFINITY);
        item->end_s = free_s = json_is_null(end) ? INFINITY : number_in(end, 0, INFINITY);
        item->limit_w = number_in(json_array_get(row, 2), 0, INFINITY);
        sound = item->start_s < item->end_s && item->limit_w >= 0;
    }
    return sound || refuse(error, "its events are damaged");
}

bool grid_events_inherit(struct grid_events *events, const json_t *stored, bool replace,
                         double now_s, struct error *error)
{
    SCRATCH(fresh);
    struct curtailments limits = {0};

    if (!read_limits(json_object_get(stored, "limits"), &fresh, &limits, error)) {
        if (!replace)
            return false;
        limits.count = 0;
    }
    if (replace && !events->path)
        limits.count = 0;
    put_in_force(events, limits, &fresh);
    events->file = count_in(json_object_get(stored, "file"), LONG_MAX);
    events->file = replace ? events->own_file : events->file < 0 ? 0 : events->file;
    events->text = (long)json_integer_value(json_object_get(stored, "text"));
    events->inherited_until_s = limits.count ? limits.items[limits.count - 1].end_s : 0;
    json_object_update(events->origins, json_object_get(stored, "origins"));
    return !events->latest.text ||
           follow(events, &events->latest, now_s, &(struct warnings){0}, error);
}

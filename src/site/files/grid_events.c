#include "site/files/grid_events.h"

#include <limits.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "base/text.h"
#include "site/files/curtailment_file.h"
#include "site/files/kept_limits.h"

bool grid_events_open(struct grid_events *events, const char *path, bool knows_other_load,
                      double budget_w, struct error *error)
{
    *events = (struct grid_events){path, knows_other_load, budget_w, .origins = json_object()};
    events->file = events->own_file = watched_file_id(path);
    return openadr_events_open(&events->of_server, error) &&
           (events->origins || fail_memory(error));
}

void grid_events_close(struct grid_events *events)
{
    free(events->in_force.items);
    free(events->of_file.items);
    openadr_events_close(&events->of_server);
    json_decref(events->origins);
    free(events->latest.text);
}

static bool combine(struct grid_events *events, struct error *error)
{
    return limits_keep_lower(&events->in_force, &events->of_file, &events->of_server.in_force,
                             error);
}

static bool set_file_limits(struct grid_events *events, const struct curtailments *limits,
                            struct error *error)
{
    events->changed = true;
    return limits_keep_lower(&events->of_file, limits, NO_CURTAILMENTS, error) &&
           combine(events, error);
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
    json_auto_t *origins = json_object();
    struct grid_clock clock = {now_s, reading->written_s, events->origins, .origins = origins};
    long text = (long)(text_hash(TEXT_HASH_START, reading->text, strlen(reading->text)) >> 1);
    bool is_own = events->file == events->own_file;
    bool is_edited = events->known_text && text != events->known_text;
    bool replaces = reading->stage == FILE_SETTLED && (is_own || is_edited || text == events->text);
    struct curtailments asked;
    struct lower_limits lower;

    if (!parse(events, reading->text, &clock, &scratch, &asked, warnings, error) ||
        !check_whole(events, reading, &asked, error) ||
        !curtailments_lower(replaces ? NO_CURTAILMENTS : &events->of_file, &asked, &scratch, &lower,
                            error) ||
        !set_file_limits(events, &lower.limits, error))
        return false;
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

bool grid_events_take_listing(struct grid_events *events, const struct openadr_listing *listing,
                              double now_s, struct warnings *warnings, struct error *error)
{
    json_auto_t *before = json_of_openadr_events(&events->of_server, now_s);
    bool ok = openadr_events_take(&events->of_server, listing, now_s, warnings, error);
    json_auto_t *after = json_of_openadr_events(&events->of_server, now_s);

    events->changed |= !json_equal(before, after);
    return ok && combine(events, error);
}

json_t *json_of_grid_events(const struct grid_events *events, double now_s)
{
    return json_pack("{so sI sI so so*}", "limits", json_of_limits(&events->of_file, now_s), "file",
                     (json_int_t)events->file, "text", (json_int_t)events->text, "origins",
                     json_copy(events->origins), "openadr",
                     json_of_openadr_events(&events->of_server, now_s));
}

bool grid_events_inherit(struct grid_events *events, const json_t *stored, bool replace,
                         double now_s, struct error *error)
{
    SCRATCH(scratch);
    struct curtailments limits;

    if (!limits_of_json(json_object_get(stored, "limits"), &scratch, &limits, error) && !replace)
        return false;
    if (replace && !events->path)
        limits.count = 0;
    if (!openadr_events_inherit(&events->of_server, json_object_get(stored, "openadr"), replace,
                                now_s, error) ||
        !set_file_limits(events, &limits, error))
        return false;
    events->file = count_in(json_object_get(stored, "file"), LONG_MAX);
    events->file = replace ? events->own_file : events->file < 0 ? 0 : events->file;
    events->text = (long)json_integer_value(json_object_get(stored, "text"));
    events->inherited_until_s = limits_end_s(&limits);
    json_object_update(events->origins, json_object_get(stored, "origins"));
    return !events->latest.text ||
           follow(events, &events->latest, now_s, &(struct warnings){0}, error);
}

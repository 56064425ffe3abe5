#include "site/files/openadr_events.h"

#include <limits.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/message_fields.h"
#include "site/files/kept_limits.h"
#include "site/files/openadr.h"

enum { FAULTS_SHOWN = 3 };

bool openadr_events_open(struct openadr_events *events, struct error *error)
{
    *events = (struct openadr_events){.readable = json_object(), .origins = json_object()};
    return (events->readable && events->origins) || fail_memory(error);
}

void openadr_events_close(struct openadr_events *events)
{
    free(events->in_force.items);
    free(events->asked.items);
    free(events->inherited.items);
    json_decref(events->readable);
    json_decref(events->origins);
    json_decref(events->seen);
}

static bool inherits_from_itself(const struct openadr_events *events)
{
    return events->source && events->inherited_source == events->source;
}

bool openadr_events_are_foreign(const struct openadr_events *events, double now_s)
{
    return !inherits_from_itself(events) && limits_end_s(&events->inherited) > now_s;
}

/* What a listing asks for. */
struct reading {
    struct curtailments limits;
    json_t *readable, *origins;
    int faults, unknowns; /* events that cannot be read, and those of them that never could */
};

static bool read_entry(struct openadr_reader *reader, const json_t *entry, struct error *error)
{
    return openadr_read_event(reader, json_array_get(entry, 0), json_array_get(entry, 1), error);
}

/* Returns the entry that was followed in its place, or NULL. */
static json_t *fall_back(struct openadr_reader *reader, json_t *earlier, struct reading *reading,
                         const char *id, const struct error *fault)
{
    bool stands = earlier && read_entry(reader, earlier, &(struct error){0});

    if (++reading->faults <= FAULTS_SHOWN)
        warn(reader->warnings, OPENADR ": event %.128s cannot be read%s: %s", id,
             stands ? ", so what it said before still holds" : "", fault->text);
    reading->unknowns += !stands;
    return stands ? earlier : NULL;
}

static bool read_listing(const struct openadr_events *events, const struct openadr_listing *listing,
                         double now_s, struct arena *arena, struct reading *reading,
                         struct warnings *warnings, struct error *error)
{
    struct grid_clock clock = {now_s, now_s, events->origins, .origins = reading->origins};
    struct grid_limits limits = {.arena = arena};
    struct openadr_reader reader = {OPENADR, &clock, &limits, warnings, .ignored = " "};
    const char *id;
    json_t *entry;

    if (!reading->readable || !reading->origins)
        return fail_memory(error);
    json_object_foreach(listing->events, id, entry) {
        json_t *followed = entry;
        struct error fault;

        if (!read_entry(&reader, entry, &fault))
            followed =
                fall_back(&reader, json_object_get(events->readable, id), reading, id, &fault);
        if (followed && json_object_set(reading->readable, id, followed) < 0)
            return fail_memory(error);
    }
    if (reading->faults > FAULTS_SHOWN)
        warn(warnings, OPENADR ": %d events in all cannot be read", reading->faults);
    if (clock.took_local)
        warn(warnings, OPENADR ": times without a zone are taken as this machine's local time");
    openadr_warn_of_ignored(&reader);
    return grid_limits_resolve(&limits, arena, &reading->limits, error);
}

/* Stored limits do not say which event set them, so any event that is unknown may have. */
static void review_inherited(struct openadr_events *events, const struct reading *reading,
                             double now_s, struct warnings *warnings)
{
    bool may_lift = events->is_settled && inherits_from_itself(events);

    if (limits_end_s(&events->inherited) <= now_s ||
        (may_lift && (reading->unknowns == 0 || events->replaces)))
        events->inherited.count = 0;
    else if (may_lift)
        warn(warnings, OPENADR ": the site's stored limits hold while an event cannot be read (to "
                               "lift them, restart this coordinator with --replace-terms)");
}

bool openadr_events_take(struct openadr_events *events, const struct openadr_listing *listing,
                         double now_s, struct warnings *warnings, struct error *error)
{
    SCRATCH(scratch);
    json_auto_t *readable = json_object(), *origins = json_object();
    struct reading reading = {.readable = readable, .origins = origins};

    events->is_settled = listing->is_whole && json_equal(listing->seen, events->seen);
    if (!read_listing(events, listing, now_s, &scratch, &reading, warnings, error) ||
        !limits_keep_lower(&events->asked, events->is_settled ? NO_CURTAILMENTS : &events->asked,
                           &reading.limits, error))
        return false;
    if (listing->is_whole) {
        json_decref(events->seen);
        events->seen = json_incref(listing->seen);
    }
    if (events->is_settled)
        json_object_clear(events->readable);
    if (events->is_settled && reading.unknowns == 0)
        json_object_clear(events->origins);
    if (json_object_update(events->readable, readable) < 0 ||
        json_object_update(events->origins, origins) < 0)
        return fail_memory(error);
    review_inherited(events, &reading, now_s, warnings);
    return limits_keep_lower(&events->in_force, &events->asked, &events->inherited, error);
}

/* Limits from two sources are stored as from none, so that neither lifts the other's. */
static long source_in_force(const struct openadr_events *events)
{
    if (events->inherited.count == 0 || inherits_from_itself(events))
        return events->source;
    return events->asked.count == 0 ? events->inherited_source : 0;
}

json_t *json_of_openadr_events(const struct openadr_events *events, double now_s)
{
    if (!events->source && limits_end_s(&events->in_force) <= now_s)
        return NULL;
    return json_pack("{so sI si so}", "limits", json_of_limits(&events->in_force, now_s), "source",
                     (json_int_t)source_in_force(events), "shown", (int)events->shown, "origins",
                     json_copy(events->origins));
}

/*
 * The leader may have seen the server later than this coordinator has. So what that has read counts
 * as inherited too, and no listing that has already begun can settle.
 */
bool openadr_events_inherit(struct openadr_events *events, const json_t *stored, bool replace,
                            double now_s, struct error *error)
{
    SCRATCH(scratch);
    struct curtailments limits = {0};
    long source = count_in(json_object_get(stored, "source"), LONG_MAX);

    if (stored && !limits_of_json(json_object_get(stored, "limits"), &scratch, &limits, error) &&
        !replace)
        return false;
    if ((replace && !events->source) || limits_end_s(&limits) <= now_s)
        limits.count = 0;
    events->replaces = replace;
    events->inherited_source = replace ? events->source : source < 0 ? 0 : source;
    json_object_update(events->origins, json_object_get(stored, "origins"));

    bool is_own = limits.count > 0 && inherits_from_itself(events);
    if (is_own) {
        events->shown |= replace ? 0 : (unsigned)max_int(count_at(stored, "shown", UCHAR_MAX), 0);
        json_object_clear(events->readable);
        json_decref(events->seen);
        events->seen = NULL;
    }
    return limits_keep_lower(&events->inherited, &limits, is_own ? &events->asked : NO_CURTAILMENTS,
                             error) &&
           limits_keep_lower(&events->in_force, &events->asked, &events->inherited, error);
}

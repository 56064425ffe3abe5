/*
 * An event's intervals are laid out once, as its cycle. Its own duration, if it has one, then cuts
 * the cycle short or repeats it. The rules are those of the OpenADR 3.1 User Guide, 7.1 to 7.9
 * and 8.10.
 */
#include "site/files/openadr.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "tables/timestamp.h"

#define OPENADR_LIMIT "IMPORT_CAPACITY_LIMIT"
#define LIMIT_MAX_W 1e15

/* A subscription is the limit wherever no other is scheduled. */
enum payload_kind { SCHEDULED, SUBSCRIBED, IGNORED };

/* The User Guide's own example of a subscription leaves out IMPORT. */
static enum payload_kind kind_of(const char *type)
{
    if (strcmp(type, OPENADR_LIMIT) == 0)
        return SCHEDULED;
    return text_is_among(type, " IMPORT_CAPACITY_SUBSCRIPTION CAPACITY_SUBSCRIPTION ", true)
               ? SUBSCRIBED
               : IGNORED;
}

/* An intervalPeriod. */
struct period {
    double start_s;           /* NAN if absent, and -INFINITY for "now" */
    struct duration duration; /* its seconds are NAN if it is absent */
    bool randomized;
};

/* A member that is null counts as absent, since servers write it so. */
static const json_t *non_null(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static void describe_value(const char *name, const json_t *value, const char *fault,
                           struct error *error)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    error_set(error, true, "%s %.60s %s", name, text ? text : "", fault);
    free(text);
}

#define refuse_value(name, value, fault, error) (describe_value(name, value, fault, error), false)

/* Refuses a value that is not an object. `what` is like "the event". */
static bool check_object(const json_t *value, const char *what, struct error *error)
{
    return json_is_object(value) ||
           refuse_value(what, value, "is not an object (write it in { })", error);
}

/* Gives NULL, which jansson takes as empty, for an array that is absent. */
static bool read_array(const json_t *object, const char *key, const json_t **array,
                       struct error *error)
{
    *array = non_null(object, key);
    return !*array || json_is_array(*array) ||
           refuse_value(key, *array, "is not an array (write it in [ ])", error);
}

/* The seconds are NAN if the object has none. */
static bool read_duration(const json_t *object, struct duration *duration, struct error *error)
{
    const json_t *value = non_null(object, "duration");

    *duration = (struct duration){.seconds = NAN};
    return !value || duration_parse(text_at(object, "duration"), duration) ||
           refuse_value("duration", value,
                        "is not an ISO 8601 duration (write \"PT1H30M\", \"P1D\", or \"P9999Y\" "
                        "for ever)",
                        error);
}

static bool read_start(const json_t *object, struct grid_clock *clock, double *start_s,
                       struct error *error)
{
    const json_t *value = non_null(object, "start");
    const char *text = text_at(object, "start");
    struct error fault;

    *start_s = value ? -INFINITY : NAN;
    if (!value || text_starts_with(text, "0001-") || text_starts_with(text, "0000-"))
        return true;
    if (!json_is_string(value))
        return refuse_value("start", value, "is not a string (write \"2026-07-01T14:00:00Z\")",
                            error);
    return grid_date_read(text, clock, start_s, &fault) || refuse(error, "start %s", fault.text);
}

static bool read_period(const json_t *object, struct grid_clock *clock, struct period *period,
                        struct error *error)
{
    const json_t *value = non_null(object, "intervalPeriod");

    if (value && !check_object(value, "intervalPeriod", error))
        return false;
    period->randomized = strpbrk(text_at(value, "randomizeStart"), "123456789") != NULL;
    return (read_start(value, clock, &period->start_s, error) &&
            read_duration(value, &period->duration, error)) ||
           fail_at(error, "intervalPeriod");
}

/* INFINITY if the event has none. */
static bool read_priority(const json_t *event, double *priority, struct error *error)
{
    const json_t *value = non_null(event, "priority");

    *priority = value ? number_at(event, "priority") : INFINITY;
    return (*priority >= 0 && *priority == floor(*priority)) ||
           refuse_value("priority", value, "is not a whole number (write 0 or more)", error);
}

/* What one limit is in watts, or NAN if the event or program does not say. */
static bool read_unit(const json_t *object, enum payload_kind kind, double *unit_w,
                      struct error *error)
{
    const json_t *descriptors;

    *unit_w = NAN;
    if (!read_array(object, "payloadDescriptors", &descriptors, error))
        return false;
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *descriptor = json_array_get(descriptors, i);
        const json_t *units = non_null(descriptor, "units");
        const struct unit *unit = unit_find(WATTS, text_at(descriptor, "units"));

        if (!units || kind_of(text_at(descriptor, "payloadType")) != kind ||
            strcmp(text_at(descriptor, "objectType"), "REPORT_PAYLOAD_DESCRIPTOR") == 0)
            continue;
        if (!unit)
            return refuse_value("payloadDescriptors: units", units,
                                "cannot be converted to watts (write \"KW\", \"W\" or \"MW\")",
                                error);
        if (!isnan(*unit_w) && *unit_w != unit_scale(unit))
            return refuse_value("payloadDescriptors: units", units,
                                "are the second for their payloadType (keep one)", error);
        *unit_w = unit_scale(unit);
    }
    return true;
}

static bool read_limit(const json_t *value, double unit_w, double *limit_w, struct error *error)
{
    *limit_w = json_number_value(value) * unit_w;
    if (!json_is_number(value) || *limit_w < 0)
        return refuse_value("the limit", value, "is not a number from 0 up (write 93 or 92.5)",
                            error);
    return *limit_w <= LIMIT_MAX_W ||
           refuse_value("the limit", value, "is too large (write 93 or 92.5)", error);
}

enum { REPEATED_MAX = 10000 }; /* limits for one event: over a year of hourly ones */

/* An event's payloads of one kind. */
struct event {
    const json_t *object, *program, *intervals;
    enum payload_kind kind;
    struct period period; /* the intervals' defaults */
    struct duration duration;
    double priority, unit_w;

    struct grid_limits cycle;
    double start_s, end_s; /* of the cycle, with its intervals that hold no limit */
    double next_s;         /* where an interval without a start of its own goes */
};

#define warn_of(reader, text) warn((reader)->warnings, "%s: " text, (reader)->path)

static bool is_zero(struct duration duration)
{
    return duration.months == 0 && duration.seconds == 0;
}

/* Checks an interval's shape, and notes what its payloads are. */
static bool check_interval(struct openadr_reader *reader, const json_t *interval, bool has[IGNORED],
                           struct error *error)
{
    const json_t *payloads;

    if (!check_object(interval, "the interval", error) ||
        !read_array(interval, "payloads", &payloads, error))
        return false;
    for (size_t i = 0; i < json_array_size(payloads); i++) {
        const json_t *payload = json_array_get(payloads, i);
        const char *type = text_at(payload, "type");
        enum payload_kind kind = kind_of(type);

        if (!check_object(payload, "the payload", error))
            return false;
        if (!*type)
            return refuse(error, "a payload has no type (write \"type\": \"" OPENADR_LIMIT "\")");
        if (kind < IGNORED)
            has[kind] = true;
        else if (!text_is_among(type, reader->ignored, true) &&
                 strlen(reader->ignored) + strlen(type) + 1 < sizeof reader->ignored)
            TEXT_APPEND(reader->ignored, "%s ", type);
    }
    return true;
}

/* Several values divide their interval evenly. */
static bool read_limits(struct event *event, const json_t *payload, double start_s, double end_s,
                        struct error *error)
{
    struct grid_limit limit = {
        .end_s = start_s, .priority = event->priority, .is_default = event->kind == SUBSCRIBED};
    const json_t *values;

    if (!read_array(payload, "values", &values, error))
        return false;

    size_t count = json_array_size(values);
    if (count == 0)
        return refuse(error, "%s has no values (write \"values\": [93])", text_at(payload, "type"));
    if (count > 1 && isinf(end_s))
        return refuse(error, "%zu values cannot divide an endless interval (write one)", count);
    for (size_t i = 1; i <= count; i++) {
        limit.start_s = limit.end_s;
        limit.end_s = i == count ? end_s : start_s + (end_s - start_s) * (double)i / (double)count;
        if (!read_limit(json_array_get(values, i - 1), event->unit_w, &limit.limit_w, error) ||
            !grid_limits_add(&event->cycle, limit, error))
            return false;
    }
    return true;
}

static int add_to_hash(const char *bytes, size_t size, void *hash)
{
    *(uint64_t *)hash = text_hash(*(uint64_t *)hash, bytes, size);
    return 0;
}

/* "Now" is when the event was made. Some servers give only a time of day for that, or nothing. */
static double find_made_s(const json_t *event, struct grid_clock *clock)
{
    static const char *const identity[] = {"id", "intervalPeriod", "intervals", "duration"};
    struct error unused;
    double made_s;

    if (grid_date_read(text_at(event, "createdDateTime"), clock, &made_s, &unused) &&
        made_s >= EARLIEST_DATE_S && made_s <= clock->now_s)
        return made_s;
    clock->event = TEXT_HASH_START;
    for (int i = 0; i < COUNT_OF(identity); i++)
        if (non_null(event, identity[i]))
            json_dump_callback(non_null(event, identity[i]), add_to_hash, &clock->event,
                               JSON_ENCODE_ANY | JSON_SORT_KEYS);
    return grid_origin_s(clock);
}

/* Fills in what an interval's own period leaves to its event, or to the interval before. */
static bool complete_period(const struct event *event, struct grid_clock *clock,
                            struct period *period, struct error *error)
{
    if (!isfinite(period->start_s) && !isnan(event->next_s))
        period->start_s = event->next_s;
    if (period->start_s == -INFINITY)
        period->start_s = find_made_s(event->object, clock);
    if (isnan(period->duration.seconds))
        period->duration = event->period.duration;
    if (isnan(period->duration.seconds) && json_array_size(event->intervals) == 1)
        period->duration = event->duration;

    if (isnan(period->start_s))
        return refuse(error, "it has no start (write \"start\": \"2026-07-01T14:00:00Z\" in its "
                             "intervalPeriod or its event's)");
    return !isnan(period->duration.seconds) ||
           refuse(error, "it has no duration (write \"duration\": \"PT1H\" in its intervalPeriod "
                         "or its event's)");
}

static bool read_interval(struct openadr_reader *reader, struct event *event,
                          const json_t *interval, struct error *error)
{
    const json_t *payloads = json_object_get(interval, "payloads");
    struct period period;

    if (!read_period(interval, reader->clock, &period, error) ||
        !complete_period(event, reader->clock, &period, error))
        return false;
    if (period.randomized || event->period.randomized)
        warn_of(reader, "randomizeStart is ignored, so limits start at the times given");
    if (is_zero(period.duration))
        warn_of(reader, "an interval whose duration is zero is taken as cancelled");

    event->next_s = duration_end_s(period.duration, period.start_s);
    if (event->next_s > period.start_s) {
        event->start_s = lesser(event->start_s, period.start_s);
        event->end_s = greater(event->end_s, event->next_s);
    }
    for (size_t i = 0; i < json_array_size(payloads); i++)
        if (kind_of(text_at(json_array_get(payloads, i), "type")) == event->kind &&
            !read_limits(event, json_array_get(payloads, i), period.start_s, event->next_s, error))
            return false;
    return true;
}

static bool add_cycle(struct openadr_reader *reader, const struct event *event, double shift_s,
                      double end_s, struct error *error)
{
    for (int i = 0; i < event->cycle.count; i++) {
        struct grid_limit limit = event->cycle.items[i];

        limit.start_s += shift_s;
        limit.end_s = lesser(limit.end_s + shift_s, end_s);
        if (!grid_limits_add(reader->limits, limit, error))
            return false;
    }
    return true;
}

/* Whether repeating the cycle only makes one limit last longer. */
static bool is_steady(const struct event *event)
{
    const struct grid_limit *first = &event->cycle.items[0];

    return event->cycle.count == 1 && first->start_s == event->start_s &&
           first->end_s == event->end_s;
}

/* Where there is no room for more repeats, the lowest limit is sure to meet them all. */
static bool add_remainder(struct openadr_reader *reader, const struct event *event, double start_s,
                          double end_s, struct error *error)
{
    struct grid_limit rest = {start_s, end_s, INFINITY, event->priority, event->kind == SUBSCRIBED};

    if (start_s >= end_s)
        return true;
    for (int i = 0; i < event->cycle.count; i++)
        rest.limit_w = lesser(rest.limit_w, event->cycle.items[i].limit_w);
    if (!event->program) /* a server's events are read again at every poll */
        warn(reader->warnings,
             "%s: an event's repeats are followed until %s, and then its lowest limit holds "
             "(write the file again before that)",
             reader->path, grid_date_text(start_s).text);
    return grid_limits_add(reader->limits, rest, error);
}

/* Past repeats are left out, except the latest, from which the site may still be ramping up. */
static bool add_event(struct openadr_reader *reader, const struct event *event, struct error *error)
{
    if (event->cycle.count == 0)
        return true;

    double end_s = isnan(event->duration.seconds) ? event->end_s
                                                  : duration_end_s(event->duration, event->start_s);
    if (end_s <= event->end_s)
        return add_cycle(reader, event, 0, end_s, error);
    if (is_steady(event)) {
        struct grid_limit limit = event->cycle.items[0];

        limit.end_s = end_s;
        return grid_limits_add(reader->limits, limit, error);
    }

    double cycle_s = event->end_s - event->start_s;
    double past = floor((lesser(reader->clock->now_s, end_s) - event->start_s) / cycle_s);
    double shift_s = greater(past - 1, 0) * cycle_s;
    int repeats = max_int(REPEATED_MAX / event->cycle.count, 3);

    for (; repeats > 0 && event->start_s + shift_s < end_s; repeats--) {
        if (!add_cycle(reader, event, shift_s, end_s, error))
            return false;
        shift_s += cycle_s;
    }
    return add_remainder(reader, event, event->start_s + shift_s, end_s, error);
}

/* A program's descriptors are the defaults for its events. */
static bool find_unit(struct openadr_reader *reader, struct event *event, struct error *error)
{
    if (!read_unit(event->object, event->kind, &event->unit_w, error))
        return false;
    if (!isnan(event->unit_w))
        return true;
    if (json_is_null(event->program))
        return refuse(error, "it has no units, and the server does not show its program");
    if (!read_unit(event->program, event->kind, &event->unit_w, error))
        return fail_at(error, "its program");
    if (isnan(event->unit_w)) {
        warn_of(reader, "limits without units are taken as KW (give them in payloadDescriptors)");
        event->unit_w = 1000;
    }
    return true;
}

static bool follow_event(struct openadr_reader *reader, struct event *event, struct error *error)
{
    const json_t *object = event->object;

    if (!read_priority(object, &event->priority, error) || !find_unit(reader, event, error))
        return false;
    if (json_array_size(json_object_get(object, "targets")) > 0)
        warn_of(reader, "targets are ignored, so every event is taken as for this site");

    event->next_s = event->period.start_s;
    for (size_t i = 0; i < json_array_size(event->intervals); i++)
        if (!read_interval(reader, event, json_array_get(event->intervals, i), error))
            return fail_at(error, "interval %zu", i + 1);
    return add_event(reader, event, error);
}

/* A server's error is a JSON object too, and must not pass for an event that limits nothing. */
static bool is_event(const json_t *object)
{
    return non_null(object, "intervals") || non_null(object, "intervalPeriod") ||
           non_null(object, "duration") || non_null(object, "programID");
}

bool openadr_read_event(struct openadr_reader *reader, const json_t *object, const json_t *program,
                        struct error *error)
{
    SCRATCH(scratch);
    struct event event = {object, program, .cycle.arena = &scratch, .start_s = INFINITY,
                          .end_s = -INFINITY};
    int count = reader->limits->count;
    bool has[IGNORED] = {false};

    if (!check_object(object, "the event", error) ||
        !read_array(object, "intervals", &event.intervals, error) ||
        !read_period(object, reader->clock, &event.period, error) ||
        !read_duration(object, &event.duration, error))
        return false;
    if (!is_event(object))
        return refuse(error, "it has no intervals, and is no OpenADR event (write [] for none)");
    for (size_t i = 0; i < json_array_size(event.intervals); i++)
        if (!check_interval(reader, json_array_get(event.intervals, i), has, error))
            return fail_at(error, "interval %zu", i + 1);

    if (is_zero(event.duration) ||
        (is_zero(event.period.duration) && json_array_size(event.intervals) == 0)) {
        warn_of(reader, "an event whose duration is zero is taken as cancelled");
        return true;
    }
    for (event.kind = SCHEDULED; event.kind < IGNORED; event.kind++) {
        struct event of_kind = event;

        if (has[event.kind] && !follow_event(reader, &of_kind, error)) {
            reader->limits->count = count;
            return false;
        }
    }
    return true;
}

void openadr_warn_of_ignored(struct openadr_reader *reader)
{
    const char *ignored = text_trim(reader->ignored);

    if (*ignored)
        warn(reader->warnings, "%s: these types of payload are ignored: %s", reader->path, ignored);
}

static bool read_events(struct openadr_reader *reader, const json_t *root, struct error *error)
{
    size_t count = json_is_array(root) ? json_array_size(root) : 1;

    for (size_t i = 0; i < count; i++)
        if (!openadr_read_event(reader, json_is_array(root) ? json_array_get(root, i) : root, NULL,
                                error))
            return fail_at(error, "%s: event %zu", reader->path, i + 1);
    openadr_warn_of_ignored(reader);
    return true;
}

bool openadr_parse(const char *path, const char *text, struct grid_clock *clock,
                   struct grid_limits *limits, struct warnings *warnings, struct error *error)
{
    struct openadr_reader reader = {path, clock, limits, warnings, .ignored = " "};
    json_error_t fault;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    bool ok =
        root ? read_events(&reader, root, error)
             : refuse(error, "%s:%d: %s (write one OpenADR event in JSON, or an array of them)",
                      path, fault.line, fault.text);

    json_decref(root);
    return ok;
}

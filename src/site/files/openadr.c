/*
 * An event's intervals are laid out once, as its cycle. Its own duration, if it has one, then cuts
 * the cycle short or repeats it. The rules are those of the OpenADR 3.1 User Guide, 7.1 to 7.9.
 */
#include "site/files/openadr.h"

#include "base/text.h"
#include "site/files/openadr_fields.h"
#include "tables/json_fields.h"

enum { REPEATED_MAX = 10000 }; /* claims for one event: over a year of hourly limits */

struct reader {
    const char *path;
    struct grid_clock *clock;
    struct claims *claims;
    struct warnings *warnings;
    bool understood;   /* an event has had a limit, or been cancelled */
    char ignored[200]; /* types of payload, each between blanks */
};

struct event {
    const json_t *intervals;
    struct period period; /* the intervals' defaults */
    struct duration duration;
    double priority, unit_w;

    struct claims cycle;
    double start_s, end_s; /* of the cycle, with its intervals that hold no limit */
    double next_s;         /* where an interval without a start of its own goes */
};

#define warn_of(reader, text) warn((reader)->warnings, "%s: " text, (reader)->path)

static bool is_zero(struct duration duration)
{
    return duration.months == 0 && duration.seconds == 0;
}

static bool is_limit(const json_t *payload)
{
    return strcmp(text_at(payload, "type"), OPENADR_LIMIT) == 0;
}

/* Checks an interval's shape, and notes what its payloads are. */
static bool survey_interval(struct reader *reader, const json_t *interval, bool *has_limit,
                            struct error *error)
{
    const json_t *payloads;

    if (!openadr_check_object(interval, "the interval", error) ||
        !openadr_array(interval, "payloads", &payloads, error))
        return false;
    for (size_t i = 0; i < json_array_size(payloads); i++) {
        const json_t *payload = json_array_get(payloads, i);
        const char *type = text_at(payload, "type");

        if (!openadr_check_object(payload, "the payload", error))
            return false;
        if (!*type)
            return refuse(error, "a payload has no type (write \"type\": \"" OPENADR_LIMIT "\")");
        if (is_limit(payload))
            *has_limit = true;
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
    struct claim claim = {.end_s = start_s, .priority = event->priority};
    const json_t *values;

    if (!openadr_array(payload, "values", &values, error))
        return false;

    size_t count = json_array_size(values);
    if (count == 0)
        return refuse(error, OPENADR_LIMIT " has no values (write \"values\": [93])");
    if (count > 1 && isinf(end_s))
        return refuse(error, "%zu values cannot divide an endless interval (write one)", count);
    for (size_t i = 1; i <= count; i++) {
        claim.start_s = claim.end_s;
        claim.end_s = i == count ? end_s : start_s + (end_s - start_s) * (double)i / (double)count;
        if (!openadr_limit(json_array_get(values, i - 1), event->unit_w, &claim.limit_w, error) ||
            !claims_add(&event->cycle, claim, error))
            return false;
    }
    return true;
}

/* Fills in what an interval's own period leaves to its event, or to the interval before. */
static bool complete_period(const struct event *event, double now_s, struct period *period,
                            struct error *error)
{
    if (!isfinite(period->start_s) && !isnan(event->next_s))
        period->start_s = event->next_s;
    if (period->start_s == -INFINITY)
        period->start_s = now_s;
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

static bool read_interval(struct reader *reader, struct event *event, const json_t *interval,
                          struct error *error)
{
    const json_t *payloads = json_object_get(interval, "payloads");
    struct period period;

    if (!openadr_period(interval, reader->clock, &period, error) ||
        !complete_period(event, reader->clock->now_s, &period, error))
        return false;
    if (period.randomized || event->period.randomized)
        warn_of(reader, "randomizeStart is passed over, so limits start at the times given");
    if (is_zero(period.duration))
        warn_of(reader, "an interval whose duration is zero is taken as cancelled");

    event->next_s = duration_end_s(period.duration, period.start_s);
    if (event->next_s > period.start_s) {
        event->start_s = lesser(event->start_s, period.start_s);
        event->end_s = greater(event->end_s, event->next_s);
    }
    for (size_t i = 0; i < json_array_size(payloads); i++)
        if (is_limit(json_array_get(payloads, i)) &&
            !read_limits(event, json_array_get(payloads, i), period.start_s, event->next_s, error))
            return false;
    return true;
}

static bool add_cycle(struct reader *reader, const struct event *event, double shift_s,
                      double end_s, struct error *error)
{
    for (int i = 0; i < event->cycle.count; i++) {
        struct claim claim = event->cycle.items[i];

        claim.start_s += shift_s;
        claim.end_s = lesser(claim.end_s + shift_s, end_s);
        if (!claims_add(reader->claims, claim, error))
            return false;
    }
    return true;
}

/* Whether repeating the cycle only makes one limit last longer. */
static bool is_steady(const struct event *event)
{
    const struct claim *first = &event->cycle.items[0];

    return event->cycle.count == 1 && first->start_s == event->start_s &&
           first->end_s == event->end_s;
}

/* Where there is no room for more repeats, the lowest limit is sure to meet them all. */
static bool add_remainder(struct reader *reader, const struct event *event, double start_s,
                          double end_s, struct error *error)
{
    struct claim rest = {start_s, end_s, INFINITY, event->priority};

    if (start_s >= end_s)
        return true;
    for (int i = 0; i < event->cycle.count; i++)
        rest.limit_w = lesser(rest.limit_w, event->cycle.items[i].limit_w);
    warn(reader->warnings,
         "%s: an event's repeats are followed until %s, and then its lowest limit holds (write the "
         "file again before that)",
         reader->path, grid_date_text(start_s).text);
    return claims_add(reader->claims, rest, error);
}

/* Repeats that are over are left out, but for the one before now: a site may be ramping up. */
static bool add_event(struct reader *reader, const struct event *event, struct error *error)
{
    if (event->cycle.count == 0)
        return true;

    double end_s = isnan(event->duration.seconds) ? event->end_s
                                                  : duration_end_s(event->duration, event->start_s);
    if (end_s <= event->end_s)
        return add_cycle(reader, event, 0, end_s, error);
    if (is_steady(event))
        return claims_add(
            reader->claims,
            (struct claim){event->start_s, end_s, event->cycle.items[0].limit_w, event->priority},
            error);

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

static bool blame_interval(size_t index, struct error *error)
{
    error_prefix(error, "interval %zu", index + 1);
    return false;
}

static bool follow_event(struct reader *reader, const json_t *object, struct event *event,
                         struct error *error)
{
    if (!openadr_priority(object, &event->priority, error) ||
        !openadr_unit(object, &event->unit_w, error))
        return false;
    if (isnan(event->unit_w)) {
        warn_of(reader, "limits without units are taken as KW (give them in payloadDescriptors)");
        event->unit_w = 1000;
    }
    if (json_array_size(json_object_get(object, "targets")) > 0)
        warn_of(reader, "targets are passed over, so every event is taken as for this site");

    event->next_s = event->period.start_s;
    for (size_t i = 0; i < json_array_size(event->intervals); i++)
        if (!read_interval(reader, event, json_array_get(event->intervals, i), error))
            return blame_interval(i, error);
    return add_event(reader, event, error);
}

static bool read_event(struct reader *reader, const json_t *object, struct error *error)
{
    SCRATCH(scratch);
    struct event event = {.cycle.arena = &scratch, .start_s = INFINITY, .end_s = -INFINITY};
    bool has_limit = false;

    if (!openadr_check_object(object, "the event", error) ||
        !openadr_array(object, "intervals", &event.intervals, error) ||
        !openadr_period(object, reader->clock, &event.period, error) ||
        !openadr_duration(object, &event.duration, error))
        return false;
    for (size_t i = 0; i < json_array_size(event.intervals); i++)
        if (!survey_interval(reader, json_array_get(event.intervals, i), &has_limit, error))
            return blame_interval(i, error);

    bool cancelled = is_zero(event.duration) ||
                     (is_zero(event.period.duration) && json_array_size(event.intervals) == 0);
    reader->understood |= has_limit || cancelled;
    if (cancelled)
        warn_of(reader, "an event whose duration is zero is taken as cancelled");
    return cancelled || !has_limit || follow_event(reader, object, &event, error);
}

static bool read_events(struct reader *reader, const json_t *root, struct error *error)
{
    size_t count = json_is_array(root) ? json_array_size(root) : 1;

    for (size_t i = 0; i < count; i++)
        if (!read_event(reader, json_is_array(root) ? json_array_get(root, i) : root, error)) {
            error_prefix(error, "%s: event %zu", reader->path, i + 1);
            return false;
        }

    const char *ignored = text_trim(reader->ignored);
    if (count > 0 && !reader->understood)
        return refuse(error,
                      "%s: no event has intervals with an " OPENADR_LIMIT " payload%s%s (only that "
                      "type can be followed; write [] for no events)",
                      reader->path, *ignored ? ", only " : "", ignored);
    if (*ignored)
        warn(reader->warnings, "%s: these types of payload are passed over: %s", reader->path,
             ignored);
    return true;
}

bool openadr_parse(const char *path, const char *text, struct grid_clock *clock,
                   struct claims *claims, struct warnings *warnings, struct error *error)
{
    struct reader reader = {path, clock, claims, warnings, .ignored = " "};
    json_error_t fault;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    bool ok =
        root ? read_events(&reader, root, error)
             : refuse(error, "%s:%d: %s (write one OpenADR event in JSON, or an array of them)",
                      path, fault.line, fault.text);

    json_decref(root);
    return ok;
}

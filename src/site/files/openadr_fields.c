#include "site/files/openadr_fields.h"

#include <stdlib.h>

#include "base/quantity.h"
#include "base/text.h"
#include "tables/json_fields.h"

#define LIMIT_MAX_W 1e15

static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static void blame(const char *name, const json_t *value, const char *fault, struct error *error)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    error_set(error, true, "%s %.60s %s", name, text ? text : "", fault);
    free(text);
}

#define refuse_value(name, value, fault, error) (blame(name, value, fault, error), false)

bool openadr_check_object(const json_t *value, const char *what, struct error *error)
{
    return json_is_object(value) ||
           refuse_value(what, value, "is not an object (write it in { })", error);
}

bool openadr_array(const json_t *object, const char *key, const json_t **array, struct error *error)
{
    *array = member(object, key);
    return !*array || json_is_array(*array) ||
           refuse_value(key, *array, "is not an array (write it in [ ])", error);
}

bool openadr_duration(const json_t *object, struct duration *duration, struct error *error)
{
    const json_t *value = member(object, "duration");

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
    const json_t *value = member(object, "start");
    const char *text = text_at(object, "start");
    struct error fault;

    *start_s = value ? -INFINITY : NAN;
    if (!value || text_starts_with(text, "0001-"))
        return true;
    if (!json_is_string(value))
        return refuse_value("start", value, "is not a string (write \"2026-07-01T14:00:00Z\")",
                            error);
    return grid_date_read(text, clock, start_s, &fault) || refuse(error, "start %s", fault.text);
}

bool openadr_period(const json_t *object, struct grid_clock *clock, struct period *period,
                    struct error *error)
{
    const json_t *value = member(object, "intervalPeriod");

    if (value && !openadr_check_object(value, "intervalPeriod", error))
        return false;
    period->randomized = strpbrk(text_at(value, "randomizeStart"), "123456789") != NULL;
    if (read_start(value, clock, &period->start_s, error) &&
        openadr_duration(value, &period->duration, error))
        return true;
    error_prefix(error, "intervalPeriod");
    return false;
}

bool openadr_priority(const json_t *event, double *priority, struct error *error)
{
    const json_t *value = member(event, "priority");

    *priority = value ? number_at(event, "priority") : INFINITY;
    return (*priority >= 0 && *priority == floor(*priority)) ||
           refuse_value("priority", value, "is not a whole number (write 0 or more)", error);
}

bool openadr_unit(const json_t *event, double *unit_w, struct error *error)
{
    const json_t *descriptors;

    *unit_w = NAN;
    if (!openadr_array(event, "payloadDescriptors", &descriptors, error))
        return false;
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *descriptor = json_array_get(descriptors, i);
        const json_t *units = member(descriptor, "units");
        const struct unit *unit = unit_find(WATTS, text_at(descriptor, "units"));

        if (!units || strcmp(text_at(descriptor, "payloadType"), OPENADR_LIMIT) != 0)
            continue;
        if (!unit)
            return refuse_value("payloadDescriptors: units", units,
                                "cannot be converted to watts (write \"KW\", \"W\" or \"MW\")",
                                error);
        if (!isnan(*unit_w) && *unit_w != unit_scale(unit))
            return refuse_value("payloadDescriptors: units", units,
                                "are the second for " OPENADR_LIMIT " (keep one)", error);
        *unit_w = unit_scale(unit);
    }
    return true;
}

bool openadr_limit(const json_t *value, double unit_w, double *limit_w, struct error *error)
{
    *limit_w = json_number_value(value) * unit_w;
    if (!json_is_number(value) || *limit_w < 0)
        return refuse_value("the limit", value, "is not a number from 0 up (write 93 or 92.5)",
                            error);
    return *limit_w <= LIMIT_MAX_W ||
           refuse_value("the limit", value, "is too large (write 93 or 92.5)", error);
}

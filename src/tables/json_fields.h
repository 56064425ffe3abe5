/* Members of a JSON object that a file may leave out or give another type. */
#pragma once

#include <jansson.h>
#include <math.h>

/* The number under `key`, or NAN. */
static inline double number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* The string under `key`, or an empty one. */
static inline const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

/* Helpers to build and read JSON. Those that return JSON return NULL if memory runs out. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "base/stats.h"

enum { RESULT_VERSION = 1 };

/* Like json_pack for an object's members, after the version and basis that open every result. */
#define json_result(basis, format, ...) \
    json_pack("{si ss " format "}", "version", RESULT_VERSION, "basis", basis, __VA_ARGS__)

json_t *number_or_null(double value);   /* null unless it is finite */
json_t *positive_or_null(double value); /* and above 0 */
json_t *count_or_null(long count);      /* null for 0 */

json_t *json_of_estimate(struct estimate estimate);
json_t *json_of_tally(const struct tally *tally); /* the estimate of its mean */

/* Appends `item` to `array`, or frees both and returns NULL. */
json_t *json_append(json_t *array, json_t *item);

/* The same for a member of an object. */
json_t *json_put(json_t *object, const char *key, json_t *value);

/* These take ownership of `result`, which may be NULL. */
json_t *json_with_warnings(json_t *result, const struct warnings *warnings);
bool json_print(FILE *out, json_t *result);
bool json_write(const char *path, json_t *result, struct error *error);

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

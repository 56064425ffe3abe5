/* What the readers and writers of messages share. */
#pragma once

#include <math.h>

#include "base/message.h"

enum { CLOCK_MAX_MHZ = 100000 };

#define TIME_MAX_S 1e6

/* Takes ownership of `body`, and adds the version and the type. */
json_t *message_make(enum message_type type, json_t *body);

/* A number within a range, or NAN. */
static inline double number_in(const json_t *value, double least, double most)
{
    double number = json_number_value(value);

    return json_is_number(value) && number >= least && number <= most ? number : NAN;
}

static inline double amount_at(const json_t *message, const char *key)
{
    return number_in(json_object_get(message, key), 0, 1e15);
}

/* A whole number from 0 to `most`, or -1. */
static inline long count_in(const json_t *value, long most)
{
    json_int_t count = json_integer_value(value);

    return json_is_integer(value) && count >= 0 && count <= most ? (long)count : -1;
}

static inline int count_at(const json_t *message, const char *key, int most)
{
    return (int)count_in(json_object_get(message, key), most);
}

/*
 * The members of OpenADR's objects, by type. One that is null counts as absent, as servers write
 * it. An error names the member, its value and the allowed form.
 */
#pragma once

#include <jansson.h>

#include "site/files/grid_time.h"
#include "tables/duration.h"

#define OPENADR_LIMIT "IMPORT_CAPACITY_LIMIT"

/* An intervalPeriod. */
struct period {
    double start_s;           /* NAN if absent, and -INFINITY for the year 0001 */
    struct duration duration; /* its seconds are NAN if it is absent */
    bool randomized;
};

/* Gives NULL, which jansson takes as empty, for one that is absent. */
bool openadr_array(const json_t *object, const char *key, const json_t **array,
                   struct error *error);

/* The seconds are NAN if the object has none. */
bool openadr_duration(const json_t *object, struct duration *duration, struct error *error);

bool openadr_period(const json_t *object, struct grid_clock *clock, struct period *period,
                    struct error *error);

/* INFINITY if the event has none. */
bool openadr_priority(const json_t *event, double *priority, struct error *error);

/* What one of the event's limits is in watts, or NAN if it does not say. */
bool openadr_unit(const json_t *event, double *unit_w, struct error *error);

bool openadr_limit(const json_t *value, double unit_w, double *limit_w, struct error *error);

/* Refuses a value that is no object. `what` is like "an event". */
bool openadr_check_object(const json_t *value, const char *what, struct error *error);

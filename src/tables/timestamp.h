/* Dates and times of day, as logs write them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/quantity.h"

#define DAY_S 86400.0

/* What one log's earlier timestamps have shown. A zeroed calendar has seen none. */
struct calendar {
    bool undated; /* one had no date, or one whose day cannot be told from its month */
    bool local;   /* one did not say how far it is from UTC */
    bool named;   /* one gave only the name of its zone */
    bool begun;
    double first_days[2]; /* of the first, read with the day first and with the month first */
    double last_s, wrapped_s;

    /* The latest timestamp without its fraction, as a cache: the next often starts the same. */
    char second[32];
    size_t second_length;
    double second_s;
};

/*
 * Reads seconds since 1970, taking a time without a zone as UTC. Times without a date count from
 * the first one's midnight. A plain number is not a timestamp.
 */
bool timestamp_read(const char *text, struct calendar *calendar, double *time_s);

bool timestamp_is_valid(const char *text);

/* Times that are numbers count from 1970 if they lie between these. */
#define EARLIEST_DATE_S 1e9
#define LATEST_DATE_S 4e9

/* A number that is a time: in `unit`, or if that is NULL in whichever makes it such a date. */
double timestamp_of_number(double number, const struct unit *unit);

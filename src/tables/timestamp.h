/* Dates and times of day, as logs write them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/quantity.h"

#define DAY_S 86400.0

enum date_order { DAY_FIRST, MONTH_FIRST };

/* What one log's earlier timestamps have shown. A zeroed calendar has seen none. */
struct calendar {
    bool undated; /* one had no date */
    bool local;   /* one did not say how far it is from UTC */
    bool named;   /* one gave only the name of its zone */
    bool begun;
    double last_s, wrapped_s; /* of times without a date */

    /*
     * A date such as 01/07/2026 is read with the day first until another one shows the order. If
     * the month comes first after all, every time that is read lacks `shift_s`.
     */
    bool needs_order, knows_order;
    enum date_order order;
    double first_s[2]; /* the first such date, in each order */
    double shift_s;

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

static inline bool calendar_is_ambiguous(const struct calendar *calendar)
{
    return calendar->needs_order && !calendar->knows_order &&
           calendar->first_s[DAY_FIRST] != calendar->first_s[MONTH_FIRST];
}

/* Whether the times so far count from 1970. */
static inline bool calendar_is_dated(const struct calendar *calendar)
{
    return !calendar->undated && !calendar_is_ambiguous(calendar);
}

/* Times that are numbers count from 1970 if they lie between these. */
#define EARLIEST_DATE_S 1e9
#define LATEST_DATE_S 4e9

/* A number that is a time: in `unit`, or if that is NULL in whichever makes it such a date. */
double timestamp_of_number(double number, const struct unit *unit);

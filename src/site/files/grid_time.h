/* Times and durations in grid events. Unlike a log's, each time must be unambiguous by itself. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/*
 * An event's origin is what "now" and "+30s" count from. It is the time of the first file that held
 * the event, so rewriting or copying the file does not start it again. Origins are kept in JSON
 * objects, under a hash of each event's content.
 */
struct grid_clock {
    double now_s, written_s;
    const json_t *known; /* the origins from earlier files; may be NULL */
    json_t *origins;     /* gains those of this file's events */

    uint64_t event, text; /* hashes of the event that is being read, and of the whole file */
    bool took_local;      /* a time had no zone */
};

double grid_origin_s(struct grid_clock *clock);

/* Each error's text starts with the quoted value. */

/* A date and time, in seconds since 1970. One without a zone is local. */
bool grid_date_read(const char *text, struct grid_clock *clock, double *time_s,
                    struct error *error);

/* A date and time, a count since 1970, "now", or an offset such as "+30s". */
bool grid_time_read(const char *text, struct grid_clock *clock, double *time_s,
                    struct error *error);

struct date_text {
    char text[32];
};

/* In ISO 8601 and UTC, for messages. */
struct date_text grid_date_text(double time_s);

/* An ISO 8601 duration, such as "PT1H30M". Months are kept apart, since their lengths vary. */
struct duration {
    double months, seconds;
};

bool duration_parse(const char *text, struct duration *duration);

/* By the calendar of UTC. Whatever lies beyond the year 9999 is INFINITY. */
double duration_end_s(struct duration duration, double start_s);

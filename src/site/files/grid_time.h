/* Times and durations in grid events. Unlike a log's, each time must be unambiguous by itself. */
#pragma once

#include "base/error.h"

struct grid_clock {
    double now_s;
    bool took_local; /* a time had no zone */
};

/* Each error's text starts with the quoted value. */

/* A date and time, in seconds since 1970. One without a zone is local. */
bool grid_date_read(const char *text, struct grid_clock *clock, double *time_s,
                    struct error *error);

/* A date and time, a count since 1970, "now", or an offset from now such as "+30s". */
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

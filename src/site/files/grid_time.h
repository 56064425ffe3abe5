/* Times in a file of grid events. Unlike a log's, each must name one moment by itself. */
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

/* That, or a count since 1970, "now", or an offset from now such as "+30s". */
bool grid_time_read(const char *text, struct grid_clock *clock, double *time_s,
                    struct error *error);

struct date_text {
    char text[32];
};

/* In ISO 8601 and UTC, for messages. */
struct date_text grid_date_text(double time_s);

/* Time zones, for files whose times are those of a local clock. */
#pragma once

#include <stdbool.h>

/* Reads "UTC", "+2", "GMT-7", "+0530" or "+05:30", as the seconds by which it is ahead of UTC. */
bool zone_read_offset(const char *text, double *ahead_s);

/* A zeroed zone is unknown. */
struct zone {
    char rule[96]; /* a value for TZ */
};

/* Reads an offset, a name such as "Europe/Berlin", or one such as "CET" or "EDT" with summer time.
 */
bool zone_find(const char *text, struct zone *zone);

/*
 * When a zone's clocks show some time, in seconds since 1970. The two differ in the hour that
 * autumn repeats. For a time that spring skips, both are by the clock that was left.
 */
struct moment {
    double first_s, last_s;
    bool skipped;
    bool local; /* it is still the clock's time, read as if that were UTC */
};

/* Converts those that are local. It sets TZ for a while, so no other thread may be running. */
void zone_convert(const struct zone *zone, struct moment *moments, int count);

/* Whether two zones' clocks are the same in winter or in summer. It sets TZ likewise. */
bool zones_ever_agree(const struct zone *a, const struct zone *b);

/* A time as the clocks of this process's own zone show it. */
struct local_time {
    char date[32], time[16];   /* "2026-07-01" and "14:00:00" */
    char offset[16], zone[24]; /* "-07:00" and "UTC-07:00"; or "+00:00" and "UTC" */
    double ahead_s;
};

struct local_time local_time_of(double time_s);

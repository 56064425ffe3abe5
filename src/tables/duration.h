/* ISO 8601 durations, such as "PT1H30M". */
#pragma once

#include <stdbool.h>

/* Months are kept apart, since their length depends on when they start. */
struct duration {
    double months, seconds;
};

bool duration_parse(const char *text, struct duration *duration);

/* By the calendar of UTC. Whatever lies beyond the year 9999 is INFINITY. */
double duration_end_s(struct duration duration, double start_s);

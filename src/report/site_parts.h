/* What a site's status and its history have in common. Times are shown by the local clock. */
#pragma once

#include "report/document.h"

/* "2026-07-01 14:00:00 UTC-07:00". */
struct phrase phrase_of_clock(double time_s);

/* "2026-07-01 14:00:00 to 17:00:00 UTC-07:00", from an object's `start_s` and `end_s`. */
struct phrase phrase_of_span(const json_t *span);

/* Draws `points`, as in a result's `history`, and shades the result's `events` and `gaps`. */
void add_power_chart(struct document *document, const json_t *result, const json_t *points);

/* A terminal shows only the first rows of a long list. */
static inline enum medium medium_for(size_t row)
{
    return row < 30 ? EVERYWHERE : PAGE;
}

static inline struct phrase watts(const json_t *fields, const char *key)
{
    return phrase_of(number_at(fields, key), "W");
}

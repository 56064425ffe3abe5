#include "site/files/grid_time.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "tables/timestamp.h"

#define DATE_FORM "2026-07-01T14:00:00Z or 2026-07-01T07:00-07:00"

enum { ORIGINS_MAX = 2000 }; /* after so many, a file's other events share one */

double grid_origin_s(struct grid_clock *clock)
{
    char key[24];

    text_format(key, sizeof key, "%016" PRIx64, clock->event);
    if (!json_object_get(clock->origins, key) && json_object_size(clock->origins) >= ORIGINS_MAX)
        text_format(key, sizeof key, "%016" PRIx64, clock->text);

    const json_t *known = json_object_get(clock->known, key);
    double origin_s =
        json_is_number(known) ? json_number_value(known) : lesser(clock->written_s, clock->now_s);

    json_object_set_new(clock->origins, key, json_real(origin_s));
    return origin_s;
}

/* The moment at which local clocks show what clocks in UTC show at `time_s`. */
static double as_local(double time_s)
{
    time_t whole = (time_t)floor(time_s);
    struct tm parts = {0};

    gmtime_r(&whole, &parts);
    parts.tm_isdst = -1;
    return (double)mktime(&parts) + (time_s - (double)whole);
}

/* Returns what is wrong with the text, or NULL. */
static const char *convert_date(const char *text, struct grid_clock *clock, double *time_s)
{
    struct calendar calendar = {0};
    char capitals[64]; /* RFC 3339 allows "t" and "z" */
    bool fits = TEXT_COPY(capitals, text);

    for (char *at = capitals; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (!fits || !timestamp_read(capitals, &calendar, time_s))
        return "is not a date and time";
    if (!calendar_is_dated(&calendar))
        return "has a missing or ambiguous date";
    if (calendar.named)
        return "names its zone, but not how far that is from UTC";
    if (calendar.local)
        *time_s = as_local(*time_s);
    clock->took_local |= calendar.local;
    return NULL;
}

bool grid_date_read(const char *text, struct grid_clock *clock, double *time_s, struct error *error)
{
    const char *fault = convert_date(text, clock, time_s);

    return !fault || refuse(error, "\"%.60s\" %s (write " DATE_FORM ")", text, fault);
}

/* "1.78E+09" is what a spreadsheet leaves of a count, and may be weeks out. */
static bool read_count(const char *text, double *time_s)
{
    struct error unused;
    char *rest;
    double number = strtod(text, &rest);

    if (strpbrk(text, "eExX") || (*rest && !quantity_parse(text, NUMBER, &number, &unused)))
        return false;
    *time_s = timestamp_of_number(number, NULL);
    return *time_s >= EARLIEST_DATE_S && *time_s < LATEST_DATE_S;
}

static bool read_offset(const char *text, struct grid_clock *clock, double *time_s)
{
    struct error unused;
    double offset_s = 0;

    if (strncasecmp(text, "now", 3) == 0)
        text += 3 + strspn(text + 3, " ");
    else if (*text != '+')
        return false;
    if (*text && (*text != '+' || !quantity_parse(text + 1, SECONDS, &offset_s, &unused)))
        return false;
    *time_s = grid_origin_s(clock) + offset_s;
    return true;
}

bool grid_time_read(const char *text, struct grid_clock *clock, double *time_s, struct error *error)
{
    if (read_count(text, time_s) || read_offset(text, clock, time_s))
        return true;

    const char *fault = convert_date(text, clock, time_s);
    return !fault ||
           refuse(error,
                  "\"%.60s\" %s (write " DATE_FORM ", seconds since 1970, now, +30s, +5min or +2h)",
                  text, fault);
}

struct date_text grid_date_text(double time_s)
{
    struct date_text date = {""};
    time_t whole = (time_t)time_s;
    struct tm parts;

    if (gmtime_r(&whole, &parts))
        strftime(date.text, sizeof date.text, "%FT%TZ", &parts);
    return date;
}

#define YEAR_10000_S 253402300800.0

/* In the order in which they must be written. */
static const struct part {
    char letter;
    bool after_t;
    struct duration one;
} parts[] = {
    {'Y', false, {12, 0}},    {'M', false, {1, 0}},   {'W', false, {0, 7 * DAY_S}},
    {'D', false, {0, DAY_S}}, {'H', true, {0, 3600}}, {'M', true, {0, 60}},
    {'S', true, {0, 1}},
};

/* Returns what follows the number. */
static const char *scan_number(const char *text, double *number)
{
    double scale = 1;

    for (*number = 0; is_digit(*text); text++)
        *number = lesser(10 * *number + (*text - '0'), YEAR_10000_S);
    if ((*text == '.' || *text == ',') && is_digit(text[1]))
        for (text++; is_digit(*text); text++) {
            scale /= 10;
            *number += scale * (*text - '0');
        }
    return text;
}

bool duration_parse(const char *text, struct duration *duration)
{
    bool after_t = false, complete = false;

    *duration = (struct duration){0};
    if (*text++ != 'P')
        return false;
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (part->after_t && !after_t && *text == 'T') {
            text++;
            after_t = true;
            complete = false;
        }
        double number;
        const char *letter = scan_number(text, &number);

        if (is_digit(*text) && *letter == part->letter && part->after_t == after_t) {
            duration->months += number * part->one.months;
            duration->seconds += number * part->one.seconds;
            text = letter + 1;
            complete = true;
        }
    }
    return complete && !*text && duration->months == floor(duration->months);
}

/* A month after the 31st of January is the last day of February. */
static double add_months(double start_s, int months)
{
    time_t whole = (time_t)floor(start_s);
    struct tm date = {0};

    gmtime_r(&whole, &date);
    int day = date.tm_mday;
    date.tm_mon += months;
    double end_s = (double)timegm(&date) + (start_s - (double)whole);
    return date.tm_mday == day ? end_s : end_s - date.tm_mday * DAY_S;
}

double duration_end_s(struct duration duration, double start_s)
{
    if (start_s >= YEAR_10000_S || duration.months >= 12 * 9999)
        return INFINITY;

    double end_s = add_months(start_s, (int)duration.months) + duration.seconds;
    return end_s < YEAR_10000_S ? end_s : INFINITY;
}

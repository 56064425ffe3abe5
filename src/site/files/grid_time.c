#include "site/files/grid_time.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "tables/timestamp.h"

#define DATE_FORM "2026-07-01T14:00:00Z or 2026-07-01T07:00-07:00"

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
    if (calendar.undated)
        return "leaves its date in doubt";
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

static bool read_offset(const char *text, double now_s, double *time_s)
{
    struct error unused;
    double offset_s = 0;

    if (strncasecmp(text, "now", 3) == 0)
        text += 3 + strspn(text + 3, " ");
    else if (*text != '+')
        return false;
    if (*text && (*text != '+' || !quantity_parse(text + 1, SECONDS, &offset_s, &unused)))
        return false;
    *time_s = now_s + offset_s;
    return true;
}

bool grid_time_read(const char *text, struct grid_clock *clock, double *time_s, struct error *error)
{
    if (read_count(text, time_s) || read_offset(text, clock->now_s, time_s))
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

/* strptime reads the date and the clock. It knows no fractions of a second, nor names of zones. */
#include "tables/timestamp.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

/* A date that may have either order has a format for each. */
static const char *const date_formats[][2] = {
    {"%Y/%m/%d"},
    {"%Y-%m-%d"},
    {"%Y_%m_%d"},
    {"%Y.%m.%d"},
    {"%Y%m%d"},
    {"%d/%m/%Y", "%m/%d/%Y"},
    {"%d-%m-%Y", "%m-%d-%Y"},
    {"%d/%m/%y", "%m/%d/%y"},
    {"%d-%m-%y", "%m-%d-%y"},
    {"%d.%m.%Y"},
    {"%d.%m.%y"},
    {"%Y-%b-%d"},
    {"%d-%b-%Y"},
    {"%d-%b-%y"},
    {"%d %b %Y"},
    {"%b %d, %Y"},
    {"%b %d %Y"},
};

static const char *const clock_formats[] = {"%H:%M:%S", "%H-%M-%S", "%H_%M_%S", "%H.%M.%S",
                                            "%H:%M",    "24:%M:%S", "24:%M"};

static const char *skip_blanks(const char *text)
{
    while (*text == ',' || text_space_length(text))
        text += max_int(text_space_length(text), 1);
    return text;
}

/* NAN for a day that does not exist. */
static double midnight_s(struct tm date)
{
    int day = date.tm_mday;
    double time_s = (double)timegm(&date);

    return time_s >= 0 && date.tm_mday == day ? time_s : NAN;
}

/* Gives the date's midnight in each order, and returns what follows it; or NULL. */
static const char *take_date(const char *text, double days_s[static 2], bool *needs_order)
{
    for (int i = 0; i < COUNT_OF(date_formats); i++) {
        const char *found = NULL;

        if (is_digit(*text) == (date_formats[i][0][1] == 'b'))
            continue;

        for (enum date_order order = DAY_FIRST; order <= MONTH_FIRST; order++) {
            struct tm date = {0};
            const char *format = date_formats[i][order];
            const char *rest = format ? strptime(text, format, &date) : NULL;

            days_s[order] = rest ? midnight_s(date) : NAN;
            found = isnan(days_s[order]) ? found : rest;
        }
        *needs_order = date_formats[i][MONTH_FIRST];
        if (found)
            return found;
    }
    return NULL;
}

/* The first date that differs from the first of all shows the order: that in which it is nearer. */
static double choose_day_s(const double days_s[static 2], struct calendar *calendar)
{
    const double *first_s = calendar->first_s;

    if (!calendar->needs_order)
        memcpy(calendar->first_s, days_s, sizeof calendar->first_s);

    double by_day_s = fabs(days_s[DAY_FIRST] - first_s[DAY_FIRST]);
    double by_month_s = fabs(days_s[MONTH_FIRST] - first_s[MONTH_FIRST]);
    if (!calendar->knows_order && by_day_s != by_month_s) {
        calendar->knows_order = true;
        calendar->order = isnan(by_day_s) || by_month_s < by_day_s ? MONTH_FIRST : DAY_FIRST;
        if (calendar->needs_order)
            calendar->shift_s = first_s[calendar->order] - first_s[DAY_FIRST];
    }
    calendar->needs_order = true;
    return days_s[calendar->order] - calendar->shift_s;
}

static double take_fraction(const char **text)
{
    const char *at = *text;
    int64_t digits = 0, scale = 1;

    if ((*at != '.' && *at != ',' && *at != ':') || !is_digit(at[1]))
        return 0;
    for (at++; is_digit(*at); at++)
        if (scale < INT64_C(1000000000000)) {
            digits = 10 * digits + (*at - '0');
            scale *= 10;
        }
    *text = at;
    return (double)digits / (double)scale;
}

/* Returns seconds into the day, or NAN. */
static double take_clock(const char **text, const char *format)
{
    struct tm clock = {.tm_hour = *format == '%' ? 0 : 24};
    const char *rest = strptime(*text, format, &clock);

    if (!rest || (*rest == ':' && !strchr(format, 'S')))
        return NAN;

    double fraction_s = take_fraction(&rest);
    const char *half = skip_blanks(rest);
    bool afternoon = strncasecmp(half, "PM", 2) == 0;
    if (afternoon || strncasecmp(half, "AM", 2) == 0) {
        clock.tm_hour = clock.tm_hour % 12 + 12 * afternoon;
        rest = half + 2;
    }
    *text = rest;
    return 3600 * clock.tm_hour + 60 * clock.tm_min + clock.tm_sec + fraction_s;
}

static double take_clock_after_date(const char **text)
{
    *text = skip_blanks(*text);
    *text += **text == 'T' || **text == '_' || **text == '-';

    size_t digits = strspn(*text, DIGITS);
    double clock_s = digits < 4 ? NAN : take_clock(text, digits == 4 ? "%H%M" : "%H%M%S");
    for (int i = 0; i < COUNT_OF(clock_formats) && isnan(clock_s); i++)
        clock_s = take_clock(text, clock_formats[i]);
    return clock_s;
}

/* Returns the seconds ahead of UTC. A zone's name says too little, so it counts for none. */
static double take_zone(const char **text, struct calendar *calendar)
{
    const char *name = skip_blanks(*text), *at = name;
    struct tm zone = {0};

    while (at < name + 5 && isalpha((unsigned char)*at))
        at++;

    const char *rest = *at == '+' || *at == '-' ? strptime(at, "%z", &zone) : NULL;
    bool known =
        rest || *name == 'Z' || text_starts_with(name, "UTC") || text_starts_with(name, "GMT");
    calendar->local |= !known;
    calendar->named |= !known && at > name;
    for (*text = skip_blanks(rest ? rest : at); rest && isupper((unsigned char)**text);)
        ++*text;
    return (double)zone.tm_gmtoff;
}

/* Spreadsheets cut a precise time down to "16:34.3". A plain "16:34" could be in either unit. */
static bool read_time_of_day(const char *text, struct calendar *calendar, double *time_s)
{
    bool has_hours = strchr(text, ':') != strrchr(text, ':');
    double cycle_s = has_hours ? DAY_S : 3600;

    if (!has_hours && !strpbrk(text, ".,"))
        return false;

    double clock_s = take_clock(&text, has_hours ? "%H:%M:%S" : "%M:%S");
    if (isnan(clock_s) || *text)
        return false;
    if (calendar->begun && calendar->last_s - clock_s > cycle_s / 2)
        calendar->wrapped_s += cycle_s;
    calendar->undated = true;
    calendar->last_s = clock_s;
    *time_s = calendar->wrapped_s + clock_s;
    return true;
}

/* "2 days 03:00:00", as pandas writes it. */
static bool read_time_span(const char *text, struct calendar *calendar, double *time_s)
{
    double days = strtod(text, NULL);

    text += strspn(text, DIGITS);
    text += strspn(text, " days,");
    *time_s = days * DAY_S + take_clock(&text, "%H:%M:%S");
    calendar->undated = true;
    return *time_s >= 0 && *time_s < LATEST_DATE_S && !*text;
}

/* `date` and nvidia-smi put the year last, and syslog leaves it out. 1972 has a leap day. */
static bool read_year_last(const char *text, struct calendar *calendar, double *time_s)
{
    struct tm date = {.tm_year = 72};

    text = strptime(text, "%b %d", &date);
    if (!text)
        return false;
    *time_s = take_clock_after_date(&text);
    *time_s -= take_zone(&text, calendar);
    calendar->undated |= !*text;
    text = *text ? strptime(text, "%Y", &date) : text;
    *time_s += midnight_s(date);
    return text && !*text && !isnan(*time_s);
}

static bool read_whole(const char *text, struct calendar *calendar, double *time_s)
{
    size_t digits = strspn(text, DIGITS);
    struct tm unused = {0};
    double days_s[2];
    bool needs_order;

    if (digits > 0 && text[digits] == ':')
        return read_time_of_day(text, calendar, time_s);
    if (digits > 0 && text_starts_with(text + digits, " day"))
        return read_time_span(text, calendar, time_s);
    if (digits > 4 && digits != strlen("YYYYMMDD") && digits != strlen("YYYYMMDDhhmmss"))
        return false;

    const char *after_weekday = digits ? NULL : strptime(text, "%a", &unused);
    text = after_weekday ? skip_blanks(after_weekday) : text;

    const char *rest = take_date(text, days_s, &needs_order);
    if (!rest)
        return read_year_last(text, calendar, time_s);
    *time_s = take_clock_after_date(&rest);
    *time_s -= take_zone(&rest, calendar);
    if (*rest || isnan(*time_s))
        return false;
    *time_s += needs_order ? choose_day_s(days_s, calendar) : days_s[0];
    return !isnan(*time_s);
}

bool timestamp_read(const char *text, struct calendar *calendar, double *time_s)
{
    size_t length = calendar->second_length;

    if (length && strncmp(text, calendar->second, length) == 0) {
        const char *rest = text + length;
        *time_s = calendar->second_s + take_fraction(&rest);
        if (!*rest)
            return true;
    }

    struct calendar after = *calendar;
    if (!read_whole(text, &after, time_s))
        return false;
    *calendar = after;
    calendar->begun = true;

    const char *colon = strrchr(text, ':'), *rest = colon ? strchr(colon, '.') : NULL;
    length = rest ? (size_t)(rest - text) : 0;
    calendar->second_length = 0;
    if (rest && length <= sizeof calendar->second) {
        calendar->second_s = round(*time_s - take_fraction(&rest));
        calendar->second_length = *rest ? 0 : length;
        memcpy(calendar->second, text, length);
    }
    return true;
}

bool timestamp_is_valid(const char *text)
{
    struct calendar calendar = {0};
    double unused;

    return strlen(text) >= strlen("0:00.0") && timestamp_read(text, &calendar, &unused);
}

double timestamp_of_number(double number, const struct unit *unit)
{
    if (unit || number < LATEST_DATE_S)
        return number * unit_scale(unit);
    for (int exponent = 3; exponent <= 9; exponent += 3) {
        double time_s = number / pow(10, exponent);
        if (time_s >= EARLIEST_DATE_S && time_s < LATEST_DATE_S)
            return time_s;
    }
    return number;
}

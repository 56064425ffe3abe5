#include "tables/timestamp.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"

/* Takes up to `most` digits, and returns their value or -1. */
static int take_digits(const char **text, int most)
{
    int value = 0;

    if (!is_digit(**text))
        return -1;
    for (; most > 0 && is_digit(**text); most--)
        value = 10 * value + *(*text)++ - '0';
    return value;
}

static bool take_one_of(const char **text, const char *marks)
{
    for (; *marks; marks++)
        if (**text == *marks)
            return ++*text;
    return false;
}

static void skip_blanks(const char **text)
{
    while (**text == ',' || text_space_length(*text))
        *text += max_int(text_space_length(*text), 1);
}

/* A date without a year is put in 1970, and may be a leap day. */
static int days_in_month(int year, int month)
{
    return month == 2 ? 28 + (year % 4 == 0 || year == 1970) : 30 + (month + month / 8) % 2;
}

/* With the year starting in March, the leap day comes last and months go in a pattern of five. */
static double days_since_1970(int year, int month, int day)
{
    if (year < 1 || month < 1 || month > 12 || day < 1 || day > days_in_month(year, month))
        return NAN;
    year -= month <= 2;
    int days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * ((month + 9) % 12) + 2) / 5;
    return days + day - 719469;
}

/* Takes a word whose first three letters are among `names`, and returns its number from 1, or 0. */
static int take_name(const char **text, const char *names)
{
    for (int i = 0; isalpha((unsigned char)**text) && *names; names += 3, i++)
        if (strncasecmp(*text, names, 3) == 0) {
            while (isalpha((unsigned char)**text))
                ++*text;
            return i + 1;
        }
    return 0;
}

static int take_month(const char **text)
{
    int month = take_name(text, "janfebmaraprmayjunjulaugsepoctnovdec");

    return month ? month : take_digits(text, 2);
}

static int full_year(int year)
{
    return year >= 0 && year < 100 ? 2000 + year : year;
}

struct date {
    int year, month, day; /* the year is 0 if it is missing, or yet to come */
    bool swappable;       /* the month could be the day */
};

/* "Dec 25", "Dec 25, 2026" */
static bool take_date_from_month(const char **text, struct date *date)
{
    date->month = take_month(text);
    take_one_of(text, ".");
    skip_blanks(text);
    date->day = take_digits(text, 2);
    skip_blanks(text);
    if (strspn(*text, "0123456789") == 4)
        date->year = take_digits(text, 4);
    return true;
}

static bool take_date(const char **text, struct date *date)
{
    const char *start = *text;

    if (!is_digit(*start))
        return take_date_from_month(text, date);

    int first = take_digits(text, 4);
    if (*text - start == 4) { /* "2026-12-25", "20261225" */
        take_one_of(text, "-/._");
        date->year = first;
        date->month = take_month(text);
        take_one_of(text, "-/._");
        date->day = take_digits(text, 2);
        return true;
    }
    /* "25.12.2026", "12/25/26", "25 Dec 2026" */
    if (!take_one_of(text, "-/. "))
        return false;
    date->swappable = (*text)[-1] != '.' && is_digit(**text);
    date->day = first;
    date->month = take_month(text);
    if (!take_one_of(text, "-/. "))
        return false;
    date->year = full_year(take_digits(text, 4));
    return date->year > 0;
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

/* Returns seconds into the day, or NAN. Spreadsheets cut a precise time down to "16:34.3". */
static double take_clock(const char **text, bool dated, double *cycle_s)
{
    const char *start = *text, *marks = dated ? ":-." : ":";
    int hour = take_digits(text, 2);
    if (dated && **text == ':') /* in "08:00-07:00", the dash starts a zone */
        marks = ":.";
    bool marked = take_one_of(text, marks);
    int minute = take_digits(text, 2);

    if (hour < 0 || minute < 0 || minute > 59 || (!marked && !(dated && *text - start == 4)))
        return NAN;
    if (!dated && **text == '.') {
        *cycle_s = 3600;
        return 60 * hour + minute + take_fraction(text);
    }
    int second = take_one_of(text, marked ? marks : "") || !marked ? take_digits(text, 2) : 0;
    double fraction = take_fraction(text);

    const char *after = *text;
    skip_blanks(&after);
    char half = (char)(*after | 0x20);
    if ((half == 'a' || half == 'p') && (after[1] | 0x20) == 'm') {
        hour = hour % 12 + (half == 'p' ? 12 : 0);
        *text = after + 2;
    }
    return hour > 24 || second < 0 || second > 60 ? NAN
                                                  : 3600 * hour + 60 * minute + second + fraction;
}

/* Returns the seconds ahead of UTC. A zone's name says too little, so it counts for none. */
static double take_zone(const char **text, bool *known)
{
    skip_blanks(text);
    *known = **text == 'Z' || strncmp(*text, "UTC", 3) == 0 || strncmp(*text, "GMT", 3) == 0;
    for (int letters = 0; letters < 5 && isalpha((unsigned char)**text); letters++)
        ++*text;
    if (!take_one_of(text, "+-"))
        return 0;

    *known = true;
    int sign = (*text)[-1] == '-' ? -1 : 1, hours = take_digits(text, 2);
    take_one_of(text, ":");
    int minutes = max_int(take_digits(text, 2), 0);
    skip_blanks(text);
    while (isupper((unsigned char)**text))
        ++*text;
    return hours < 0 ? NAN : sign * (3600.0 * hours + 60 * minutes);
}

/* Of "01/02/2026", a log needs only the days since its first date: the fewer, of two readings. */
static double count_days(struct date date, struct calendar *calendar)
{
    double days[2] = {days_since_1970(date.year, date.month, date.day), NAN};
    const double *first = calendar->first_days;

    if (!date.swappable)
        return days[0];
    days[1] = days_since_1970(date.year, date.day, date.month);
    if (isnan(days[0]) && isnan(days[1]))
        return NAN;
    if (!calendar->begun) {
        memcpy(calendar->first_days, days, sizeof days);
        calendar->undated |= !isnan(days[0] - days[1]) && days[0] != days[1];
    }
    double since[2] = {days[0] - first[0], days[1] - first[1]};
    return fmin(first[0], first[1]) + since[isnan(since[0]) || fabs(since[1]) < fabs(since[0])];
}

static bool read_time_of_day(const char *text, struct calendar *calendar, double *time_s)
{
    double cycle_s = DAY_S, clock_s = take_clock(&text, false, &cycle_s);

    if (isnan(clock_s) || *text)
        return false;
    if (calendar->begun && calendar->last_s - clock_s > cycle_s / 2)
        calendar->wrapped_s += cycle_s;
    calendar->begun = calendar->undated = true;
    calendar->last_s = clock_s;
    *time_s = calendar->wrapped_s + clock_s;
    return true;
}

/* "2 days 03:00:00", as pandas writes it. */
static bool read_time_span(const char *text, struct calendar *calendar, double *time_s)
{
    int days = take_digits(&text, 5);
    double unused;

    text += strspn(text, " days,");
    *time_s = days * DAY_S + take_clock(&text, false, &unused);
    calendar->undated = true;
    return *time_s >= 0 && !*text;
}

static bool read_whole(const char *text, struct calendar *calendar, double *time_s)
{
    struct date date = {0};
    double unused;

    if (is_digit(text[0]) && (text[1] == ':' || (text[1] && text[2] == ':')))
        return read_time_of_day(text, calendar, time_s);
    if (strstr(text, " day"))
        return read_time_span(text, calendar, time_s);
    if (take_name(&text, "montuewedthufrisatsun"))
        skip_blanks(&text);
    if (!take_date(&text, &date) ||
        (is_digit(*text) != (date.year == 0) && strlen(text) != strlen("hhmmss")))
        return false;
    skip_blanks(&text);
    take_one_of(&text, "T_-");

    double clock_s = take_clock(&text, true, &unused);
    bool has_more = *text, zoned = false;
    clock_s -= has_more ? take_zone(&text, &zoned) : 0;
    calendar->local |= !zoned;
    calendar->named |= has_more && !zoned && date.year > 0;
    if (date.year == 0) { /* `date` puts it last, and syslog leaves it out */
        skip_blanks(&text);
        calendar->undated |= !*text;
        date.year = *text ? take_digits(&text, 4) : 1970;
    }
    if (*text || isnan(clock_s))
        return false;
    *time_s = count_days(date, calendar) * DAY_S + clock_s;
    calendar->begun |= !isnan(*time_s);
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
    if (!read_whole(text, calendar, time_s))
        return false;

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

    return timestamp_read(text, &calendar, &unused);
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

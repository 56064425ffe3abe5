#include "tables/zone.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>

#include "base/text.h"
#include "tables/timestamp.h"

#define ZONE_FOLDER "/usr/share/zoneinfo/"

bool zone_read_offset(const char *text, double *ahead_s)
{
    bool named = strncasecmp(text, "UTC", 3) == 0 || strncasecmp(text, "GMT", 3) == 0;
    const char *offset = named ? text + 3 : text;
    bool long_minus = text_starts_with(offset, "\u2212");
    const char *digits = offset + (long_minus ? strlen("\u2212") : *offset != '\0');
    struct tm date = {0};
    char padded[16];

    text_format(padded, sizeof padded, "%.1s%s%s", long_minus ? "-" : offset,
                strlen(digits) == 1 ? "0" : "", digits);
    const char *end = *text && !*offset ? "" : strptime(padded, "%z", &date);
    *ahead_s = (double)date.tm_gmtoff;
    return end && !*end && fabs(*ahead_s) <= 14 * 3600;
}

bool zone_find(const char *text, struct zone *zone)
{
    /*
     * Europe's markets write "CET" all year, for times that follow summer time. "EST" and its like
     * are left out, since some of America's markets keep to standard time and others do not.
     */
    static const struct {
        const char *names, *rule;
    } known[] = {{" WET WET/WEST BST GMT/BST ", "WET0WEST,M3.5.0/1,M10.5.0/2"},
                 {" CET CEST CET/CEST ", "CET-1CEST,M3.5.0/2,M10.5.0/3"},
                 {" EET EEST EET/EEST ", "EET-2EEST,M3.5.0/3,M10.5.0/4"},
                 {" EDT EPT EST/EDT ", "EST5EDT,M3.2.0,M11.1.0"},
                 {" CDT CPT CST/CDT ", "CST6CDT,M3.2.0,M11.1.0"},
                 {" MDT MPT MST/MDT ", "MST7MDT,M3.2.0,M11.1.0"},
                 {" PDT PPT PST/PDT ", "PST8PDT,M3.2.0,M11.1.0"}};
    struct zone named;
    struct stat status;
    double ahead_s;

    for (int i = 0; i < COUNT_OF(known); i++)
        if (text_is_among(text, known[i].names, false))
            return TEXT_COPY(zone->rule, known[i].rule);
    if (zone_read_offset(text, &ahead_s))
        return text_format(zone->rule, sizeof zone->rule, "UTC%c%d:%02d", ahead_s > 0 ? '-' : '+',
                           abs((int)ahead_s) / 3600, abs((int)ahead_s) / 60 % 60);
    if (!strchr(text, '/') || strchr(text, '.') ||
        !text_format(named.rule, sizeof named.rule, ":" ZONE_FOLDER "%s", text) ||
        stat(named.rule + 1, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    *zone = named;
    return true;
}

static double ahead_at_s(double time_s)
{
    struct tm parts;

    return localtime_r(&(time_t){(time_t)time_s}, &parts) ? (double)parts.tm_gmtoff : 0;
}

/* No zone changes its clocks twice in two days, so a time is by the old clock or by the new. */
static struct moment convert(double clock_s)
{
    double old_s = clock_s - ahead_at_s(clock_s - DAY_S);
    double new_s = clock_s - ahead_at_s(clock_s + DAY_S);
    bool old_fits = old_s + ahead_at_s(old_s) == clock_s;
    bool new_fits = new_s + ahead_at_s(new_s) == clock_s;

    return (struct moment){new_fits && !old_fits ? new_s : old_s, new_fits ? new_s : old_s,
                           .skipped = !old_fits && !new_fits};
}

void zone_convert(const struct zone *zone, struct moment *moments, int count)
{
    const char *own = getenv("TZ");
    char saved[PATH_MAX];

    TEXT_COPY(saved, own ? own : "");
    setenv("TZ", zone->rule, true);
    tzset();
    for (int i = 0; i < count; i++)
        if (moments[i].local)
            moments[i] = convert(moments[i].first_s);
    if (own)
        setenv("TZ", saved, true);
    else
        unsetenv("TZ");
    tzset();
}

bool zones_ever_agree(const struct zone *a, const struct zone *b)
{
    const double january_s = 1768435200, july_s = january_s + 181 * DAY_S; /* of 2026 */
    struct moment by_a[] = {{january_s, .local = true}, {july_s, .local = true}};
    struct moment by_b[] = {by_a[0], by_a[1]};

    zone_convert(a, by_a, COUNT_OF(by_a));
    zone_convert(b, by_b, COUNT_OF(by_b));
    return by_a[0].first_s == by_b[0].first_s || by_a[1].first_s == by_b[1].first_s;
}

struct local_time local_time_of(double time_s)
{
    struct local_time local = {.date = "unknown"};
    struct tm parts;

    if (!(fabs(time_s) < 1e15) || !localtime_r(&(time_t){(time_t)floor(time_s)}, &parts))
        return local;

    long minutes = labs(parts.tm_gmtoff) / 60;
    strftime(local.date, sizeof local.date, "%F", &parts);
    strftime(local.time, sizeof local.time, "%T", &parts);
    text_format(local.offset, sizeof local.offset, "%c%02ld:%02ld", parts.tm_gmtoff < 0 ? '-' : '+',
                minutes / 60, minutes % 60);
    text_format(local.zone, sizeof local.zone, "UTC%s", minutes ? local.offset : "");
    local.ahead_s = (double)parts.tm_gmtoff;
    return local;
}

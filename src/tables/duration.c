#include "tables/duration.h"

#include <math.h>
#include <time.h>

#include "base/text.h"
#include "tables/timestamp.h"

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

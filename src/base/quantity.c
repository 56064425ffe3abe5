#include "base/quantity.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

struct unit {
    enum dimension dimension;
    const char *names; /* each between blanks */
    int exponent;      /* of ten; applied to the digits, so 50 ms is exactly what 0.05 is */
    double factor;
    bool exact_case;
};

static const struct unit units[] = {
    {SECONDS, " s sec secs second seconds ", 0, 1, false},
    {SECONDS, " ms msec millisecond milliseconds ", -3, 1, false},
    {SECONDS, " us \u00b5s \u03bcs usec microsecond microseconds ", -6, 1, false},
    {SECONDS, " ns nsec nanosecond nanoseconds ", -9, 1, false},
    {SECONDS, " min minute minutes ", 0, 60, false},
    {SECONDS, " h hour hours ", 0, 3600, false},
    {SECONDS, " days ", 0, 86400, false},
    {WATTS, " W watt watts ", 0, 1, false},
    {WATTS, " mW milliwatt milliwatts ", -3, 1, true},
    {WATTS, " uW \u00b5W \u03bcW microwatt microwatts ", -6, 1, false},
    {WATTS, " kW kilowatt kilowatts ", 3, 1, false},
    {WATTS, " MW megawatt megawatts ", 6, 1, true},
    {RAMP, " W/s W/sec ", 0, 1, false},
    {RAMP, " kW/s kW/sec ", 3, 1, false},
    {RAMP, " MW/s MW/sec ", 6, 1, true},
    {RAMP, " W/min ", 0, 1.0 / 60, false},
    {RAMP, " kW/min ", 3, 1.0 / 60, false},
    {RAMP, " MW/min ", 6, 1.0 / 60, true},
    {JOULES, " J joule joules Ws ", 0, 1, false},
    {JOULES, " mJ mj millijoule millijoules ", -3, 1, true},
    {JOULES, " kJ kilojoule kilojoules ", 3, 1, false},
    {JOULES, " Wh ", 0, 3600, false},
    {JOULES, " kWh ", 3, 3600, false},
    {MEGAHERTZ, " MHz megahertz ", 0, 1, false},
    {MEGAHERTZ, " GHz gigahertz ", 3, 1, false},
    {MEGAHERTZ, " kHz ", -3, 1, false},
    {MEGAHERTZ, " Hz ", -6, 1, false},
    {SHARE, " % percent ", -2, 1, false},
    {PRICE, " /kWh ", 0, 1, false},
    {PRICE, " /MWh ", -3, 1, false},
    {PRICE, " c/kWh ", -2, 1, false},
    {CARBON, " g g/kWh kg/MWh ", 0, 1, false},
    {CARBON, " kg kg/kWh t/MWh ", 3, 1, false},
    {CARBON, " lb/kWh ", -5, 45359237, false},
    {CARBON, " lb/MWh ", -8, 45359237, false},
};

const struct unit *unit_find(enum dimension dimension, const char *name)
{
    if (!*name || strchr(name, ' '))
        return NULL;
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++)
        if (unit->dimension == dimension && text_is_among(name, unit->names, unit->exact_case))
            return unit;
    return NULL;
}

double unit_scale(const struct unit *unit)
{
    return unit ? unit->factor * pow(10, unit->exponent) : 1;
}

const char *dimension_example(enum dimension dimension)
{
    static const char *const examples[] = {
        [WHOLE] = "a whole number such as 8",
        [SECONDS] = "0.05 or 50 ms",
        [WATTS] = "300 or 300 W",
        [RAMP] = "1kW/s or 60kW/min",
        [JOULES] = "24.5 or 24.5 J",
        [MEGAHERTZ] = "1410 or 1410 MHz",
        [SHARE] = "a percentage such as 0.5%",
        [NUMBER] = "a number such as 1200 or 0.5",
        [PRICE] = "0.12, $0.12, 12p/kWh or 120 EUR/MWh",
        [CARBON] = "400 or 400 g/kWh",
    };
    return examples[dimension];
}

enum { DIGITS_MAX = 64, MARKS_MAX = 16 };

/* A number as written: its digits, and the marks that stand between them. */
struct numeral {
    char digits[DIGITS_MAX + 1];
    int length;
    char mark[MARKS_MAX]; /* '.', ',' or ' ' for anything else that groups digits */
    int mark_at[MARKS_MAX];
    int marks;
    char last_mark;
    int last_mark_at;
    bool negative;
    bool scientific;
    long exponent;
    const char *rest;
};

static const char *skip_space(const char *text)
{
    while (text_space_length(text))
        text += text_space_length(text);
    return text;
}

/* The bytes taken by a blank or apostrophe that stands before more digits, or 0. */
static int grouping_length(const char *text)
{
    int length = *text == '\'' ? 1 : text_starts_with(text, "\u2019") ? 3 : text_space_length(text);

    return length && is_digit(text[length]) ? length : 0;
}

static bool scan_numeral(const char *text, struct numeral *numeral)
{
    *numeral = (struct numeral){0};
    text = skip_space(text);
    numeral->negative = *text == '-' || text_starts_with(text, "\u2212");
    text += *text == '-' || *text == '+' ? 1 : numeral->negative ? 3 : 0;

    for (;;) {
        if (numeral->length == DIGITS_MAX || numeral->marks == MARKS_MAX)
            return false;
        if (is_digit(*text)) {
            numeral->digits[numeral->length++] = *text++;
            continue;
        }
        bool punctuation = *text == '.' || *text == ',';
        if (!punctuation && !grouping_length(text))
            break;
        numeral->mark[numeral->marks] = numeral->last_mark = (char)(punctuation ? *text : ' ');
        numeral->mark_at[numeral->marks++] = numeral->last_mark_at = numeral->length;
        text += punctuation ? 1 : grouping_length(text);
    }
    if ((*text == 'e' || *text == 'E') && is_digit(text[1 + (text[1] == '-' || text[1] == '+')])) {
        char *end;
        numeral->exponent = (long)clamp((double)strtol(text + 1, &end, 10), -999, 999);
        numeral->scientific = true;
        text = end;
    }
    numeral->rest = skip_space(text);
    return numeral->length > 0;
}

/* Whether the first `marks` marks can be the thousands separators of the first `length` digits. */
static bool groups_thousands(const struct numeral *numeral, int marks, int length)
{
    for (int i = 0; i < marks; i++)
        if (numeral->mark[i] != numeral->mark[0] || numeral->mark_at[i] != length - 3 * (marks - i))
            return false;
    return marks == 0 || (numeral->mark_at[0] >= 1 && numeral->mark_at[0] <= 3 &&
                          numeral->digits[0] != '0' && !numeral->scientific);
}

/* The two ways to read a numeral's marks: all of them group digits, or all but the last. */
static bool can_be_whole(const struct numeral *numeral)
{
    return groups_thousands(numeral, numeral->marks, numeral->length);
}

static bool can_be_decimal(const struct numeral *numeral)
{
    int last = numeral->marks - 1;

    return last >= 0 && numeral->last_mark != ' ' &&
           (last == 0 || numeral->last_mark != numeral->mark[0]) &&
           groups_thousands(numeral, last, numeral->last_mark_at);
}

char quantity_decimal_mark(const char *text)
{
    struct numeral numeral;

    if (!scan_numeral(text, &numeral) || can_be_whole(&numeral) || !can_be_decimal(&numeral))
        return 0;
    return numeral.last_mark;
}

const char *quantity_skip_number(const char *text)
{
    struct numeral numeral;

    return scan_numeral(text, &numeral) ? numeral.rest : NULL;
}

static double numeral_value(const struct numeral *numeral, bool decimal, const struct unit *unit)
{
    int decimals = decimal ? numeral->length - numeral->last_mark_at : 0;
    char plain[DIGITS_MAX + 16];

    /* With no decimal mark left in it, the text reads the same in every locale. */
    text_format(plain, sizeof plain, "%se%ld", numeral->digits,
                numeral->exponent - decimals + (unit ? unit->exponent : 0));
    return strtod(plain, NULL) * (unit ? unit->factor : 1);
}

/* Returns what is wrong with the text, or NULL. */
static const char *convert(const char *text, enum dimension dimension, struct notation notation,
                           double *value)
{
    struct numeral numeral;

    if (!scan_numeral(text, &numeral))
        return "is not a number";
    bool whole = can_be_whole(&numeral), decimal = can_be_decimal(&numeral);
    if ((!whole && !decimal) || strpbrk(numeral.rest, "0123456789"))
        return "is not a number";

    const struct unit *unit = *numeral.rest ? unit_find(dimension, numeral.rest) : notation.unit;
    if (dimension == RAMP && !unit && (!*numeral.rest || unit_find(WATTS, numeral.rest)))
        return "lacks /s or /min";
    if (*numeral.rest && !unit)
        return "is not a number with a unit that fits";
    /* No clock is a few megahertz, so "1,410" can only be grouped. */
    decimal &= !(whole && dimension == MEGAHERTZ && !unit && !notation.decimal_mark);
    if (whole && decimal && !notation.decimal_mark)
        return "is ambiguous, since its mark could group thousands or start decimals";
    if (whole && decimal)
        decimal = numeral.mark[0] == notation.decimal_mark;

    *value = numeral_value(&numeral, decimal, unit);
    if (numeral.negative && *value != 0)
        return "is negative";
    if (dimension == SHARE && !unit && *value != 0)
        return "lacks its % sign";
    bool integral = dimension == WHOLE || dimension == MEGAHERTZ;
    if (*value > (integral ? 1e9 : 1e15))
        return "is too large";
    return integral && *value != floor(*value) ? "is not a whole number" : NULL;
}

bool quantity_read(const char *text, enum dimension dimension, struct notation notation,
                   double *value, struct error *error)
{
    const char *fault = convert(text, dimension, notation, value);

    return !fault ||
           refuse(error, "\"%.60s\" %s (write %s)", text, fault, dimension_example(dimension));
}

bool quantity_parse(const char *text, enum dimension dimension, double *value, struct error *error)
{
    struct notation notation = {.decimal_mark = strchr(text, ',') ? 0 : '.'};

    return quantity_read(text, dimension, notation, value, error);
}

/* Numbers with units, as people write them in options and tables. */
#pragma once

#include "base/error.h"

/* Each dimension's values are in its base unit. */
enum dimension {
    WHOLE,     /* a count or an index */
    SECONDS,   /* s */
    WATTS,     /* W */
    RAMP,      /* W/s, whose unit must be written */
    JOULES,    /* J */
    MEGAHERTZ, /* MHz, always whole */
    SHARE,     /* a fraction of 1, written as a percentage */
    NUMBER,    /* with no unit */
    PRICE,     /* of a kWh, in any currency */
    CARBON,    /* g/kWh */
};

struct unit;

/* The unit of that name, or NULL. Letter case matters only where it tells milli from mega. */
const struct unit *unit_find(enum dimension dimension, const char *name);

/* What one of a unit is in its base unit; 1 for NULL. */
double unit_scale(const struct unit *unit);

/* Forms to show someone who wrote something else, such as "0.05 or 50 ms". */
const char *dimension_example(enum dimension dimension);

/* How to read a number, as its column or option implies. */
struct notation {
    char decimal_mark;       /* decides "1,410": '.', ',' or 0 to refuse it as ambiguous */
    const struct unit *unit; /* of a bare number; NULL for the base unit */
};

/* The decimal mark that `text` proves its writer uses, or 0 if it proves neither. */
char quantity_decimal_mark(const char *text);

/* What follows the number at the start of `text`, or NULL if there is none. */
const char *quantity_skip_number(const char *text);

/* Reads a quantity, which is never negative. An error's text starts with the quoted value. */
bool quantity_read(const char *text, enum dimension dimension, struct notation notation,
                   double *value, struct error *error);

/* The same for an option on a command line. */
bool quantity_parse(const char *text, enum dimension dimension, double *value, struct error *error);

#include "analysis/logs/log_traits.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "tables/timestamp.h"

#define YEAR_2010_S 1.26e9
#define YEAR_2040_S 2.21e9

/* NAN if it is none. A comma is taken to start decimals, which keeps any order. */
static double number_in(const char *cell)
{
    char plain[48], *comma;

    if (!cell_unit(cell))
        return NAN;
    TEXT_COPY(plain, cell);
    comma = strchr(plain, ',');
    if (comma && !strchr(plain, '.'))
        *comma = '.';
    return strtod(plain, NULL);
}

static void count_number(const char *cell, const char *unit, struct column_traits *traits)
{
    const char *mark = cell + strspn(cell, DIGITS);
    double number = number_in(cell), time_s = timestamp_of_number(number, NULL);

    traits->numbers++;
    traits->wholes += !*unit && number == floor(number);
    traits->in_watts += unit_find(WATTS, unit) != NULL;
    traits->in_seconds += unit_find(SECONDS, unit) != NULL;
    traits->two_decimals += *mark == '.' && strlen(mark) == 3 && !*unit;
    traits->epochs += !*unit && time_s > YEAR_2010_S && time_s < YEAR_2040_S;
    traits->least = fmin(traits->least, number);
    traits->most = fmax(traits->most, number);
    traits->point |= quantity_decimal_mark(cell) == '.';
    traits->comma |= quantity_decimal_mark(cell) == ',';
}

static void count_cell(const char *cell, struct column_traits *traits)
{
    const char *unit = cell_unit(cell), *colon = strchr(cell, ':');
    const char *mark = strpbrk(colon ? colon : cell, ".,");

    traits->fine |= mark && strspn(mark + 1, DIGITS) >= 2;
    traits->clocks +=
        has_clock(cell) || (colon && strlen(cell) == 5 && strspn(cell, DIGITS ":") == 5);
    if (timestamp_is_valid(cell))
        traits->timestamps++;
    else if (unit)
        count_number(cell, unit, traits);
    else if (cell_is_missing(cell))
        traits->missing++;
    else
        traits->texts++;
}

static bool is_same(const struct log_sample *sample, int column, int row, int other)
{
    return strcmp(sample_cell(sample, row, column), sample_cell(sample, other, column)) == 0;
}

static int find_period(const struct log_sample *sample, int column)
{
    for (int period = 1; 2 * period <= sample->rows; period++) {
        int row = period;

        while (row < sample->rows && is_same(sample, column, row, row - period))
            row++;
        if (row == sample->rows)
            return period;
    }
    return 0;
}

static void count_distinct(const struct log_sample *sample, int column,
                           struct column_traits *traits)
{
    int uses[SAMPLE_ROWS_MAX] = {0}, least = sample->rows, most = 0;

    for (int row = 0; row < sample->rows; row++) {
        int first = 0;

        while (!is_same(sample, column, row, first))
            first++;
        traits->distinct += uses[first]++ == 0;
    }
    for (int row = 0; row < sample->rows; row++) {
        least = uses[row] ? min_int(least, uses[row]) : least;
        most = max_int(most, uses[row]);
    }
    traits->even = most <= 2 * least;
}

struct column_traits sample_traits(const struct log_sample *sample, int column)
{
    struct column_traits traits = {.least = NAN, .most = NAN, .counts = true};

    for (int row = 0; row < sample->rows; row++) {
        int before = max_int(row - 1, 0);
        double step = number_in(sample_cell(sample, row, column)) -
                      number_in(sample_cell(sample, before, column));

        count_cell(sample_cell(sample, row, column), &traits);
        traits.changes += !is_same(sample, column, row, before);
        traits.falls += step < 0;
        traits.counts &= step == 0 || step == 1;
    }
    traits.counts &= traits.wholes == sample->rows;
    traits.rises = traits.changes > 1 && 8 * traits.falls < traits.changes;
    traits.period = find_period(sample, column);
    count_distinct(sample, column, &traits);
    return traits;
}

bool sample_columns_agree(const struct log_sample *sample, int a, int b, double b_scale,
                          double tolerance)
{
    int both = 0, alike = 0;

    for (int row = 0; row < sample->rows; row++) {
        double first = number_in(sample_cell(sample, row, a));
        double second = b_scale * number_in(sample_cell(sample, row, b));

        both += !isnan(first + second);
        alike += fabs(first - second) <= tolerance * first;
    }
    return 10 * alike >= 9 * both;
}

bool sample_is_ordered(const struct log_sample *sample, int column, int gpu_column, int host_column)
{
    int rises = 0, falls = 0;

    for (int row = 1; row < sample->rows; row++) {
        int before = row - 1;

        while (before > 0 && !(is_same(sample, gpu_column, row, before) &&
                               is_same(sample, host_column, row, before)))
            before--;

        double step = number_in(sample_cell(sample, row, column)) -
                      number_in(sample_cell(sample, before, column));
        bool same_gpu = is_same(sample, gpu_column, row, before);
        rises += same_gpu && step > 0;
        falls += same_gpu && step < 0;
    }
    return min_int(rises, falls) < 2 || 3 * min_int(rises, falls) < max_int(rises, falls);
}

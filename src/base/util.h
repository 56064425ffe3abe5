/* Small helpers that every module uses. */
#pragma once

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

static inline int min_int(int a, int b)
{
    return a < b ? a : b;
}

static inline int max_int(int a, int b)
{
    return a > b ? a : b;
}

/* Unlike fmin and fmax, these two compile to one instruction. Neither argument may be NAN. */
static inline double lesser(double a, double b)
{
    return a < b ? a : b;
}

static inline double greater(double a, double b)
{
    return a > b ? a : b;
}

static inline double clamp(double value, double low, double high)
{
    return lesser(greater(value, low), high);
}

static inline double square(double value)
{
    return value * value;
}

static inline double dot_product(const double *a, const double *b, int count)
{
    double sum = 0;

    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* In a list that runs from high to low, the index of the first value up to `most`, or the last. */
static inline int index_at_most(const int *values, int count, double most)
{
    int at = 0;

    while (at + 1 < count && values[at] > most)
        at++;
    return at;
}

/* The result of a qsort comparison, for any two numbers. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

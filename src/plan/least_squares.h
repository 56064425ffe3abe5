/* Small weighted least-squares problems, by the normal equations. */
#pragma once

#include <stdbool.h>

enum { UNKNOWNS_MAX = 64 };

/* Start with `{.unknowns = n}`. */
struct least_squares {
    int unknowns;
    double normal[UNKNOWNS_MAX][UNKNOWNS_MAX];
    double right[UNKNOWNS_MAX];
};

/* Adds the equation `row` . x = `value`, which is expected to hold within about `deviation`. */
void least_squares_add(struct least_squares *problem, const double *row, double value,
                       double deviation);

/* Adds that the line through the points (`at[i]`, x[i]) changes slope by about `deviation`. */
void least_squares_smooth(struct least_squares *problem, const double *at, int count,
                          double deviation);

/* Uses the problem up. Returns false if the equations leave x undetermined. */
bool least_squares_solve(struct least_squares *problem, double *x);

/* Adds `weight` to `row`, shared between the knots on each side of `x`. Knots are ascending. */
void spread_over_knots(const double *knots, int count, double x, double weight, double *row);

/* The value at `x` of the line through the points (`knots[i]`, `values[i]`). */
double read_between_knots(const double *knots, int count, double x, const double *values);

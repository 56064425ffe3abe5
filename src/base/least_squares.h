/* Small weighted least-squares problems, solved by their normal equations. */
#pragma once

#include <stdbool.h>

enum { UNKNOWNS_MAX = 64 };

/* Initialise with `{.unknowns = n}`. */
struct least_squares {
    int unknowns;
    double normal[UNKNOWNS_MAX][UNKNOWNS_MAX];
    double right[UNKNOWNS_MAX];
};

/* Adds the equation `row` . x = `value`, which is expected to hold within about `deviation`. */
void least_squares_add(struct least_squares *problem, const double *row, double value,
                       double deviation);

/* Overwrites the problem. Returns false if the equations leave x undetermined. */
bool least_squares_solve(struct least_squares *problem, double *x);

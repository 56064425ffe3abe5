#include "base/least_squares.h"

#include <math.h>

#include "base/util.h"

void least_squares_add(struct least_squares *problem, const double *row, double value,
                       double deviation)
{
    for (int i = 0; i < problem->unknowns; i++) {
        if (row[i] == 0)
            continue;
        double weighted = row[i] / square(deviation);
        for (int j = 0; j <= i; j++)
            problem->normal[i][j] += weighted * row[j];
        problem->right[i] += weighted * value;
    }
}

/* Cholesky's method, in the lower triangle. */
bool least_squares_solve(struct least_squares *problem, double *x)
{
    int n = problem->unknowns;

    if (n < 1 || n > UNKNOWNS_MAX)
        return false;
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = problem->normal[i][j];
            for (int k = 0; k < j; k++)
                sum -= problem->normal[i][k] * problem->normal[j][k];
            if (i == j && !(sum > 0))
                return false;
            problem->normal[i][j] = i == j ? sqrt(sum) : sum / problem->normal[j][j];
        }
        x[i] = problem->right[i];
        for (int k = 0; k < i; k++)
            x[i] -= problem->normal[i][k] * x[k];
        x[i] /= problem->normal[i][i];
    }
    for (int i = n - 1; i >= 0; i--) {
        x[i] /= problem->normal[i][i];
        for (int k = 0; k < i; k++)
            x[k] -= problem->normal[i][k] * x[i];
    }
    return true;
}

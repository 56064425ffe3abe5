#include "plan/least_squares.h"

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

void least_squares_smooth(struct least_squares *problem, const double *at, int count,
                          double deviation)
{
    for (int i = 1; i + 1 < count; i++) {
        double row[UNKNOWNS_MAX] = {0};

        row[i - 1] = 1 / (at[i] - at[i - 1]);
        row[i + 1] = 1 / (at[i + 1] - at[i]);
        row[i] = -row[i - 1] - row[i + 1];
        least_squares_add(problem, row, 0, deviation);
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

void spread_over_knots(const double *knots, int count, double x, double weight, double *row)
{
    int left = 0;

    if (count == 1) {
        row[0] += weight;
        return;
    }
    while (left + 2 < count && knots[left + 1] <= x)
        left++;
    double share = (x - knots[left]) / (knots[left + 1] - knots[left]);
    row[left] += weight * (1 - share);
    row[left + 1] += weight * share;
}

double read_between_knots(const double *knots, int count, double x, const double *values)
{
    double row[UNKNOWNS_MAX] = {0}, value = 0;

    spread_over_knots(knots, count, x, 1, row);
    for (int i = 0; i < count; i++)
        value += row[i] * values[i];
    return value;
}

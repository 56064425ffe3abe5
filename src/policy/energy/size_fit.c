/*
 * The curves are fitted to differences between two samples of one operation at the same clocks. The
 * operation's own length, its clock and any drift all cancel in those, so every kind of step can
 * teach the curves, and passes of 4 ms and 200 ms can share one.
 *
 * The fit is least squares with a prior, weighted again a few times by Cauchy's distribution so
 * that a pass which the host held up decides nothing. The forward curves have the backward one as
 * their prior, since a job that waits in its forward passes gives few samples of them.
 */
#include "policy/energy/size_fit.h"

#include <math.h>

#include "base/least_squares.h"

enum { CARRY_OVER = SIZE_TERMS, UNKNOWNS };
enum { ROUNDS = 4, PRIOR_SAMPLES = 3 };

#define PRIOR_DEVIATION 0.01
#define MEDIAN_TO_DEVIATION 1.05 /* from the median difference of two samples */
#define CAUCHY_WIDTH 2.4         /* in deviations, which keeps 95% of the precision */

struct prior {
    double mean[UNKNOWNS], deviation[UNKNOWNS];
};

/*
 * Time grows nearly as the tokens do. Less is assumed, so that a light rank is taken for heavier.
 */
static const struct prior backward_prior = {{0.75, 0.5, 0, 0.5}, {0.5, 0.7, 0.5, 0.7, 0.3, 0.5}};

struct size_curves size_curves_assume(struct batch_size origin)
{
    struct size_curve curve = {{backward_prior.mean[0]}, .deviation = PRIOR_DEVIATION};

    return (struct size_curves){.origin = origin, .kinds = {curve, curve, curve}};
}

void size_fit_add(struct size_fit *fit, struct batch_size origin, struct op op, bool heaviest_only,
                  struct size_sample before, struct size_sample after)
{
    struct contrasts *list = &(heaviest_only ? fit->of_heaviest : fit->of_all)[size_kind_of(op)];
    struct contrast *contrast = &list->items[list->added++ % CONTRASTS_MAX];
    bool has_forward = before.forward_s > 0 && after.forward_s > 0;
    double terms[SIZE_TERMS];

    *contrast = (struct contrast){
        .time = log(after.time_s / before.time_s),
        .forward = has_forward ? log(after.forward_s / before.forward_s) : NAN,
        .forward_kind = size_kind_of((struct op){0, FORWARD, op.microbatch}),
    };
    size_terms(origin, before.size, terms);
    size_terms(origin, after.size, contrast->terms);
    for (int i = 0; i < SIZE_TERMS; i++)
        contrast->terms[i] -= terms[i];
}

struct equations {
    int count;
    double rows[2 * CONTRASTS_MAX][UNKNOWNS], values[2 * CONTRASTS_MAX];
};

/* Without `forwards`, the last unknown is left to its prior. */
static void add_equations(struct equations *equations, const struct contrasts *list,
                          const struct size_curve *forwards)
{
    for (int i = 0; i < CONTRASTS_MAX && i < list->added; i++) {
        const struct contrast *contrast = &list->items[i];
        double *row = equations->rows[equations->count];

        for (int k = 0; k < SIZE_TERMS; k++)
            row[k] = contrast->terms[k];
        row[CARRY_OVER] = 0;
        if (forwards && !isnan(contrast->forward))
            row[CARRY_OVER] =
                contrast->forward -
                dot_product(forwards[contrast->forward_kind].weights, row, SIZE_TERMS);
        equations->values[equations->count++] = contrast->time;
    }
}

static double residual_of(const struct equations *equations, int i, const double *x)
{
    return equations->values[i] - dot_product(equations->rows[i], x, UNKNOWNS);
}

/* A fit passes too near its first few samples, so the estimate starts from a typical value. */
static double find_deviation(const struct equations *equations, const double *x)
{
    double distances[2 * CONTRASTS_MAX];
    int count = equations->count;

    for (int i = 0; i < count; i++)
        distances[i] = fabs(residual_of(equations, i, x));
    double seen = count ? MEDIAN_TO_DEVIATION * sort_for_median(distances, count) : 0;
    return sqrt((count * square(seen) + PRIOR_SAMPLES * square(PRIOR_DEVIATION)) /
                (count + PRIOR_SAMPLES));
}

/* Returns the weight of the last unknown. */
static double fit_curve(const struct size_fit *fit, enum size_kind kind, const struct prior *prior,
                        const struct size_curve *forwards, struct size_curve *curve)
{
    struct equations equations = {0};
    double x[UNKNOWNS];

    add_equations(&equations, &fit->of_all[kind], forwards);
    add_equations(&equations, &fit->of_heaviest[kind], forwards);
    for (int k = 0; k < UNKNOWNS; k++)
        x[k] = prior->mean[k];
    for (int round = 0; round < ROUNDS; round++) {
        struct least_squares problem = {.unknowns = UNKNOWNS};
        double deviation = M_SQRT2 * find_deviation(&equations, x);

        for (int k = 0; k < UNKNOWNS; k++) {
            double row[UNKNOWNS] = {0};
            row[k] = 1;
            least_squares_add(&problem, row, prior->mean[k], prior->deviation[k]);
        }
        for (int i = 0; i < equations.count; i++)
            least_squares_add(&problem, equations.rows[i], equations.values[i],
                              hypot(deviation, residual_of(&equations, i, x) / CAUCHY_WIDTH));
        least_squares_solve(&problem, x); /* which the prior always determines */
    }
    for (int k = 0; k < SIZE_TERMS; k++)
        curve->weights[k] = x[k];
    curve->deviation = find_deviation(&equations, x);
    return x[CARRY_OVER];
}

/*
 * The backward curve is fitted twice, since what it takes from the forward pass needs their curves.
 */
void size_fit_solve(const struct size_fit *fit, struct size_curves *curves)
{
    struct size_curve *backward = &curves->kinds[ANY_BACKWARD];
    struct prior forward_prior = {.deviation = {0.15, 0.3, 0.2, 0.3, 0.1, 1}};

    fit_curve(fit, ANY_BACKWARD, &backward_prior, NULL, backward);
    for (int k = 0; k < SIZE_TERMS; k++)
        forward_prior.mean[k] = backward->weights[k];
    for (int kind = FIRST_FORWARD; kind <= LATER_FORWARD; kind++)
        fit_curve(fit, kind, &forward_prior, NULL, &curves->kinds[kind]);
    curves->carry_over =
        clamp(fit_curve(fit, ANY_BACKWARD, &backward_prior, curves->kinds, backward), 0, 1.5);
}

#include "policy/energy/size_curve.h"

#include <math.h>

#define BEND_RATIO 12.0
#define MOST_LOG_SCALE 5

/* The logarithm of `tokens` + `at`, less its tangent where `tokens` is 1. */
static double bend(double tokens, double at)
{
    return log((tokens + at) / (1 + at)) - log(tokens) / (1 + at);
}

/*
 * In logarithms, a polynomial in the tokens is a line with a bend for each root. Fixed work bends
 * it at few tokens, and attention at many. The last term is for how the tokens divide into
 * sequences.
 */
void size_terms(struct batch_size origin, struct batch_size size, double terms[static SIZE_TERMS])
{
    bool known = origin.tokens > 0 && size.tokens > 0;
    double tokens = known ? size.tokens / origin.tokens : 1;

    terms[0] = log(tokens);
    terms[1] = bend(tokens, 1 / BEND_RATIO);
    terms[2] = bend(tokens, 1);
    terms[3] = bend(tokens, BEND_RATIO);
    terms[4] = known && origin.sequences > 0 && size.sequences > 0
                   ? log(size.sequences / origin.sequences)
                   : 0;
}

double size_scale(const struct size_curves *curves, struct op op, struct batch_size size)
{
    const struct size_curve *curve = &curves->kinds[size_kind_of(op)];
    double terms[SIZE_TERMS];

    if (op.pass == OPTIMIZER || !(size.tokens > 0))
        return 1;
    size_terms(curves->origin, size, terms);
    return exp(clamp(dot_product(curve->weights, terms, SIZE_TERMS) - curve->offset,
                     -MOST_LOG_SCALE, MOST_LOG_SCALE));
}

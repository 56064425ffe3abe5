/* How the time of a loop's passes grows with their microbatch's size. */
#pragma once

#include "policy/energy/step.h"

/* A step's first forward pass has a curve of its own, since it also holds the loading of data. */
enum size_kind { FIRST_FORWARD, LATER_FORWARD, ANY_BACKWARD, SIZE_KINDS };

static inline enum size_kind size_kind_of(struct op op)
{
    return op.pass != FORWARD ? ANY_BACKWARD : op.microbatch ? LATER_FORWARD : FIRST_FORWARD;
}

enum { SIZE_TERMS = 5 };

/* The logarithm of a pass's time is linear in the terms of its size. */
struct size_curve {
    double weights[SIZE_TERMS];
    double offset;    /* which makes the scale 1 at the reference size */
    double deviation; /* of one pass from the curve, relative to it */
};

struct size_curves {
    struct batch_size origin; /* that sizes are measured from; zero for a job that gives none */
    struct size_curve kinds[SIZE_KINDS];

    /* The power of a forward pass's time, over what its size explains, that its backward takes. */
    double carry_over;
};

void size_terms(struct batch_size origin, struct batch_size size, double terms[static SIZE_TERMS]);

/* A pass's time over that at the reference size. It is 1 for an optimizer or an unknown size. */
double size_scale(const struct size_curves *curves, struct op op, struct batch_size size);

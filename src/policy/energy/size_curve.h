/* How the time of a loop's passes grows with their microbatch's size, and how that is fitted. */
#pragma once

#include "policy/energy/step.h"

/* A step's first forward pass has a curve of its own, since it also holds the loading of data. */
enum size_kind { FIRST_FORWARD, LATER_FORWARD, ANY_BACKWARD, SIZE_KINDS };

static inline enum size_kind size_kind_of(struct op op)
{
    return op.pass != FORWARD ? ANY_BACKWARD : op.microbatch ? LATER_FORWARD : FIRST_FORWARD;
}

enum { SIZE_TERMS = 4 };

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

/* A pass's time over that at the reference size. It is 1 for an optimizer or an unknown size. */
double size_scale(const struct size_curves *curves, struct op op, struct batch_size size);

/* One pass that did not wait for another rank. */
struct size_sample {
    struct batch_size size;
    double time_s;
    double forward_s; /* of a backward pass's microbatch; 0 if that waited, or for a forward pass */
};

enum { CONTRASTS_MAX = 128 };

/* The latest differences between two samples of one operation, in logarithms. */
struct contrasts {
    long added;
    struct contrast {
        double terms[SIZE_TERMS];
        double time, forward;
        enum size_kind forward_kind;
    } items[CONTRASTS_MAX];
};

/*
 * Start zeroed. In a step that slows its light ranks only the heaviest gives a sample, so those are
 * kept apart, where they cannot displace what is known of small sizes.
 */
struct size_fit {
    struct contrasts of_all[SIZE_KINDS], of_heaviest[SIZE_KINDS];
};

/* Takes two samples that ran at the same clocks. */
void size_fit_add(struct size_fit *fit, struct batch_size origin, struct op op, bool heaviest_only,
                  struct size_sample before, struct size_sample after);

/* Sets all but the origin and the offsets. */
void size_fit_solve(const struct size_fit *fit, struct size_curves *curves);

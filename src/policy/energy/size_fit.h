/* Fits the curves of a loop's passes against their sizes. */
#pragma once

#include "policy/energy/size_curve.h"

/* What is expected before any pass has been measured. */
struct size_curves size_curves_assume(struct batch_size origin);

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

/* Random values in a range, for property tests. */
#pragma once

#include <math.h>

#include "base/random.h"

static inline double draw_between(struct random *random, double least, double most)
{
    return least + (most - least) * random_uniform(random);
}

/* Each doubling within the range is as likely as any other. */
static inline double draw_log_between(struct random *random, double least, double most)
{
    return exp(draw_between(random, log(least), log(most)));
}

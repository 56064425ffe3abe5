/* Gives each job in a list its share, in whole watts for each GPU, and says which are to pause. */
#pragma once

#include "site/job_list.h"

struct shortage {
    double beyond_limits_w; /* the excess over the target with every share at its minimum */
    double shortfall_w;     /* the part of that excess which remains after pausing jobs */
    bool broke_floors;
};

/* At most about `swap_w` is taken from some jobs only to be given to others. It may be INFINITY. */
bool share_out(struct job_list *list, const struct site *site, const double *limits_w,
               double swap_w, struct shortage *shortage, struct error *error);

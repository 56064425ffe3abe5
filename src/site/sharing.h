/* Gives each job on a roll its share, in whole watts for each GPU, and says which are to pause. */
#pragma once

#include "site/job_list.h"

struct shortage {
    double beyond_limits_w; /* by which the site is over its target with every share at its least */
    double shortfall_w;     /* the part of that which pausing does not cure */
    bool broke_floors;
};

/* At most about `swap_w` is taken from some jobs only to be given to others. It may be INFINITY. */
bool share_out(struct roll *roll, const struct site *site, const double *limits_w, double swap_w,
               struct shortage *shortage, struct error *error);

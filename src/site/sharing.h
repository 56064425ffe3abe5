/* Gives each job in a list its share, in whole watts for each GPU. */
#pragma once

#include "site/job_list.h"

/* At most about `swap_w` is taken from some jobs only to be given to others. It may be INFINITY. */
bool share_out(struct job_list *list, const struct site *site, const double *limits_w,
               double swap_w, bool *broke_floors, struct error *error);

/* How long a clock change really takes to act, which its call does not tell. */
#pragma once

#include "kernels/audition.h"

/* The median over the ranks. NAN if none saw its kernels speed up at one time within a pass. */
double audition_lag_s(const struct audition *audition);

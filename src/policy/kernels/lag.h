/* How long a clock change really takes to act, which its call does not tell. */
#pragma once

#include "policy/kernels/kernel_profiler.h"

/* The median over the ranks. NAN if none saw its kernels speed up at one time within a pass. */
double kernel_profiler_lag_s(const struct kernel_profiler *kernel_profiler);

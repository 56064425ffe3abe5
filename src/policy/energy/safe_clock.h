/*
 * The clock for steps that vary too much to plan for, which cannot slow them beyond what is
 * allowed.
 */
#pragma once

#include "policy/job_model.h"

/*
 * Fills `core_mhz`, with 0 where no clock below the baseline's is safe, and warns the user. Returns
 * whether running at it can save anything.
 */
bool safe_clock_choose(const struct job_setup *job, const struct learning *learning, int *core_mhz);

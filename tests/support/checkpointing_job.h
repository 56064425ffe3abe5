/* A job whose power dips, for the tests of ramps and their benchmark. */
#pragma once

#include "support/virtual_job.h"

/*
 * Data-parallel on 8 built-in H100s, whose limits act after 0.1 s, with steps of about 0.4 s.
 * Before every `period`th step it stops for a checkpoint of 0.1 to 6 s, in half of which all ranks
 * but the first wait in a collective, or else for a light evaluation of 0.3 to 4 s. There is one at
 * a time.
 */
struct scenario scenario_checkpointing(uint64_t seed, int period, int steps);

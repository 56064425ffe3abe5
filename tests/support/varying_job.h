/*
 * Data-parallel fine-tuning on batches of varying length, and what other methods would save on it.
 */
#pragma once

#include "support/virtual_job.h"

/* Eight H100s whose clocks act in 5 ms, lengths that vary by 30%, and steps of about 1 s. */
struct scenario scenario_varying(uint64_t seed);

/* Makes changes take `switch_s` in all, of which the driver's call is 5 ms at most. */
void scenario_set_switch(struct scenario *scenario, double switch_s);

/*
 * What it would save to know each step's work exactly, and to slow each rank's passes to end with
 * the heaviest's, with changes that take no time. It is worked out from the simulator's own curves,
 * for a job that waits only before its optimizer.
 */
double oracle_saving(const struct scenario *scenario);

/* The most that any one power limit saves within the allowed slowdown, found by trying each. */
double best_limit_saving(struct scenario scenario);

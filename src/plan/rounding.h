/* Turns a solved relaxation into real clocks. */
#pragma once

#include "plan/relaxation.h"

/*
 * Fills `core_mhz` with a plan that ends no later than the relaxation, if clocks change at once.
 * Each of `dives` solves and rounds once more, and may find a better one.
 */
bool round_relaxation(const struct relaxation *relaxation, int dives, int *core_mhz,
                      struct error *error);

/* Predicts what other slowdowns would save, for the report. */
#pragma once

#include "control/pacer.h"

/* The tuner must have a plan. An offer that cannot be made, or not quickly, is left empty. */
void offers_make(const struct pacer *pacer, struct offer offers[static OFFERS]);

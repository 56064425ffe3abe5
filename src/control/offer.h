/* Predicts what other slowdowns would save, for the report. */
#pragma once

#include "control/pacer.h"

/* What the profile says of a slowdown, with a loop's trim. The tuner must have a plan. */
struct offer offer_predict(const struct pacer *pacer, double allowed);

/* The same, corrected by what was measured. One that cannot be made quickly is left empty. */
void offers_make(const struct pacer *pacer, struct offer offers[static OFFERS]);

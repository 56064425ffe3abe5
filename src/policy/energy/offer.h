/* Predicts what other slowdowns would save, for the report. */
#pragma once

#include "policy/energy/straggler_control.h"

/* What the profile says of a slowdown, with a loop's trim. The tuner must have a plan. */
struct offer offer_predict(const struct straggler_control *straggler_control, double allowed);

/* The same, corrected by what was measured. One that cannot be made quickly is left empty. */
void offers_make(const struct straggler_control *straggler_control,
                 struct offer offers[static OFFERS]);

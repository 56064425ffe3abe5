/* Every stored format has a version, and a reader refuses one that is later than it knows. */
#pragma once

#include "base/error.h"

/* NAN passes, since files that people write need not have one. */
static inline bool version_check(double version, int known, struct error *error)
{
    return !(version > known) ||
           refuse(error, "version %g comes from a later Wattshed (this one reads up to %d)",
                  version, known);
}

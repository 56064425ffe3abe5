/* Measured runs of a 1F1B job: one table of operations and one of whole steps. */
#pragma once

#include "plan/calibrate.h"

bool trials_read(const char *ops_path, const char *steps_path, struct arena *arena,
                 struct trials *trials, struct error *error);

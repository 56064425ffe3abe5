/* Measured runs of a job: one table of operations and one of whole steps. */
#pragma once

#include "plan/calibrate.h"
#include "plan/files/schedule_file.h"

bool trials_read(const char *ops_path, const char *steps_path, struct schedule_choice schedule,
                 struct arena *arena, struct trials *trials, struct error *error);

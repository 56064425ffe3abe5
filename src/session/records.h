/* What is told to the user and written to disk while a job's energy is controlled. */
#pragma once

#include "session/energy_control.h"

/* Finds the profile that an earlier run stored for the present graph. It is NULL if none did. */
bool find_stored_profile(struct energy_control *control, const struct profile **stored,
                         struct error *error);

/* Call after each step. A record that cannot be kept costs the job nothing, so it only warns. */
void keep_records(struct energy_control *control);

/* Puts a freshly read log in order, and joins it to others. */
#pragma once

#include "analysis/recording.h"

/* Puts the readings in order of time. */
bool track_sort(struct track *track, struct error *error);

/* Drops GPUs without readings, and sorts those whose readings are in no rising order. */
bool recording_tidy(struct recording *recording, struct warnings *warnings, struct error *error);

/*
 * Empties `part` into `whole`. A GPU of the same name that has no readings at that time is the same
 * GPU, as in a rotated log. So is one with the same UUID, and time that both logs cover counts
 * once. Any other is another machine's, and gets `label` before its name.
 */
bool recording_merge(struct recording *whole, struct recording *part, const char *label,
                     struct error *error);

/* A measured job's events, as a line of JSON each. */
#pragma once

#include <stdio.h>

#include "analysis/runs/job_figures.h"

void event_write(FILE *file, const struct event *event);

/* Adds a run folder's events to `totals`, and the warnings that it recorded to `warnings`. */
bool events_read(const char *folder, struct event_totals *totals, struct warnings *warnings,
                 struct error *error);

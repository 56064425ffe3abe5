/* Grid events as OpenADR 3.0 or 3.1 JSON: one event, or an array of them. */
#pragma once

#include "site/curtailment.h"
#include "site/files/grid_time.h"

bool openadr_parse(const char *path, const char *text, struct grid_clock *clock,
                   struct grid_limits *limits, struct warnings *warnings, struct error *error);

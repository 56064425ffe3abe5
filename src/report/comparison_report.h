/* A comparison of runs as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analysis/compare/comparison.h"

void text_print_comparison(FILE *out, const struct comparison *comparison);

json_t *json_of_comparison(const struct comparison *comparison);

bool html_write_comparison(const char *path, const struct comparison *comparison,
                           const struct warnings *warnings, struct error *error);

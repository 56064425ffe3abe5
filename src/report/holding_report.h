/* How a job was held to its budget, as text, as JSON and as part of a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "steer/holding.h"

void text_print_holding(FILE *out, const struct holding *holding, const char *basis);
json_t *json_of_holding(const struct holding *holding);
void page_holding(FILE *out, const struct holding *holding, const char *basis);

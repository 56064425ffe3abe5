/* The report of a comparison of runs. Its page has a bounded size, however many runs there are. */
#pragma once

#include "analysis/compare/comparison.h"
#include "report/document.h"

void describe_comparison(struct document *document, const struct comparison *comparison);
json_t *json_of_comparison(const struct comparison *comparison);

/* The report of `control evaluate`. */
#pragma once

#include <jansson.h>

#include "report/document.h"
#include "sim/evaluation/evaluation.h"

void describe_evaluations(struct document *document, const struct evaluation *evaluations,
                          int count);
json_t *json_of_evaluations(const struct evaluation *evaluations, int count);

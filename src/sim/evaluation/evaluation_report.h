/* Evaluations as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "sim/evaluation/evaluation.h"

void text_print_evaluations(FILE *out, const struct evaluation *evaluations, int count);
json_t *json_of_evaluations(const struct evaluation *evaluations, int count);
bool html_write_evaluations(const char *path, const struct evaluation *evaluations, int count,
                            const struct warnings *warnings, struct error *error);

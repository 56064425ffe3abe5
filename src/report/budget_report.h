/* How a job was held to its budget, as text, as JSON and as part of a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "policy/budget/budget_result.h"

void text_print_budget_result(FILE *out, const struct budget_result *budget_result,
                              const char *basis);
json_t *json_of_budget_result(const struct budget_result *budget_result);
void page_budget_result(FILE *out, const struct budget_result *budget_result, const char *basis);

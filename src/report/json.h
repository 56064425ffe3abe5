/* Results as JSON. Each function returns a new object, or NULL without memory. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "control/outcome.h"
#include "plan/calibrate.h"
#include "report/plan_result.h"

json_t *json_of_plan(const struct plan_result *result);
json_t *json_of_prediction(struct cost cost);
json_t *json_of_fit(const struct trials *trials, const struct profile *profile,
                    const struct fit *fit);
json_t *json_of_outcome(const struct outcome *outcome);

/* Parts of results. */
enum { RESULT_VERSION = 1 };
json_t *number_or_null(double value);
json_t *json_of_cost(struct cost cost);

/* Appends `item` to `array`, or frees both and returns NULL. */
json_t *json_append(json_t *array, json_t *item);

/* These take over `result`, which may be NULL. */
json_t *json_with_warnings(json_t *result, const struct warnings *warnings);
bool json_print(FILE *out, json_t *result);
bool json_write(const char *path, json_t *result, struct error *error);

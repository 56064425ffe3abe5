/* What `plan pipeline`, `predict` and `calibrate` found, as text and JSON, and a plan's page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/phrase.h"
#include "plan/budget.h"
#include "plan/calibrate.h"

struct plan_result {
    const struct pipeline *pipeline;
    struct plan plan;
    struct curve frontier; /* empty unless asked for */
    struct budget budget;  /* its power is NAN without one */
    double power_w;        /* of the plan, as the budget judges it */
};

void text_print_plan(FILE *out, const struct plan_result *result);
json_t *json_of_plan(const struct plan_result *result);
bool html_write_plan(const char *path, const struct plan_result *result,
                     const struct warnings *warnings, struct error *error);

void text_print_prediction(FILE *out, struct cost cost);
json_t *json_of_prediction(struct cost cost);

void text_print_fit(FILE *out, const struct trials *trials, const struct profile *profile,
                    const struct fit *fit);
json_t *json_of_fit(const struct trials *trials, const struct profile *profile,
                    const struct fit *fit);

/* The power that a plan draws, beside its budget. */
struct phrase phrase_of_budget(const struct plan_result *result);

json_t *json_of_cost(struct cost cost);

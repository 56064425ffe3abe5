/* The reports of `plan pipeline`, `predict` and `calibrate`. */
#pragma once

#include "plan/budget.h"
#include "plan/calibrate.h"
#include "report/document.h"

struct plan_result {
    const struct pipeline *pipeline;
    struct plan plan;
    struct curve frontier; /* empty unless asked for */
    struct budget budget;  /* its power is NAN without one */
    double power_w;        /* of the plan, as the budget judges it */
};

void describe_plan(struct document *document, const struct plan_result *result);
json_t *json_of_plan(const struct plan_result *result);

/*
 * Charts energy against step time, and then one step by clock, before and after. It works out the
 * curve if `frontier` is empty, and does nothing if the document is to have no page.
 */
bool describe_plan_charts(struct document *document, const struct pipeline *pipeline,
                          const struct plan *plan, struct curve frontier, struct error *error);

void describe_prediction(struct document *document, struct cost cost);
json_t *json_of_prediction(struct cost cost);

void describe_fit(struct document *document, const struct trials *trials,
                  const struct profile *profile, const struct fit *fit);
json_t *json_of_fit(const struct trials *trials, const struct profile *profile,
                    const struct fit *fit);

json_t *json_of_cost(struct cost cost);

/* An operation of the graph, with one more member, whose value it takes over. */
json_t *json_of_op(const struct graph *graph, int op, const char *key, json_t *value);

/* What `plan pipeline` found, for each form of its report. */
#pragma once

#include "plan/budget.h"

struct plan_result {
    const struct pipeline *pipeline;
    struct plan plan;
    struct curve frontier; /* empty unless asked for */
    struct budget budget;  /* its power is NAN without one */
    double power_w;        /* of the plan, as the budget judges it */
};

/* The report of a plan for kernels. */
#pragma once

#include "base/names.h"
#include "plan/kernels/nested_plan.h"
#include "report/document.h"

/* One kernel's part in the step. */
struct kernel_share {
    int kernel, launches;
    double time_s; /* of them all, at the top clocks */
};

struct kernel_result {
    const struct names *names;
    struct kernel_plans plans;
    const struct nested_plan *nested; /* NULL unless it is a pipeline's */

    struct kernel_share *shares; /* longest first */
    int share_count;
};

/* Sets `shares`. */
bool kernel_result_rank(struct kernel_result *result, struct arena *arena, struct error *error);

void describe_kernels(struct document *document, const struct kernel_result *result);
json_t *json_of_kernels(const struct kernel_result *result);

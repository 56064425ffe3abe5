/* A budget's split between jobs, or its refusal, as text, JSON and a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/phrase.h"
#include "site/allocation.h"
#include "site/shortfall.h"

struct allocation_result {
    struct fleet fleet;
    bool simulated;
    struct allocation chosen, equal;
};

void text_print_allocation(FILE *out, const struct allocation_result *result);
json_t *json_of_allocation(const struct allocation_result *result);
bool html_write_allocation(const char *path, const struct allocation_result *result,
                           char *const *operands, const struct warnings *warnings,
                           struct error *error);

/* A sentence with the shortfall, and then a line for each limit at fault and each job to pause. */
struct sentence say_shortfall(const struct fleet *fleet, const struct shortfall *shortfall);
void text_print_shortfall(FILE *out, const struct fleet *fleet, const struct shortfall *shortfall);
json_t *json_of_shortfall(const struct fleet *fleet, const struct shortfall *shortfall);

/* What the text and the page share. */
struct sentence say_allocation(const struct allocation_result *result);
struct sentence say_optimality(const struct allocation_result *result);

static inline const char *allocation_basis(const struct allocation_result *result)
{
    return result->simulated ? "simulated" : "predicted";
}

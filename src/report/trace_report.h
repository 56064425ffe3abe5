/* A breakdown of traces as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analysis/tariff.h"
#include "analysis/traces/breakdown.h"

struct trace_result {
    const struct breakdown *breakdown;
    struct tariff tariff;
    char *const *files; /* ends with NULL */
};

void text_print_traces(FILE *out, const struct trace_result *result);
json_t *json_of_traces(const struct trace_result *result);
bool html_write_traces(const char *path, const struct trace_result *result,
                       const struct warnings *warnings, struct error *error);

/* The part of `analyze` that explains profiler traces. */
#pragma once

#include "analysis/recording.h"
#include "analysis/tariff.h"
#include "analysis/traces/trace.h"
#include "tables/stream.h"

struct trace_options {
    const char *clocks, *log_zone;
    double first_kernel_s;
};

/* clang-format off */
#define OPTIONS_TRACES \
    {OPTION("clocks", "MHZ,...", TEXT, traces.clocks, "each trace's core clock, to class kernels by how they scale")}, \
    {OPTION("log-zone", "ZONE", TEXT, traces.log_zone, "of a power log beside traces, such as +02:00 or UTC")}, \
    {OPTION("first-kernel", "S", QUANTITY, traces.first_kernel_s, "how long after that log's first reading it ran"), \
     .dimension = SECONDS}
/* clang-format on */

/* A zeroed list is empty. */
struct trace_list {
    int count;
    struct trace *items;
};

/* Reads a stream that `trace_recognise` has accepted. Its path must outlast the list. */
bool trace_list_read(struct trace_list *list, struct stream *stream, struct warnings *warnings,
                     struct error *error);
void trace_list_free(struct trace_list *list);

struct trace_request {
    struct trace_options options;
    const struct recording *recording; /* NULL without a power log */
    struct tariff tariff;
    bool json;
    const char *html;
    char **operands;
};

/* Prints the warnings and the report. */
bool analyze_traces(struct trace_list *list, const struct trace_request *request,
                    struct warnings *warnings, struct error *error);

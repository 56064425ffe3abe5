/* Profiler traces in any of their forms, which are told apart by their content. */
#pragma once

#include "analysis/traces/trace.h"
#include "tables/stream.h"

#define NSYS_EXPORT "nsys stats --report cuda_gpu_trace --format csv"

/* Both take a stream that has just been opened. */
bool trace_recognise(const struct stream *stream);

/* Gives a finished trace with at least one kernel. Free it even if this fails. */
bool trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                struct error *error);

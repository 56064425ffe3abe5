/* The Chrome trace that the PyTorch profiler exports. Use it through trace_file.h. */
#pragma once

#include "analysis/traces/trace.h"
#include "tables/stream.h"

bool torch_trace_recognise(const struct stream *stream);
bool torch_trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                      struct error *error);

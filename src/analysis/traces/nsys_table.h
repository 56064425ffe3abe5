/*
 * The CSV of `nsys stats`: cuda_gpu_trace (once gputrace), which lists every kernel and copy, or
 * cuda_gpu_kern_sum (once gpukernsum), which has only totals. Use it through trace_file.h.
 */
#pragma once

#include "analysis/traces/trace.h"
#include "tables/stream.h"

bool nsys_table_recognise(const struct stream *stream);
bool nsys_table_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                     struct error *error);

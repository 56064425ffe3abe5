#include "analysis/traces/trace_file.h"

bool trace_recognise(const struct stream *stream)
{
    return torch_trace_recognise(stream) || nsys_table_recognise(stream);
}

bool trace_read(struct stream *stream, struct trace *trace, struct warnings *warnings,
                struct error *error)
{
    *trace = trace_empty(stream->path);
    if (!(torch_trace_recognise(stream) ? torch_trace_read(stream, trace, warnings, error)
                                        : nsys_table_read(stream, trace, warnings, error)))
        return false;
    if (stream->flaw)
        warn(warnings, "%s: %s", stream->path, stream->flaw);
    trace_finish(trace);
    return true;
}

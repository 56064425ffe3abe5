# The kernel tracer.

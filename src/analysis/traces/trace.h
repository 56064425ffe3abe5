/* What one profiler trace says that its GPUs did, at 24 bytes for each kernel or copy. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/names.h"

enum {
    TRACE_KERNELS_MAX = UINT16_MAX, /* distinct names */
    TRACE_GPUS_MAX = UINT8_MAX,
    TRACE_GROUPS_MAX = UINT8_MAX,
    ACTIVITIES_MAX = 1 << 28,
    COPY = TRACE_KERNELS_MAX, /* in place of a kernel: a copy or a memset */
};

struct activity {
    double start_s, end_s; /* after the trace's origin */
    uint16_t kernel;       /* these three are indices into the trace's lists */
    uint8_t gpu, group;
};

struct kernel_total {
    double calls, time_s;
};

/* Start from `trace_empty`. A summary has totals but no activities, and counts as one GPU. */
struct trace {
    const char *path;
    int rank, world_size; /* -1 and 0 where the file does not say */
    int visible_gpus;     /* how many the process could see; 0 where the file does not say */
    double origin_s;      /* by the file's own clock */
    bool dated;           /* that clock counts from 1970, in UTC */
    double core_mhz;      /* no profiler records it, so it is NAN unless the user says */

    struct names kernels;
    struct kernel_total *totals; /* one for each of those */
    struct names gpus;           /* CUDA's number for each, where the file gives it */
    struct names groups;         /* of ranks that communicate; "" where none is named */

    long count, capacity;
    struct activity *activities; /* by their start, after `trace_finish` */
    double span_s;               /* from the first start to the last end */
};

/* An activity as a reader finds it. */
struct raw_activity {
    const char *kernel; /* NULL for a copy or a memset */
    const char *gpu, *group;
    double start_s, duration_s;
};

struct trace trace_empty(const char *path);
bool trace_add(struct trace *trace, struct raw_activity found, struct error *error);
bool trace_add_total(struct trace *trace, const char *kernel, struct kernel_total total,
                     struct error *error);

/* Puts the activities in order, and moves the origin to the first. */
void trace_finish(struct trace *trace);
void trace_free(struct trace *trace);

/* The time with any of its kernels running, on any of its GPUs. */
double trace_busy_s(const struct trace *trace);

static inline bool trace_is_summary(const struct trace *trace)
{
    return trace->count == 0;
}

/* A kernel is one of the first three. Where activities overlap, the earliest class has the time. */
enum time_class { COMPUTE, MEMORY, COMMUNICATION, COPYING, IDLE, TIME_CLASSES };

enum time_class class_from_name(const char *kernel);

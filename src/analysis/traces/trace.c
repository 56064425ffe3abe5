#include "analysis/traces/trace.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* Far beyond any real trace, and low enough that no sum overflows. */
#define TIME_MAX_S 1e11
#define CALLS_MAX 1e12

struct trace trace_empty(const char *path)
{
    return (struct trace){.path = path, .rank = -1, .core_mhz = NAN};
}

static bool find(struct names *names, const char *name, int most, const char *what, int *index,
                 struct error *error)
{
    *index = names_add(names, name);
    if (*index < 0)
        return fail_memory(error);
    return *index < most || refuse(error, "there are over %d %s", most, what);
}

static bool add_total(struct trace *trace, const char *name, struct kernel_total total, int *kernel,
                      struct error *error)
{
    if (!trace->totals)
        trace->totals = calloc(TRACE_KERNELS_MAX, sizeof *trace->totals);
    if (!trace->totals)
        return fail_memory(error);
    if (!find(&trace->kernels, name, TRACE_KERNELS_MAX, "kernel names", kernel, error))
        return false;
    trace->totals[*kernel].calls += total.calls;
    trace->totals[*kernel].time_s += total.time_s;
    return true;
}

bool trace_add_total(struct trace *trace, const char *kernel, struct kernel_total total,
                     struct error *error)
{
    int index;

    if (!(total.calls >= 1 && total.calls <= CALLS_MAX && total.time_s <= TIME_MAX_S))
        return refuse(error, "%g calls in %g s cannot be right", total.calls, total.time_s);
    return find(&trace->gpus, "", 1, "GPUs", &index, error) &&
           add_total(trace, kernel, total, &index, error);
}

static bool make_room(struct trace *trace, struct error *error)
{
    long capacity = 2 * trace->capacity + 1024;
    struct activity *activities =
        reallocarray(trace->activities, (size_t)capacity, sizeof *activities);

    if (!activities)
        return fail_memory(error);
    trace->activities = activities;
    trace->capacity = capacity;
    return true;
}

bool trace_add(struct trace *trace, struct raw_activity found, struct error *error)
{
    struct kernel_total total = {1, found.duration_s};
    int kernel = COPY, gpu, group;

    if (!(fabs(found.start_s) <= TIME_MAX_S && total.time_s >= 0 && total.time_s <= TIME_MAX_S))
        return refuse(error, "a start at %g s with a duration of %g s cannot be right",
                      found.start_s, found.duration_s);
    if (trace->count == ACTIVITIES_MAX)
        return refuse(error, "there are over %d kernels and copies", ACTIVITIES_MAX);
    if ((trace->count == trace->capacity && !make_room(trace, error)) ||
        !find(&trace->gpus, found.gpu, TRACE_GPUS_MAX, "GPUs", &gpu, error) ||
        !find(&trace->groups, found.group, TRACE_GROUPS_MAX, "process groups", &group, error) ||
        (found.kernel && !add_total(trace, found.kernel, total, &kernel, error)))
        return false;
    trace->activities[trace->count++] =
        (struct activity){found.start_s, found.start_s + total.time_s, (uint16_t)kernel,
                          (uint8_t)gpu, (uint8_t)group};
    return true;
}

static int compare_starts(const void *left, const void *right)
{
    const struct activity *a = left, *b = right;

    return a->start_s != b->start_s ? COMPARE(a->start_s, b->start_s)
                                    : COMPARE(a->kernel, b->kernel);
}

/* No profiler is finer, and rounding errors would leave idle slivers between kernels that touch. */
static double to_nanoseconds(double time_s)
{
    return round(time_s * 1e9) / 1e9;
}

void trace_finish(struct trace *trace)
{
    if (trace_is_summary(trace))
        return;
    qsort(trace->activities, (size_t)trace->count, sizeof *trace->activities, compare_starts);

    double first_s = trace->activities[0].start_s;
    trace->origin_s += first_s;
    for (long i = 0; i < trace->count; i++) {
        struct activity *activity = &trace->activities[i];

        activity->start_s = to_nanoseconds(activity->start_s - first_s);
        activity->end_s = to_nanoseconds(activity->end_s - first_s);
        trace->span_s = greater(trace->span_s, activity->end_s);
    }
}

void trace_free(struct trace *trace)
{
    names_free(&trace->kernels);
    names_free(&trace->gpus);
    names_free(&trace->groups);
    free(trace->totals);
    free(trace->activities);
    *trace = trace_empty(NULL);
}

double trace_busy_s(const struct trace *trace)
{
    double busy_s = 0, reached_s = 0;

    for (long i = 0; i < trace->count; i++) {
        const struct activity *activity = &trace->activities[i];

        if (activity->kernel != COPY && activity->end_s > reached_s) {
            busy_s += activity->end_s - greater(activity->start_s, reached_s);
            reached_s = activity->end_s;
        }
    }
    return busy_s;
}

/* The first rule with a word that the name holds decides. */
static const struct rule {
    enum time_class class;
    const char *words[24];
} rules[] = {
    /* torch.compile names a pointwise or reducing kernel after its neighbours too. */
    {MEMORY, {"triton_poi_", "triton_red_", "triton_per_"}},
    {COMMUNICATION,
     {"nccl", "rccl", "msccl", "nvshmem", "deep_ep", "cross_device_reduce", "allreduce",
      "all_reduce", "allgather", "all_gather", "reducescatter", "reduce_scatter", "alltoall",
      "all_to_all"}},
    /* Helpers of matrix products and of attention, which only move data. */
    {MEMORY,
     {"gemv", "splitKreduce", "ToNhwc", "ToNchw", "depthwise", "flash_bwd_dot", "flash_bwd_convert",
      "splitkv_combine", "elementwise", "norm_kernel"}},
    {COMPUTE,
     {"gemm",      "matmul",    "cutlass", "xmma",  "nvjet", "Cijk_",     "triton_tem_", "marlin",
      "convol",    "conv2d",    "conv3d",  "fprop", "dgrad", "wgrad",     "winograd",    "scudnn",
      "flash_fwd", "flash_bwd", "fmha",    "sdpa",  "attn",  "attention", "fused_moe"}},
};

/* The library FBGEMM is mostly embeddings, but its name is in all its kernels and their types. */
static bool holds(const char *kernel, const char *word)
{
    for (const char *at = kernel; (at = strcasestr(at, word)); at++)
        if (at - kernel < 2 || strncmp(at - 2, "fbgemm", strlen("fbgemm")) != 0)
            return true;
    return false;
}

/* Nearly all other kernels do a few operations on each element that they read. */
enum time_class class_from_name(const char *kernel)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        for (const char *const *word = rule->words; *word; word++)
            if (holds(kernel, *word))
                return rule->class;
    return MEMORY;
}

/* What a GPU's time was spent on, by its own performance counters. */
#pragma once

/*
 * The last two are the times that the work would take at the peak rate of the arithmetic units, and
 * at that of the memory. They overlap each other, and each lies within the first.
 */
enum activity_kind { ACTIVITY_BUSY, ACTIVITY_COMPUTE, ACTIVITY_MEMORY, ACTIVITY_KINDS };

struct gpu_activity {
    double time_s[ACTIVITY_KINDS];
};

/* As run folders and summaries write it. */
static inline const char *activity_name(enum activity_kind kind)
{
    return kind == ACTIVITY_BUSY ? "busy" : kind == ACTIVITY_COMPUTE ? "compute" : "memory";
}

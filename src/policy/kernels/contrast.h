/*
 * Finds how much of the cores' power the kernels draw that no core clock slows. Steps at one clock
 * cannot tell, and it decides what regions are worth. So one leg slows only those kernels.
 */
#pragma once

#include "policy/kernels/schedule_set.h"

/* Gives the audition's parts their region schedules for that leg. */
bool contrast_prepare(struct kernel_profiler *kernel_profiler, struct book *book, struct lags lags,
                      int *last_id, struct error *error);

/* Weighs the book by what the leg measured. `lags` must be those that it was prepared with. */
bool contrast_weigh(struct kernel_profiler *kernel_profiler, struct book *book, struct lags lags,
                    struct error *error);

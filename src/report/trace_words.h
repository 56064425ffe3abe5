/* What the text and the page both say about traces. */
#pragma once

#include "base/phrase.h"
#include "report/trace_report.h"

extern const char *const time_class_names[TIME_CLASSES];

struct sentence say_breakdown(const struct trace_result *result);
struct sentence say_classes(const struct breakdown *breakdown);
struct sentence say_alignment(const struct breakdown *breakdown);

/* "measured", or "simulated" for energy from simulated GPUs. */
const char *energy_basis(const struct breakdown *breakdown);

/* As a share of the time of all ranks together. */
struct phrase phrase_of_part(const struct breakdown *breakdown, double time_s);

/* A kernel's class, and its sensitivity to the clock where that was measured. */
struct phrase phrase_of_class(const struct kernel_account *kernel);

/* A C++ name without its return type, namespaces and parameters. */
struct phrase phrase_of_kernel(const char *name);

/* Picks up to `most` ranks to show: the first ones, and always the straggler. Returns how many. */
int choose_ranks(const struct breakdown *breakdown, int most, const struct rank_account **chosen);

/* A summary knows nothing of copies and idle time. */
static inline int known_classes(const struct breakdown *breakdown)
{
    return breakdown->summary ? COPYING : TIME_CLASSES;
}

static inline bool has_energy(const struct breakdown *breakdown)
{
    return breakdown->alignment.method != NO_POWER_LOG;
}

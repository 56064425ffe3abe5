#include "policy/energy/safe_clock.h"

#define BALANCED_SHARE 0.8 /* of the allowed slowdown, where slowing light ranks takes the rest */

/* Even compute-bound work slows by no more than its clock does. Returns whether any is lowered. */
static bool choose_lowest(const struct learning *learning, double slowdown, int *core_mhz)
{
    const struct graph *graph = learning->graph;
    const struct clocks offered = learning->offered;
    bool lowered = false;

    for (int op = 0; op < graph->count; op++) {
        int found_mhz = learning_baseline_mhz(learning, graph->rank[op]), at = offered.count - 1;

        while (offered.mhz[at] * (1 + slowdown) < found_mhz)
            at--;
        core_mhz[op] = offered.mhz[at] < found_mhz ? offered.mhz[at] : 0;
        lowered |= core_mhz[op] > 0;
    }
    return lowered;
}

bool safe_clock_choose(const struct job_setup *job, const struct learning *learning, int *core_mhz)
{
    if (job_can_balance(job)) {
        choose_lowest(learning, BALANCED_SHARE * job->slowdown, core_mhz);
        warn(job->warnings,
             "the steps vary too much for their sizes to explain, or their sizes cannot be seen, "
             "so a rank is slowed only once its forward pass has shown it to be light");
        return true;
    }
    bool lowered = choose_lowest(learning, job->slowdown, core_mhz);
    if (lowered)
        warn(job->warnings, "the steps vary too much to plan for, so until they settle they run at "
                            "one clock that cannot slow them by more than is allowed");
    else
        warn(job->warnings, "the steps vary too much to plan for, so they are only measured "
                            "until they settle (with --slowdown 2%% or more they would save)");
    return lowered;
}

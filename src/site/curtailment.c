#include "site/curtailment.h"

#include <math.h>
#include <stddef.h>

#include "base/util.h"

#define LEAD_S 2 /* for limits to be set, and for readings to show it */

const struct curtailment *curtailment_at(const struct curtailments *curtailments, double at_s)
{
    for (int i = 0; i < curtailments->count && curtailments->items[i].start_s <= at_s; i++)
        if (at_s < curtailments->items[i].end_s)
            return &curtailments->items[i];
    return NULL;
}

/* The most from which every curtailment can still be met, or to which the last allows a return. */
static double find_envelope_w(const struct follower *follower,
                              const struct curtailments *curtailments, double now_s)
{
    double envelope_w = follower->budget_w;

    for (int i = 0; i < curtailments->count; i++) {
        const struct curtailment *item = &curtailments->items[i];
        double away_s = greater(item->start_s - LEAD_S - now_s, now_s - item->end_s);

        envelope_w =
            lesser(envelope_w, item->limit_w + (away_s > 0 ? away_s * follower->ramp_w_per_s : 0));
    }
    return envelope_w;
}

double follow_curtailments(struct follower *follower, const struct curtailments *curtailments,
                           double now_s)
{
    double envelope_w = find_envelope_w(follower, curtailments, now_s);
    double step_w = follower->at_s == 0 || isinf(follower->ramp_w_per_s)
                        ? INFINITY
                        : greater(now_s - follower->at_s, 0) * follower->ramp_w_per_s;

    follower->at_s = now_s;
    follower->target_w =
        clamp(envelope_w, follower->target_w - step_w, follower->target_w + step_w);
    return follower->target_w;
}

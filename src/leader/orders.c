#include "leader/orders.h"

#include <math.h>

#include "wire/kernel_messages.h"

enum { USUAL_STEPS = 5 };

/* A loop's step keeps its clock for so many usual steps, and so long on top. */
#define OVERSTAY 2
#define OVERSTAY_S 0.1

#define ROUND_TRIP_S 0.3 /* mostly the energy counter */

double usual_step_s(const struct leader *leader)
{
    return window_median(&leader->step_s, USUAL_STEPS);
}

double round_trip_s(const struct leader *leader)
{
    return ROUND_TRIP_S + leader->detour_s;
}

/* Returns the score's id, or 0 for none. */
static int send_score(struct member *member, const struct score *score)
{
    if (!score)
        return 0;
    if (member->scores[score->id % SCORE_SLOTS] != score->id)
        link_send(member->link, message_score(score));
    return member->scores[score->id % SCORE_SLOTS] = score->id;
}

/*
 * All replicas keep in step through an audition, and the first one's kernels are timed. They
 * also share a `rationed` directive, which has no scores.
 */
static void send_order(const struct leader *leader, struct member *member, struct order order,
                       struct arrangement arrangement, const struct directive *rationed)
{
    const struct arranger *arranger = &leader->arranger;
    const struct audition_leg *leg = arrangement.leg;
    struct directive directive = rationed ? *rationed
                                 : leg    ? leg->directive
                                          : pacer_direct(&leader->pacer, member->replica);
    const int *first = &leader->graph.first[member->role];
    bool listed = true;

    order.id = directive.id;
    order.memory_mhz = leg ? leg->memory_mhz : 0;
    order.limit_w = rationed ? member->standing.ration.limit_w : 0;
    order.tracing = arranger->stage == RETIRED    ? TRACE_NOTHING
                    : leg && member->replica == 0 ? TRACE_TIMES
                                                  : TRACE_LAUNCHES;
    for (int op = first[0]; directive.core_mhz && listed && op < first[1]; op++)
        listed = op_list_add(
            &order.ops,
            (struct op_entry){
                .op = leader->graph.ops[op],
                .time_s = directive.handover_s ? directive.handover_s[op] : INFINITY,
                .core_mhz = directive.core_mhz[op],
                .score = rationed ? 0
                                  : send_score(member, arranger_find_score(arranger, arrangement,
                                                                           directive, op)),
                .timed = member->replica == 0 && arranger_times(arranger, arrangement, op),
            });
    if (listed)
        link_send(member->link, message_order(&order));
    op_list_free(&order.ops);
}

void send_orders(struct leader *leader, long reported)
{
    double step_s = fmax(usual_step_s(leader), round_trip_s(leader) / LEAD_STEPS_MAX);
    long last = reported + 2 + (long)(round_trip_s(leader) / step_s);
    struct order order = {.lasts_s =
                              graph_is_loop(&leader->graph) ? OVERSTAY * step_s + OVERSTAY_S : 0};

    if (leader->next_order < reported + 2)
        leader->next_order = reported + 2;
    while (leader->next_order <= last) {
        order.step = leader->next_order++;

        struct directive directive;
        bool rationed = rationer_direct(&leader->rationer, order.step, &directive);
        if (rationed)
            arranger_ration(&leader->arranger, true);

        struct arrangement arrangement = arranger_direct(&leader->arranger, order.step);
        if (!arrangement.leg && !rationed)
            pacer_prepare(&leader->pacer, order.step);
        for (int i = 0; i < leader->team.size; i++)
            if (leader->team.members[i].link)
                send_order(leader, &leader->team.members[i], order, arrangement,
                           rationed ? &directive : NULL);
    }
}

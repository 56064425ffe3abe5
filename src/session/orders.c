#include "session/orders.h"

#include <math.h>

#include "rank/kernel_messages.h"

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

/* Returns the region schedule's id, or 0 for none. */
static int send_region_schedule(struct member *member,
                                const struct region_schedule *region_schedule)
{
    if (!region_schedule)
        return 0;
    if (member->region_schedules[region_schedule->id % REGION_SCHEDULE_SLOTS] !=
        region_schedule->id)
        link_send(member->link, message_region_schedule(region_schedule));
    return member->region_schedules[region_schedule->id % REGION_SCHEDULE_SLOTS] =
               region_schedule->id;
}

/*
 * All replicas keep in step through an audition, and the first one's kernels are timed. They
 * also share a `rationed` directive, which has no region schedules.
 */
static void send_order(const struct leader *leader, struct member *member, struct order order,
                       struct arrangement arrangement, const struct directive *rationed)
{
    const struct region_tuner *region_tuner = &leader->region_tuner;
    const struct kernel_profiler_leg *leg = arrangement.leg;
    struct directive directive =
        rationed ? *rationed
        : leg    ? leg->directive
                 : straggler_control_direct(&leader->straggler_control, member->replica);
    const int *first = &leader->graph.first[member->role];
    bool listed = true;

    order.id = directive.id;
    order.memory_mhz = leg ? leg->memory_mhz : 0;
    order.limit_w = rationed ? member->cap_status.power_cap.limit_w : 0;
    order.tracing = region_tuner->stage == RETIRED ? TRACE_NOTHING
                    : leg && member->replica == 0  ? TRACE_TIMES
                                                   : TRACE_LAUNCHES;
    for (int op = first[0]; directive.core_mhz && listed && op < first[1]; op++)
        listed = op_list_add(
            &order.ops,
            (struct op_entry){
                .op = leader->graph.ops[op],
                .time_s = directive.handover_s ? directive.handover_s[op] : INFINITY,
                .core_mhz = directive.core_mhz[op],
                .region_schedule =
                    rationed ? 0
                             : send_region_schedule(member,
                                                    region_tuner_find_region_schedule(
                                                        region_tuner, arrangement, directive, op)),
                .timed = member->replica == 0 && region_tuner_times(region_tuner, arrangement, op),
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
        bool rationed = cap_control_direct(&leader->cap_control, order.step, &directive);
        if (rationed)
            region_tuner_power_cap(&leader->region_tuner, true);

        struct arrangement arrangement = region_tuner_direct(&leader->region_tuner, order.step);
        if (!arrangement.leg && !rationed)
            straggler_control_prepare(&leader->straggler_control, order.step);
        for (int i = 0; i < leader->rank_table.size; i++)
            if (leader->rank_table.members[i].link)
                send_order(leader, &leader->rank_table.members[i], order, arrangement,
                           rationed ? &directive : NULL);
    }
}

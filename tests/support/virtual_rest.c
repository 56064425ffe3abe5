#include "support/virtual_rest.h"

#include <math.h>

#define LEAST_PATIENCE_S 4 /* a rank waits longer than this for anything */
#define ROUNDING_S 1e-6

static double waiting_since_s(const struct rank *rank)
{
    double since_s = rank->active_s;

    if (rank->lease_client.waiting || rank->lease_client.claiming)
        since_s = lesser(since_s, rank->lease_client.asked_s);
    return rank->ended_count ? lesser(since_s, rank->ended->end.at_s) : since_s;
}

static double balancer_due_s(const struct balancer *balancer, const struct order *order,
                             double now_s)
{
    const struct balance_terms *terms = &order->balance;
    double due_s = balancer->plan_count ? balancer->repost_s : INFINITY;

    for (int i = 0; i < balancer->plan_count; i++) {
        const struct interval_plan *plan = &balancer->plans[i];
        const double times_s[] = {plan->earliest_s - terms->switch_s - terms->lead_s,
                                  plan->latest_s - terms->switch_s + terms->lead_s, plan->latest_s};

        for (int k = 0; k < COUNT_OF(times_s); k++)
            if (times_s[k] >= now_s)
                due_s = lesser(due_s, times_s[k]);
    }
    return due_s;
}

/* When the plan may first ask for another clock. */
static double next_change_s(const struct rank *rank)
{
    const struct order *order = &rank->orders[0];
    double change_s = order->lasts_s > 0 ? rank->step_began_s + order->lasts_s : INFINITY;
    int pass = rank->report.ops.count;

    if (pass < order->ops.count && (rank->in_pass || (pass > 0 && order->lasts_s > 0)))
        change_s = lesser(change_s, greater(rank->op_began_s, rank->balancer.arrival_s) +
                                        order->ops.items[pass].time_s);
    change_s = lesser(change_s, balancer_due_s(&rank->balancer, order, rank->wait_timer.polled_s));
    return rank->on_plan ? change_s : INFINITY;
}

double rank_rests_until_s(const struct rank *rank)
{
    const struct lease_client *lease_client = &rank->lease_client;
    double due_s = lesser(waiting_since_s(rank) + LEAST_PATIENCE_S, next_change_s(rank));

    if (*lease_client->run && lease_client->leased && !lease_client->claiming &&
        !lease_client->waiting)
        due_s = lesser(due_s, lease_client->claims_due_s);
    return due_s - ROUNDING_S;
}

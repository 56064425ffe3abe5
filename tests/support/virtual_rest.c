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

/* When the plan may first ask for another clock. */
static double next_change_s(const struct rank *rank)
{
    const struct order *order = &rank->orders[0];
    double change_s = order->lasts_s > 0 ? rank->step_began_s + order->lasts_s : INFINITY;

    change_s = lesser(change_s, rank_handover_s(rank));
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

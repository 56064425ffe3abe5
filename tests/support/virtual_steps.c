/*
 * A virtual site's job that trains in steps, and pauses as `wattshed run` makes it: at the step
 * that the real barrier chooses, once the order has reached its hosts and its GPUs have finished.
 */
#include <math.h>

#include "support/virtual_site.h"

#include "support/draw.h"

#define TRIP_S 0.3  /* as a session assumes */
#define STATIC_W 50 /* of a GPU's power does no work */

struct job_grants {
    int limit_w;
    bool pause;
};

static struct job_grants find_grants(const struct virtual_site *site, int job)
{
    struct job_grants grants = {TOP_W, false};

    for (const struct virtual_node *node = site->nodes; node < site->nodes + site->site.names.count;
         node++)
        for (int gpu = 0; gpu < node->gpu_count; gpu++) {
            double now_s = node->clock.offset_s + node->clock.rate * site->now_s;

            if (node->gpus[gpu].job != job)
                continue;
            grants.limit_w = min_int(grants.limit_w, node->gpus[gpu].limit_w);
            grants.pause |= held_grant_pauses(&node->held_grants.items[gpu], now_s);
        }
    return grants;
}

static void train(struct virtual_site *site, struct virtual_steps *steps)
{
    long finished = (long)steps->done;

    if (steps->begun != steps->shut_before || !steps->begun)
        steps->begun += steps->done + steps->queued >= (double)steps->begun;
    if (steps->this_s == 0)
        steps->this_s = steps->slowest_s * draw_between(&site->random, 0.5, 1);
    steps->done =
        lesser(steps->done + site->tick_s * steps->speed / steps->this_s, (double)steps->begun);
    if ((long)steps->done > finished)
        steps->this_s = 0;
}

void virtual_steps_run(struct virtual_site *site, int number)
{
    struct virtual_job *job = &site->jobs[number];
    struct virtual_steps *steps = &job->steps;
    struct job_grants grants = find_grants(site, number);
    long barrier_step = steps->barrier.step;

    steps->speed =
        pow(lesser((grants.limit_w - STATIC_W) / (job->demand_w - STATIC_W), 1), steps->exponent);
    if (site->now_s >= steps->shuts_s)
        steps->shut_before = barrier_step;
    train(site, steps);

    bool waits =
        barrier_step && steps->shut_before == barrier_step && steps->done == (double)barrier_step;
    struct job_hosts hosts = {1,
                              waits,
                              steps->begun,
                              0.75 * steps->slowest_s / steps->speed,
                              TRIP_S,
                              (int)ceil(steps->queued)};
    if (grants.pause && job->claims.pausable)
        pause_barrier_advance(&steps->barrier, hosts, site->now_s);
    else
        steps->barrier = (struct pause_barrier){0};
    if (steps->barrier.step != barrier_step)
        steps->shuts_s = site->now_s + TRIP_S * random_uniform(&site->random);

    struct job_pace pace = {(long)steps->done, assumed_speed(grants.limit_w, TOP_W),
                            steps->barrier.step != 0};
    stop_timer_observe(&steps->timer, pace, hosts, site->now_s);
    job->claims.stop_s = steps->timer.stop_s;
}

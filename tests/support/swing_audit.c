#include "support/swing_audit.h"

#include <math.h>

#define PERIOD_S 0.01

enum { STEP_POINTS = 10 };

static double used_j(const struct swing_audit *audit, long back)
{
    long point = audit->points - 1 - back;

    return point < 0 ? (double)point * PERIOD_S * audit->idle_w
                     : audit->ring_j[point % SWING_AUDIT_POINTS];
}

static double mean_w(const struct swing_audit *audit, long back, long points)
{
    return (used_j(audit, back) - used_j(audit, back + points)) / ((double)points * PERIOD_S);
}

static void add_point(struct swing_audit *audit, double energy_j)
{
    long window = lround(audit->window_s / PERIOD_S);

    require(2 * window < SWING_AUDIT_POINTS);
    audit->ring_j[audit->points++ % SWING_AUDIT_POINTS] = energy_j;

    double swing_w = mean_w(audit, 0, window) - mean_w(audit, window, window);
    audit->rise_w = greater(audit->rise_w, swing_w);
    audit->fall_w = greater(audit->fall_w, -swing_w);
    audit->step_w =
        greater(audit->step_w, mean_w(audit, 0, STEP_POINTS) - mean_w(audit, window, STEP_POINTS));
}

/* Between two events a GPU's power is constant, so its energy needs no refresh. */
void swing_audit_follow(struct swing_audit *audit, struct sim_world *world)
{
    double energy_j = 0, idle_w = 0;

    for (const struct sim_gpu *gpu = world->gpus; gpu < world->gpus + world->gpu_count; gpu++) {
        energy_j += gpu->energy_j + gpu->power_w * (world->now_s - gpu->at_s);
        idle_w += gpu->idle_w[0];
    }
    audit->idle_w = idle_w;
    while ((double)audit->points * PERIOD_S <= world->now_s) {
        double late = (world->now_s - (double)audit->points * PERIOD_S) /
                      greater(world->now_s - audit->at_s, 1e-9);

        add_point(audit, energy_j - late * (energy_j - audit->used_j));
    }
    audit->at_s = world->now_s;
    audit->used_j = energy_j;
}

/* A virtual site's true other loads, and the meters that read them. */
#include <math.h>

#include "support/virtual_site.h"

enum { PARTS = 2 };

static bool is_within(const struct virtual_site *site, int node, int limit)
{
    FOR_LIMITS_OF_NODE(&site->site, node, i)
        if (i == limit)
            return true;
    return false;
}

static double node_other_w(const struct virtual_site *site, int number)
{
    const struct virtual_node *node = &site->nodes[number];
    struct wander wander = site->wander;
    double share = 1;

    if (wander.depth == 0)
        return site->listed[number].other_w;
    for (const struct virtual_gpu *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++)
        share -= gpu->job < 0 || gpu->paused ? wander.idle_share / node->gpu_count : 0;

    double swing = (1 + cos(2 * M_PI * site->now_s / wander.period_s)) / 2;
    return site->listed[number].other_w * share * (1 - wander.depth * swing);
}

double virtual_other_w(const struct virtual_site *site, int limit)
{
    double sum_w = 0;

    for (int node = 0; node < site->site.names.count; node++)
        sum_w += is_within(site, node, limit) ? node_other_w(site, node) : 0;
    return sum_w;
}

double virtual_load_w(const struct virtual_site *site, int limit)
{
    double sum_w = virtual_other_w(site, limit);

    for (int node = 0; node < site->site.names.count; node++)
        for (int gpu = 0; gpu < site->nodes[node].gpu_count && is_within(site, node, limit); gpu++)
            sum_w += virtual_gpu_draw_w(site, &site->nodes[node].gpus[gpu]);
    return sum_w;
}

void virtual_meters_run(struct virtual_site *site)
{
    for (int limit = 0; limit < site->site.limit_count; limit++) {
        struct virtual_meter *meter = &site->meters[limit];

        if (meter->fault == SOUND)
            meter->sound_s = site->now_s;
        if (meter->period_s == 0 || site->now_s < meter->due_s)
            continue;
        meter->shown_w = meter->fault == FROZEN_READING ? meter->shown_w : meter->taken_w;
        meter->taken_w = virtual_load_w(site, limit);
        meter->due_s = site->now_s + meter->period_s;
    }
}

void virtual_meters_ask(const struct virtual_site *site, struct coordinator *coordinator)
{
    static const double scales[METER_FAULTS] = {
        [SOUND] = 1, [FROZEN_READING] = 1, [LOST_PART] = 0.9,     [REPEATED_PART] = 1.3,
        [ZERO] = 0,  [NOT_A_NUMBER] = NAN, [IN_KILOWATTS] = 1e-3, [IN_MILLIWATTS] = 1e3};

    for (int limit = 0; limit < site->site.limit_count; limit++) {
        const struct virtual_meter *meter = &site->meters[limit];
        struct meter_reading reading = {meter->shown_w * scales[meter->fault],
                                        PARTS - (meter->fault == LOST_PART) +
                                            (meter->fault == REPEATED_PART)};

        if (meter->shown_w > 0 && meter->fault != NO_ANSWER)
            coordinator->others.meters[limit].latest = reading;
    }
}

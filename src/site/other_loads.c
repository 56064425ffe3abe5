#include "site/other_loads.h"

#include <math.h>

#define IDLE_SHARE 0.9 /* of its lowest limit; a GPU that draws less is idle */

void other_loads_open(struct other_loads *others, int limit_count, struct arena *arena)
{
    others->meters = NEW(arena, struct site_meter, limit_count);
    others->loads = NEW(arena, struct limit_load, limit_count);
    others->counted_w = NEW(arena, double, limit_count);
    others->measured_w = NEW(arena, double, limit_count);
}

static struct limit_load survey_node(struct site_view view, int node, double now_s)
{
    const struct node_state *state = &view.states[node];
    const struct site_node *listed = &view.site->nodes[node];
    int gpus = node_is_reporting(state, view.lifetime_s, now_s) ? state->report.gpu_count : 0;
    struct limit_load load = {.stated_w = listed->other_w,
                              .unread_w = node_bound_w(state, listed->safe_w),
                              .idle_w = listed->other_w};

    for (int i = 0; i < gpus; i++) {
        const struct node_gpu *gpu = &state->report.gpus[i];

        if (isnan(gpu->power_w))
            continue;
        load.drawn_w += node_gpu_mean_w(gpu);
        load.unread_w -= state->bounds.bound_w[i];
        if (node_gpu_mean_w(gpu) >= IDLE_SHARE * gpu->least_w)
            load.idle_w -= listed->other_w / gpus;
    }
    return load;
}

static void add_load(struct limit_load *sum, struct limit_load part)
{
    sum->stated_w += part.stated_w;
    sum->drawn_w += part.drawn_w;
    sum->unread_w += part.unread_w;
    sum->idle_w += part.idle_w;
}

/* A limit comes after those that hold it, so going backwards finishes each before its parent. */
static void survey(struct other_loads *others, struct site_view view, double now_s)
{
    const struct site *site = view.site;

    for (int i = 0; i < site->limit_count; i++)
        others->loads[i] = (struct limit_load){.limit_w = site->limits[i].power_w};
    others->loads[SITE].stated_w = site->other_w;
    for (int node = 0; node < site->names.count; node++)
        add_load(&others->loads[site->nodes[node].limit], survey_node(view, node, now_s));
    for (int i = site->limit_count - 1; i > SITE; i--)
        add_load(&others->loads[site->limits[i].parent], others->loads[i]);
}

bool other_loads_update(struct other_loads *others, struct site_view view, double now_s)
{
    const struct site *site = view.site;
    double fall_w =
        isfinite(view.ramp_w_per_s) ? view.ramp_w_per_s * (now_s - others->updated_s) : INFINITY;
    double lowest_w = others->counted_w[SITE] - fall_w;
    bool rose = false;

    survey(others, view, now_s);
    for (int i = 0; i < site->limit_count; i++)
        others->counted_w[i] = others->measured_w[i] = others->loads[i].stated_w;
    others->metered = false;
    for (int i = site->limit_count - 1; i >= SITE; i--) {
        struct site_meter *meter = &others->meters[i];
        int parent = site->limits[i].parent;
        double before_w = meter->counted_w;

        site_meter_update(meter, others->terms, others->loads[i], now_s);
        rose |= meter->counted_w > before_w;
        if (meter->health != METER_ABSENT) {
            bool is_sound = meter->health == METER_SOUND;

            others->counted_w[i] = greater(meter->counted_w, is_sound ? 0 : others->counted_w[i]);
            others->measured_w[i] = meter->reported_w;
            others->metered = is_sound || (others->metered && i != SITE);
        }
        if (parent != NO_LIMIT) {
            others->counted_w[parent] += others->counted_w[i] - others->loads[i].stated_w;
            others->measured_w[parent] += others->measured_w[i] - others->loads[i].stated_w;
        }
    }
    others->counted_w[SITE] = greater(others->counted_w[SITE], lowest_w);
    others->updated_s = now_s;
    return rose;
}

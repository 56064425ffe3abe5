#include "session/site_link.h"

#include <math.h>

#include "base/text.h"
#include "policy/energy/capping.h"
#include "session/orders.h"

#define RENEWAL_S (PAUSE_LIFE_S / 10.0)

static struct job_cap find_cap(const struct rank_table *rank_table)
{
    struct job_cap cap = {0};

    for (int i = 0; i < rank_table->size; i++) {
        struct power_cap power_cap = rank_table->members[i].cap_status.power_cap;
        if (power_cap.limit_w && (!cap.limit_w || power_cap.limit_w < cap.limit_w))
            cap = (struct job_cap){power_cap.limit_w, power_cap.limit_w < power_cap.top_w};
    }
    return cap;
}

void site_link_hear(struct leader *leader, struct member *member, const json_t *message)
{
    struct rationing *rationing = &leader->history.rationing;
    struct cap_status cap_status;

    if (!read_cap_status(message, &cap_status))
        return;
    member->cap_status = cap_status;
    /* Profiles are stored under the GPU's own limit, rather than the grant of the moment. */
    if (cap_status.power_cap.top_w)
        member->hello.gpu.limit_w = cap_status.power_cap.top_w;

    struct job_cap cap = leader->site_link.cap = find_cap(&leader->rank_table);
    leader->site_link.in_site = true;
    if (cap.lowered && (!rationing->least_w || cap.limit_w < rationing->least_w))
        rationing->least_w = cap.limit_w;
    if (leader->tuning)
        cap_control_set_cap(&leader->cap_control, cap);
}

static int draw_curve(const struct cap_control *cap_control, struct power_point *points)
{
    const struct pipeline *pipeline = &cap_control->tuner->pipeline;
    struct power_range range = capping_range(pipeline->profile);
    struct error unused;
    struct cost cost;
    int count = 0;

    for (int i = 0; i < JOB_POINTS_MAX; i++) {
        double rank_w = range.lowest_w + (range.top_w - range.lowest_w) * i / (JOB_POINTS_MAX - 1);
        double limit_w = ceil(rank_w / cap_control->gpus);

        if (!capping_predict(pipeline, limit_w * cap_control->gpus, &cost, &unused))
            return 0;
        if (count == 0 || limit_w > points[count - 1].power_w)
            points[count++] = (struct power_point){limit_w, 1 / cost.time_s};
    }
    return count;
}

/* Each of these two returns whether it has changed the brief. */
static bool claim_curve(struct leader *leader)
{
    struct site_link *site_link = &leader->site_link;
    struct job_claims *claims = &site_link->site_order.claims;
    bool known = leader->tuning && cap_control_knows_curve(&leader->cap_control);
    int order = known ? leader->tuner.clock_plan.directive.id : 0;

    if (order == site_link->curve_order)
        return false;
    site_link->curve_order = order;
    claims->point_count = known ? draw_curve(&leader->cap_control, claims->points) : 0;
    return true;
}

static bool claim_pause(struct leader *leader, double now_s)
{
    struct pause_barrier *pause_barrier = &leader->site_link.pause_barrier;
    struct site_order *site_order = &leader->site_link.site_order;
    bool willing = leader->options.pausable && !*leader->obstacle;

    if (willing && pause_barrier_is_due(&leader->rank_table))
        pause_barrier_call(pause_barrier, &leader->rank_table, usual_step_s(leader),
                           round_trip_s(leader), now_s);
    else
        *pause_barrier = (struct pause_barrier){0};

    bool changed = site_order->claims.pausable != willing ||
                   site_order->claims.paused != pause_barrier->taken ||
                   site_order->pause_step != pause_barrier->step;
    site_order->claims.pausable = willing;
    site_order->claims.paused = pause_barrier->taken;
    site_order->pause_step = pause_barrier->step;
    return changed;
}

static void book_pause(struct leader *leader, bool was_paused, double now_s)
{
    struct site_link *site_link = &leader->site_link;
    struct rationing *rationing = &leader->history.rationing;
    char text[MESSAGE_SIZE];

    if (was_paused) {
        rationing->paused_s += lesser(now_s - site_link->polled_s, PAUSE_LIFE_S);
    } else if (site_link->pause_barrier.taken && rationing->pauses++ == 0) {
        text_format(text, sizeof text, "paused before step %ld, until the site has power again",
                    site_link->pause_barrier.step);
        leader->options.say(text);
    }
    site_link->polled_s = now_s;
}

double site_link_poll(struct leader *leader, double now_s)
{
    struct site_link *site_link = &leader->site_link;
    struct rank_table *rank_table = &leader->rank_table;
    bool was_paused = site_link->pause_barrier.taken;

    if (!site_link->in_site)
        return INFINITY;
    TEXT_COPY(site_link->site_order.run, leader->options.run);
    bool is_due = now_s >= site_link->renews_s;
    is_due |= claim_curve(leader);
    is_due |= claim_pause(leader, now_s);
    book_pause(leader, was_paused, now_s);

    for (struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++)
        if (member->link && (is_due || !member->briefed)) {
            link_send(member->link, message_site_order(&site_link->site_order));
            member->briefed = true;
        }
    if (is_due)
        site_link->renews_s = site_link->pause_barrier.step ? now_s + RENEWAL_S : INFINITY;
    return site_link->renews_s;
}

#include "leader/liaison.h"

#include <math.h>

#include "base/text.h"
#include "control/capping.h"
#include "leader/orders.h"

#define RENEWAL_S (PAUSE_LIFE_S / 10.0)

static struct job_cap find_cap(const struct team *team)
{
    struct job_cap cap = {0};

    for (int i = 0; i < team->size; i++) {
        struct ration ration = team->members[i].standing.ration;
        if (ration.limit_w && (!cap.limit_w || ration.limit_w < cap.limit_w))
            cap = (struct job_cap){ration.limit_w, ration.limit_w < ration.top_w};
    }
    return cap;
}

void liaison_hear(struct leader *leader, struct member *member, const json_t *message)
{
    struct rationing *rationing = &leader->history.rationing;
    struct standing standing;

    if (!read_standing(message, &standing))
        return;
    member->standing = standing;
    /* Profiles are stored under the GPU's own limit, rather than the grant of the moment. */
    if (standing.ration.top_w)
        member->hello.gpu.limit_w = standing.ration.top_w;

    struct job_cap cap = leader->liaison.cap = find_cap(&leader->team);
    leader->liaison.in_site = true;
    if (cap.lowered && (!rationing->least_w || cap.limit_w < rationing->least_w))
        rationing->least_w = cap.limit_w;
    if (leader->tuning)
        rationer_set_cap(&leader->rationer, cap);
}

static int draw_curve(const struct rationer *rationer, struct power_point *points)
{
    const struct pipeline *pipeline = &rationer->tuner->pipeline;
    struct power_range range = capping_range(pipeline->profile);
    struct error unused;
    struct cost cost;
    int count = 0;

    for (int i = 0; i < JOB_POINTS_MAX; i++) {
        double rank_w = range.lowest_w + (range.top_w - range.lowest_w) * i / (JOB_POINTS_MAX - 1);
        double limit_w = ceil(rank_w / rationer->gpus);

        if (!capping_predict(pipeline, limit_w * rationer->gpus, &cost, &unused))
            return 0;
        if (count == 0 || limit_w > points[count - 1].power_w)
            points[count++] = (struct power_point){limit_w, 1 / cost.time_s};
    }
    return count;
}

/* Each of these two returns whether it has changed the brief. */
static bool claim_curve(struct leader *leader)
{
    struct liaison *liaison = &leader->liaison;
    struct job_claims *claims = &liaison->brief.claims;
    bool known = leader->tuning && rationer_knows_curve(&leader->rationer);
    int order = known ? leader->tuner.course.directive.id : 0;

    if (order == liaison->curve_order)
        return false;
    liaison->curve_order = order;
    claims->point_count = known ? draw_curve(&leader->rationer, claims->points) : 0;
    return true;
}

static bool claim_pause(struct leader *leader, double now_s)
{
    struct recess *recess = &leader->liaison.recess;
    struct brief *brief = &leader->liaison.brief;
    bool willing = leader->options.pausable && !*leader->obstacle;

    if (willing && recess_is_due(&leader->team))
        recess_call(recess, &leader->team, usual_step_s(leader), round_trip_s(leader), now_s);
    else
        *recess = (struct recess){0};

    bool changed = brief->claims.pausable != willing || brief->claims.paused != recess->taken ||
                   brief->pause_step != recess->step;
    brief->claims.pausable = willing;
    brief->claims.paused = recess->taken;
    brief->pause_step = recess->step;
    return changed;
}

static void book_pause(struct leader *leader, bool was_paused, double now_s)
{
    struct liaison *liaison = &leader->liaison;
    struct rationing *rationing = &leader->history.rationing;
    char text[MESSAGE_SIZE];

    if (was_paused) {
        rationing->paused_s += lesser(now_s - liaison->polled_s, PAUSE_LIFE_S);
    } else if (liaison->recess.taken && rationing->pauses++ == 0) {
        text_format(text, sizeof text, "paused before step %ld, until the site has power again",
                    liaison->recess.step);
        leader->options.say(text);
    }
    liaison->polled_s = now_s;
}

double liaison_poll(struct leader *leader, double now_s)
{
    struct liaison *liaison = &leader->liaison;
    struct team *team = &leader->team;
    bool was_paused = liaison->recess.taken;

    if (!liaison->in_site)
        return INFINITY;
    TEXT_COPY(liaison->brief.run, leader->options.run);
    bool is_due = now_s >= liaison->renews_s;
    is_due |= claim_curve(leader);
    is_due |= claim_pause(leader, now_s);
    book_pause(leader, was_paused, now_s);

    for (struct member *member = team->members; member < team->members + team->size; member++)
        if (member->link && (is_due || !member->briefed)) {
            link_send(member->link, message_brief(&liaison->brief));
            member->briefed = true;
        }
    if (is_due)
        liaison->renews_s = liaison->recess.step ? now_s + RENEWAL_S : INFINITY;
    return liaison->renews_s;
}

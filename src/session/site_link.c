/* A job's link to its site, through its ranks: power caps come in, and claims go out. */
#include <math.h>

#include "session/energy_control.h"
#include "site/demand.h"

#define RENEWAL_S (PAUSE_LIFE_S / 10.0)

static struct job_cap find_cap(const struct rank_table *table)
{
    struct job_cap cap = {0};

    for (int i = 0; i < table->size; i++) {
        struct power_cap power_cap = table->ranks[i].cap_status.power_cap;
        if (power_cap.limit_w && (!cap.limit_w || power_cap.limit_w < cap.limit_w))
            cap = (struct job_cap){power_cap.limit_w, power_cap.limit_w < power_cap.top_w};
    }
    return cap;
}

void site_link_receive(struct energy_control *control, struct job_rank *rank, const json_t *message)
{
    struct cap_history *cap_history = &control->history.cap_history;
    struct cap_status cap_status;

    if (!rank || !read_cap_status(message, &cap_status))
        return;
    rank->cap_status = cap_status;
    /* Profiles are stored under the GPU's own limit, rather than the grant of the moment. */
    if (cap_status.power_cap.top_w)
        rank->hello.gpu.limit_w = cap_status.power_cap.top_w;

    struct job_cap cap = find_cap(control->table);
    control->site_link.in_site = true;
    TEXT_COPY(control->site_link.site_order.run, control->name);
    if (cap.lowered && (!cap_history->least_w || cap.limit_w < cap_history->least_w))
        cap_history->least_w = cap.limit_w;
    arbiter_set_cap(&control->arbiter, cap);
}

static int predict_curve(const struct job_model *model, struct power_point *points)
{
    const struct pipeline *pipeline = &model->tuning.pipeline;
    double gpus = job_gpus_per_rank(&model->job);
    struct power_range range = profile_power_range(pipeline->profile);
    struct error unused;
    struct cost cost;
    int count = 0;

    for (int i = 0; i < JOB_POINTS_MAX; i++) {
        double rank_w = range.lowest_w + (range.top_w - range.lowest_w) * i / (JOB_POINTS_MAX - 1);
        double limit_w = ceil(rank_w / gpus);

        if (!predict_under_limit(pipeline, limit_w * gpus, &cost, &unused))
            return 0;
        if (count == 0 || limit_w > points[count - 1].power_w)
            points[count++] = (struct power_point){limit_w, 1 / cost.time_s};
    }
    return count;
}

/* Only a profile that no cap held back gives a curve. Returns whether the claims changed. */
static bool claim_curve(struct energy_control *control)
{
    struct site_link *site = &control->site_link;
    struct job_claims *claims = &site->site_order.claims;
    const struct job_model *model = &control->arbiter.model;
    bool known = tuning_has_plan(&model->tuning) && !model->learnt_under_cap;
    int order = known ? model->tuning.clock_plan.directive.id : 0;

    if (order == site->curve_order)
        return false;
    site->curve_order = order;
    claims->point_count = known ? predict_curve(model, claims->points) : 0;
    return true;
}

/* Whether the site asks for a pause, and every rank is there to take it. */
static bool is_pause_due(const struct rank_table *table)
{
    bool asked = false;

    for (const struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++) {
        if (!rank->link || !rank->cap_status.leased)
            return false;
        asked |= rank->cap_status.power_cap.pause;
    }
    return asked;
}

static struct job_hosts find_hosts(const struct energy_control *control)
{
    const struct rank_table *table = control->table;
    struct job_hosts hosts = {table->size, .step_s = usual_step_s(control),
                              .trip_s = round_trip_s(control)};

    for (int i = 0; i < table->size; i++) {
        const struct cap_status *status = &table->ranks[i].cap_status;

        hosts.furthest = status->next_step > hosts.furthest ? status->next_step : hosts.furthest;
        hosts.queued = max_int(hosts.queued, status->queued);
        hosts.waiting +=
            status->waiting && status->next_step == control->site_link.pause_barrier.step;
    }
    return hosts;
}

static struct job_pace find_pace(const struct energy_control *control)
{
    const struct rank_table *table = control->table;
    struct job_pace pace = {control->steps, 1, control->site_link.pause_barrier.step != 0};

    for (int i = 0; i < table->size; i++) {
        struct power_cap cap = table->ranks[i].cap_status.power_cap;

        pace.speed = lesser(pace.speed, assumed_speed(cap.limit_w, cap.top_w));
    }
    return pace;
}

/* Returns whether the site order changed. */
static bool claim_pause(struct energy_control *control, double now_s)
{
    struct pause_barrier *barrier = &control->site_link.pause_barrier;
    struct site_order *order = &control->site_link.site_order;
    struct stop_timer *timer = &control->site_link.stop_timer;
    struct job_hosts hosts = find_hosts(control);
    bool willing = control->options.pausable && !*control->stop_reason;

    if (willing && is_pause_due(control->table))
        pause_barrier_advance(barrier, hosts, now_s);
    else
        *barrier = (struct pause_barrier){0};
    if (willing)
        stop_timer_observe(timer, find_pace(control), hosts, now_s);

    bool changed = order->claims.pausable != willing || order->claims.paused != barrier->taken ||
                   order->claims.stop_s != timer->stop_s || order->pause_step != barrier->step;
    order->claims.pausable = willing;
    order->claims.paused = barrier->taken;
    order->claims.stop_s = timer->stop_s;
    order->pause_step = barrier->step;
    return changed;
}

static void record_pause(struct energy_control *control, bool was_paused, double now_s)
{
    struct site_link *site = &control->site_link;
    struct cap_history *cap_history = &control->history.cap_history;
    char text[MESSAGE_SIZE];

    if (was_paused) {
        cap_history->paused_s += lesser(now_s - site->polled_s, PAUSE_LIFE_S);
    } else if (site->pause_barrier.taken && cap_history->pauses++ == 0) {
        text_format(text, sizeof text, "paused before step %ld, until the site has power again",
                    site->pause_barrier.step);
        energy_control_say(control, text);
    }
    site->polled_s = now_s;
}

double site_link_poll(struct energy_control *control, double now_s)
{
    struct site_link *site = &control->site_link;
    struct rank_table *table = control->table;
    bool was_paused = site->pause_barrier.taken;

    if (!site->in_site)
        return INFINITY;
    bool is_due = now_s >= site->renews_s;
    is_due |= claim_curve(control);
    is_due |= claim_pause(control, now_s);
    record_pause(control, was_paused, now_s);

    for (struct job_rank *rank = table->ranks; rank < table->ranks + table->size; rank++)
        if (rank->link && (is_due || !rank->has_site_order)) {
            link_send(rank->link, message_site_order(&site->site_order));
            rank->has_site_order = true;
        }
    if (is_due)
        site->renews_s = site->pause_barrier.step ? now_s + RENEWAL_S : INFINITY;
    return site->renews_s;
}

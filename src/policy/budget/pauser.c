/*
 * A host launches a segment only if two things hold for all the node's GPUs together, counting the
 * work that hosts have queued already. The window that ends with the segment is within the budget.
 * And what has been used above the budget has been made up for, which spreads the pauses evenly,
 * and keeps the mean to the budget where a segment is too long for any window.
 *
 * A GPU idles once its host has waited for longer than its queue lasts. So a host that runs ahead
 * is held until the forecast of its queue has given way to the facts, and needs no synchronising.
 *
 * No rank waits at a mark that another has passed. Ranks launch their collectives between the same
 * marks, so none is then left in a collective that a paused rank has yet to launch. A pipeline's
 * stages wait for each other at every pass, so they pause only between steps.
 */
#include "policy/budget/pauser.h"

#include <math.h>
#include <string.h>

enum { STEP_SHIFT = 24 }; /* a mark's number is its step's, and below that its place in the step */
enum { LEAST_SAMPLES = 3, RECENT_STEPS = 2 };

#define FIRST_GUESS_S 0.1 /* of a segment */
#define FEW_SAMPLES_MARGIN 1.2
#define DEVIATIONS 1.7  /* above its mean, which a segment is taken to have */
#define LEAST_LEFT 0.2  /* of that, in one that has not ended */
#define MOST_CREDIT 0.1 /* of a window's work, that can be saved up */
#define NEARLY_EMPTY 1.01
#define SHORTEST_STEP_S 0.005
#define SHORTEST_WINDOW_S 0.1
#define LEAST_MEMORY_S 1
#define START_PATIENCE_S 1 /* for the first post, before which a host could queue whole steps */

/* A rank that is behind has stopped once it has passed no mark in so many segments, and so long. */
#define PATIENCE_SEGMENTS 2
#define PATIENCE_S 0.2
#define POINT_PATIENCE_S 2 /* at a pause point, where that ends the pauses */

static double window_s(const struct pauser *pauser)
{
    return greater(pauser->table->window_s, SHORTEST_WINDOW_S);
}

void pauser_open(struct pauser *pauser, struct pause_table *table, int ranks, double now_s)
{
    struct pause_row *row = &table->rows[table->joined++ % PAUSE_ROWS];

    pauser->table = table;
    pauser->row = row;
    pauser->earlier_j = row->used_j;
    pauser->earlier_paused_s = row->paused_s;
    pauser->held_s = INFINITY;
    pauser->running = pauser->next.activity = IN_PAUSE;
    pauser->debt_j = -INFINITY; /* which becomes the most credit */
    pauser->debt_s = now_s;
    for (int i = 0; i < PAUSE_ROWS; i++)
        pauser->seen_j[i] = table->rows[i].used_j;
    power_model_open(&pauser->model, greater(window_s(pauser), LEAST_MEMORY_S), now_s);
    row->ranks = ranks;
    row->passed = 0;
    row->longest_j = NAN;
    row->seen_s = pauser->level_s = now_s;
    row->first_slot = row->end_slot = (long)(now_s / PAUSE_SLOT_S) + 1;
}

void pauser_close(struct pauser *pauser)
{
    pauser->row->posted_s = 0;
}

static double likely_most(const struct tally *tally)
{
    return tally->count < LEAST_SAMPLES ? FEW_SAMPLES_MARGIN * tally->mean
                                        : tally->mean + DEVIATIONS * tally_deviation(tally);
}

/* A backward pass is as long as its forward pass says, however the batches vary. */
static void add_segment(struct work_forecast *forecast, double work_j, double before_j)
{
    window_add(&forecast->work_j, work_j);
    if (before_j > 0)
        window_add(&forecast->ratios, work_j / before_j);

    struct tally amounts = window_tally(&forecast->work_j, WINDOW_SIZE);
    struct tally ratios = window_tally(&forecast->ratios, WINDOW_SIZE);
    bool is_guide = ratios.count >= LEAST_SAMPLES && tally_deviation(&ratios) * amounts.mean <
                                                         tally_deviation(&amounts) * ratios.mean;

    forecast->most_j = likely_most(&amounts);
    forecast->most_ratio = is_guide ? likely_most(&ratios) : 0;
}

static uint64_t host_step(const struct pauser *pauser)
{
    return pauser->passed >> STEP_SHIFT;
}

/* Of the kinds of segment that have been seen lately, and so many times. NAN if there is none. */
static double find_longest_j(const struct pauser *pauser, long samples)
{
    double longest_j = NAN;

    for (const struct work_forecast *forecast = pauser->forecasts;
         forecast < pauser->forecasts + ACTIVITIES; forecast++)
        if (forecast->work_j.added >= samples && forecast->step + RECENT_STEPS >= host_step(pauser))
            longest_j = fmax(longest_j, forecast->most_j);
    return longest_j;
}

/*
 * `before_j` is the work in the segment before, or 0 if that is unknown. IN_PAUSE stands for a
 * segment whose kind is not known yet.
 */
static double forecast_j(const struct pauser *pauser, enum activity activity, double before_j)
{
    const struct work_forecast *forecast = &pauser->forecasts[activity];

    if (forecast->work_j.added > 0)
        return forecast->most_ratio * before_j > 0 ? forecast->most_ratio * before_j
                                                   : forecast->most_j;

    double longest_j = find_longest_j(pauser, 1);
    double guess_j = FIRST_GUESS_S * power_model_work_w(&pauser->model);
    return activity == IN_PAUSE && longest_j > 0 ? longest_j : fmax(longest_j, guess_j);
}

/* Work draws more than anything that leaves the window meanwhile, so the last window is fullest. */
static double find_peak_j(const struct pauser *pauser, double coming_j, double now_s)
{
    const struct power_model *model = &pauser->model;
    double work_w = power_model_work_w(model);
    double busy_s = lesser(coming_j / work_w, window_s(pauser));

    return (model->power_w[IN_PAUSE] + work_w) * busy_s + power_model_used_j(model, now_s) -
           power_model_used_j(model, now_s + busy_s - window_s(pauser));
}

static void post_forecast(struct pauser *pauser)
{
    const struct power_model *model = &pauser->model;
    double last_j = pauser->finished_j, queued_j = 0;

    if (pauser->running != IN_PAUSE) {
        double most_j = forecast_j(pauser, pauser->running, pauser->finished_j);
        double done_j = model->work_j - pauser->running_from_j;

        queued_j = greater(most_j - done_j, LEAST_LEFT * most_j);
        last_j = done_j + queued_j;
    }
    for (enum activity activity = 0; activity < ACTIVITIES; activity++)
        if (pauser->queued[activity]) {
            queued_j += pauser->queued[activity] * forecast_j(pauser, activity, 0);
            last_j = 0;
        }

    double next_j = forecast_j(pauser, pauser->next.activity, last_j);
    pauser->row->queued_j = queued_j;
    pauser->row->next_j = next_j;
    pauser->row->peak_j = find_peak_j(pauser, queued_j + next_j, power_model_present(model).end_s);
}

static uint64_t number_of(const struct pauser *pauser, struct pause_place place)
{
    return place.activity == BETWEEN_PASSES ? (host_step(pauser) + 1) << STEP_SHIFT
                                            : pauser->passed + 1;
}

/* A node may have only the first stage, which runs several forward passes in a row. */
static bool can_pause_at(struct pauser *pauser, struct pause_place place)
{
    bool runs_ahead = place.activity == IN_FORWARD && pauser->latest.activity == IN_FORWARD &&
                      place.op.microbatch != pauser->latest.op.microbatch;

    if (pauser->row->ranks > 1 && (place.op.stage > 0 || runs_ahead))
        pauser->table->staged = true;
    if (pauser->table->staged && !pauser->staged) { /* the segments so far were parts of a step */
        pauser->staged = true;
        memset(pauser->forecasts, 0, sizeof pauser->forecasts);
        pauser->running = pauser->running == IN_PAUSE ? IN_PAUSE : BETWEEN_PASSES;
    }
    return place.activity == BETWEEN_PASSES || !pauser->staged;
}

/* What the other ranks mean for one that is at a mark. */
struct company {
    bool has_passed; /* one of them has passed it */
    bool is_behind;  /* one has yet to pass the mark before */
    bool is_alone;   /* they are not known to be coming to it */
    double peak_j;   /* of all the GPUs */
};

/* A rank that is further behind will not pause before it catches up, and so may fill its window. */
static struct company find_company(const struct pauser *pauser, double now_s)
{
    double patience_s = pauser->next.activity == AFTER_PAUSE_POINT ? POINT_PATIENCE_S : PATIENCE_S;
    const struct pause_table *table = pauser->table;
    struct company company = {0};
    int ranks = pauser->row->ranks, peers = 0;

    for (const struct pause_row *row = table->rows; row < table->rows + pause_table_size(table);
         row++) {
        if (!pause_row_is_live(row, now_s))
            continue;

        bool is_peer = row != pauser->row && ranks > 1 && row->ranks == ranks;
        bool is_behind = is_peer && row->passed < pauser->passed;
        bool has_stopped =
            is_behind && now_s - greater(row->seen_s, pauser->level_s) >
                             PATIENCE_SEGMENTS * row->next_j / row->work_w + patience_s;

        peers += is_peer;
        company.has_passed |= is_peer && row->passed >= number_of(pauser, pauser->next);
        company.is_behind |= is_behind;
        company.is_alone |= has_stopped;
        if (pause_row_counts(table, row, now_s))
            company.peak_j += is_behind && !has_stopped
                                  ? (row->idle_w + row->work_w) * window_s(pauser)
                                  : row->peak_j;
    }
    /* In the first step they may only have yet to join. */
    company.is_alone |= ranks > 1 && peers == 0 && host_step(pauser) > 0;
    return company;
}

/* What the GPUs may draw above idle. */
static double find_spare_w(const struct pauser *pauser, struct pause_totals totals)
{
    return greater(pauser->table->budget_w, least_budget_w(totals)) - totals.idle_w;
}

/* A segment that is too long for any window waits only until its own holds nothing else. */
static double find_allowed_j(const struct pauser *pauser, struct pause_totals totals)
{
    double budget_j = pauser->table->budget_w * window_s(pauser);
    double least_j = totals.idle_w * window_s(pauser) + totals.next_j;

    if (pauser->table->budget_w <= least_budget_w(totals))
        return INFINITY;
    return least_j > budget_j ? NEARLY_EMPTY * least_j : budget_j;
}

static bool must_wait(const struct pauser *pauser, double peak_j, double now_s)
{
    struct pause_totals totals = pause_table_add_up(pauser->table, now_s);

    /* What is left in a window after so long is not this rank's, and may be waiting for it. */
    if (pauser->row->queued_j == 0 && now_s - pauser->model.began_s > window_s(pauser))
        return pauser->debt_j > 0;
    /* Work of unknown length is not queued behind other work. */
    if (pauser->row->queued_j > 0 && pauser->forecasts[pauser->next.activity].work_j.added == 0)
        return true;
    return pauser->debt_j + totals.queued_j > find_spare_w(pauser, totals) * totals.queued_s ||
           peak_j > find_allowed_j(pauser, totals);
}

/* One rank may evaluate while the others wait for it, and must not keep them for longer. */
bool pauser_holds(struct pauser *pauser, struct pause_place place, double now_s)
{
    if (!can_pause_at(pauser, place) || isinf(pauser->table->budget_w))
        return false;
    if (!pause_row_is_live(pauser->row, now_s))
        return pauser->model.limit_w == 0 && now_s - pauser->model.opened_s < START_PATIENCE_S;
    pauser->held_s = lesser(pauser->held_s, now_s);
    pauser->row->seen_s = now_s;
    pauser->next = place;
    post_forecast(pauser);

    struct company company = find_company(pauser, now_s);
    if (!company.is_behind)
        pauser->level_s = now_s;
    if (company.has_passed || (company.is_alone && place.activity == AFTER_PAUSE_POINT))
        return false;
    return now_s - pauser->held_s < LONGEST_PAUSE_S && must_wait(pauser, company.peak_j, now_s);
}

bool pauser_pass(struct pauser *pauser, struct pause_place place, bool marked)
{
    bool was_held = isfinite(pauser->held_s); /* perhaps before it knew of the pipeline */
    bool begins_segment = can_pause_at(pauser, place) || was_held;

    pauser->latest = place;
    if (!begins_segment)
        return false;
    pauser->row->passed = pauser->passed = number_of(pauser, place);
    pauser->held_s = INFINITY;
    pauser->next.activity = IN_PAUSE;
    pauser->queued[place.activity] += marked;
    if (pauser->model.limit_w > 0)
        post_forecast(pauser);
    return true;
}

/* A pipeline's first step may have been cut short at a pass, before it was known to be one's. */
static void end_segment(struct pauser *pauser)
{
    const struct power_model *model = &pauser->model;
    struct work_forecast *forecast = &pauser->forecasts[pauser->running];
    double work_j = model->work_j - pauser->running_from_j;

    if (pauser->staged && work_j < SHORTEST_STEP_S * power_model_work_w(model))
        return;
    add_segment(forecast, work_j, pauser->finished_j);
    forecast->step = host_step(pauser);
    pauser->finished_j = work_j;
    if (host_step(pauser) > RECENT_STEPS + 1) /* and so is past its warm-up */
        pauser->row->longest_j = find_longest_j(pauser, LEAST_SAMPLES);
}

void pauser_reach(struct pauser *pauser, enum activity activity, bool begins_segment, double at_s)
{
    enum activity kind = pauser->staged && activity != IN_PAUSE ? BETWEEN_PASSES : activity;
    bool is_boundary =
        activity == IN_PAUSE || pauser->running == IN_PAUSE || (begins_segment && activity == kind);

    power_model_advance(&pauser->model, at_s);
    power_model_begin(&pauser->model, activity);
    pauser->queued[activity] -= begins_segment;
    if (!is_boundary)
        return;
    if (pauser->running != IN_PAUSE && pauser->model.limit_w > 0)
        end_segment(pauser);
    pauser->running = kind;
    pauser->running_from_j = pauser->model.work_j;
}

static void post_slots(struct pauser *pauser)
{
    struct pause_row *row = pauser->row;

    for (long slot = row->end_slot;
         (double)slot * PAUSE_SLOT_S <= power_model_counted_s(&pauser->model); slot++) {
        row->slots_j[slot % PAUSE_SLOTS] =
            power_model_used_j(&pauser->model, (double)slot * PAUSE_SLOT_S);
        row->end_slot = slot + 1;
    }
}

/* Every rank keeps the same account, so that none depends on another to keep it. */
static void update_debt(struct pauser *pauser, double now_s)
{
    const struct pause_table *table = pauser->table;
    struct pause_totals totals = pause_table_add_up(table, now_s);
    double spare_w = find_spare_w(pauser, totals);
    double debt_j = pauser->debt_j - (totals.idle_w + spare_w) * (now_s - pauser->debt_s);

    for (int i = 0; i < pause_table_size(table); i++) {
        double used_j = table->rows[i].used_j;

        debt_j += pause_row_counts(table, &table->rows[i], now_s) ? used_j - pauser->seen_j[i] : 0;
        pauser->seen_j[i] = used_j;
    }
    pauser->debt_j = isinf(spare_w) ? 0
                                    : clamp(debt_j, -MOST_CREDIT * spare_w * window_s(pauser),
                                            spare_w * LONGEST_PAUSE_S);
    pauser->debt_s = now_s;
}

void pauser_post(struct pauser *pauser, const char *gpu_uuid, double limit_w,
                 struct counter_step step, double now_s)
{
    struct power_model *model = &pauser->model;
    struct pause_row *row = pauser->row;

    if (model->limit_w == 0) {
        power_model_start(model, limit_w);
        row->gpu = pause_table_key(gpu_uuid);
    }
    power_model_advance(model, now_s);
    power_model_count(model, step);
    row->idle_w = model->power_w[IN_PAUSE];
    row->work_w = power_model_work_w(model);
    row->used_j = pauser->earlier_j + power_model_used_j(model, now_s);
    row->paused_s = pauser->earlier_paused_s + model->paused_s;
    post_forecast(pauser);
    post_slots(pauser);
    row->posted_s = now_s;
    update_debt(pauser, now_s);
}

/*
 * An interval is the passes from one wait for the other ranks to the next. Each gets one clock,
 * which is chosen again whenever a pass ends or more becomes known.
 *
 * Work that is not known yet is in doubt: a microbatch whose size has not been given, and in a job
 * that sizes do not explain, one whose forward pass has not run. A rank posts the least that its
 * work may come to, and plans for the most. So it runs as found until it knows enough.
 *
 * A change acts late, so the clock that is asked for is that of the interval which will be running
 * by then. Where that could be either of two, it is the higher.
 */
#include "rank/balancer.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { LEAST_SCALES = 4 };

#define DOUBTED_DEVIATIONS 2
#define UNKNOWN_DEVIATION 0.5 /* of a size, before any have been seen */
#define MOST_SURPRISE 4       /* a forward pass that takes longer than that has held a pause */
#define WORTH_POSTING 0.08    /* of a forward pass */
#define WORTH_A_CHANGE 0.985  /* of the clock that was chosen before */

/* Deviations of the speed estimate: at first, and in how it drifts from one pass to the next. */
#define FIRST_LOAD 0.01
#define FIRST_GAIN 0.15
#define LOAD_DRIFT 0.001
#define GAIN_DRIFT 0.002
#define MOST_DEVIATIONS 3 /* by which one pass is believed */

void balancer_begin_step(struct balancer *balancer)
{
    memset(balancer->surprises, 0, sizeof balancer->surprises);
    memset(balancer->chosen_mhz, 0, sizeof balancer->chosen_mhz);
    balancer->plan_count = 0;
    balancer->barrier_s = balancer->arrival_s = 0;
    balancer->outdated = true;
    if (balancer->speed.load == 0)
        balancer->speed =
            (struct speed_estimate){1, 1, square(FIRST_LOAD), square(FIRST_GAIN), .latest_load = 1};
}

void balancer_take_sizes(struct balancer *balancer, long step)
{
    for (struct announcement given;
         size_queue_take(&balancer->queue, step + STEPS_AHEAD - 1, &given);) {
        if (given.step < 0 || given.microbatch < 0 || given.microbatch >= MICROBATCHES_MAX ||
            !(given.size.tokens >= 0 && given.size.tokens < SIZE_MOST) ||
            !(given.size.sequences >= 0 && given.size.sequences < SIZE_MOST))
            continue;

        struct step_sizes *sizes = &balancer->sizes[given.step % STEPS_AHEAD];
        if (sizes->step != given.step)
            *sizes = (struct step_sizes){.step = given.step};
        sizes->of[given.microbatch] = given.size;
        balancer->outdated = true;
    }
}

static bool has_room(struct op op)
{
    return op.microbatch >= 0 && op.microbatch < MICROBATCHES_MAX;
}

/* NULL until one of the step's sizes has been given. */
static const struct step_sizes *find_sizes(const struct balancer *balancer, long step)
{
    const struct step_sizes *sizes = &balancer->sizes[(unsigned long)step % STEPS_AHEAD];

    return sizes->step == step ? sizes : NULL;
}

static struct batch_size size_of(const struct balancer *balancer, long step, struct op op)
{
    const struct step_sizes *sizes = find_sizes(balancer, step);
    bool known = sizes && op.pass != OPTIMIZER && has_room(op);

    return known ? sizes->of[op.microbatch] : (struct batch_size){0};
}

struct batch_size balancer_step_size(const struct balancer *balancer, long step)
{
    struct batch_size sum = {0};

    for (int i = 0; i < MICROBATCHES_MAX; i++) {
        struct batch_size size = size_of(balancer, step, (struct op){0, FORWARD, i});

        sum.tokens += size.tokens;
        sum.sequences += size.sequences;
    }
    return sum;
}

/* Some operations' work, in seconds on the GPU as found. */
struct work {
    double mean_s, forward_s;
    double ordered_s;    /* at the order's clocks */
    double doubt, noise; /* variances: from what is not known yet, and from chance */
};

static double added_at(const struct clock_response *response, double forward_share, int mhz)
{
    return forward_share * response_at(response, response->forward, mhz) +
           (1 - forward_share) * response_at(response, response->backward, mhz);
}

/* The scale of a microbatch whose size is not known, and its relative deviation. */
static struct estimate usual_scale(const struct balancer *balancer,
                                   const struct size_curves *curves)
{
    struct tally logs = window_tally(&balancer->log_scales, WINDOW_SIZE);

    if (curves->origin.tokens == 0)
        return (struct estimate){1, 0};
    return (struct estimate){exp(logs.mean), logs.count < LEAST_SCALES ? UNKNOWN_DEVIATION
                                                                       : tally_deviation(&logs)};
}

/* What is known of one step's work. */
struct forecast {
    const struct balancer *balancer;
    const struct order *order;
    long step;
    bool under_way;
    struct estimate usual;
};

static struct forecast forecast_step(const struct balancer *balancer, struct progress progress)
{
    return (struct forecast){balancer, progress.order, progress.report->step, true,
                             usual_scale(balancer, &progress.order->balance.sizes)};
}

/*
 * An operation's work on a GPU of usual speed, and the relative deviation that is still in doubt.
 */
static struct estimate predict_op(const struct forecast *forecast, const struct op_entry *entry)
{
    const struct size_curves *curves = &forecast->order->balance.sizes;
    struct op op = entry->op;
    struct batch_size size = size_of(forecast->balancer, forecast->step, op);
    struct estimate scale =
        size.tokens > 0 ? (struct estimate){size_scale(curves, op, size), 0} : forecast->usual;
    double work_s = entry->load.found_s * scale.value;
    double surprise =
        forecast->under_way && has_room(op) ? forecast->balancer->surprises[op.microbatch] : 0;
    double unexplained =
        curves->kinds[size_kind_of((struct op){0, FORWARD, op.microbatch})].deviation;

    if (op.pass == FORWARD)
        unexplained =
            sqrt(greater(square(unexplained) - square(curves->kinds[ANY_BACKWARD].deviation), 0));
    else if (surprise > 0)
        return (struct estimate){work_s * pow(surprise, scale.margin > 0 ? 1 : curves->carry_over),
                                 0};
    else
        unexplained *= curves->carry_over;
    return (struct estimate){work_s, hypot(scale.margin, unexplained)};
}

/* The passes of one microbatch are in doubt together. */
static struct work predict(const struct forecast *forecast, int first, int end)
{
    const struct balance_terms *terms = &forecast->order->balance;
    const struct speed_estimate *speed = &forecast->balancer->speed;
    const struct op_entry *ops = forecast->order->ops.items;
    struct work work = {0};
    double doubt_s = 0;

    for (int op = first; op < end; op++) {
        struct estimate predicted = predict_op(forecast, &ops[op]);
        double work_s = speed->load * predicted.value, forward = ops[op].op.pass == FORWARD;

        work.mean_s += work_s;
        work.forward_s += forward * work_s;
        work.ordered_s +=
            work_s * (1 + speed->gain * added_at(&terms->response, forward, ops[op].core_mhz));
        work.noise += square(work_s * terms->sizes.kinds[ANY_BACKWARD].deviation);
        doubt_s += work_s * predicted.margin;
        if (op + 1 == end || ops[op + 1].op.microbatch != ops[op].op.microbatch) {
            work.doubt += square(doubt_s);
            doubt_s = 0;
        }
    }
    return work;
}

/* The work done between two times at the clocks that were asked for, or else at the order's. */
static double work_between(const struct balancer *balancer, const struct clock_response *response,
                           double forward_share, double from_s, double to_s, bool as_ordered)
{
    long oldest = balancer->change_count - CLOCK_CHANGES;
    double work_s = 0;

    for (long i = balancer->change_count - 1; i >= 0 && i >= oldest && to_s > from_s; i--) {
        const struct clock_change *change = &balancer->changes[i % CLOCK_CHANGES];
        double since_s = i == oldest ? from_s : clamp(change->acts_s, from_s, to_s);
        int mhz = as_ordered ? change->ordered_mhz : change->mhz;

        work_s +=
            (to_s - since_s) / (1 + balancer->speed.gain * added_at(response, forward_share, mhz));
        to_s = since_s;
    }
    return work_s + greater(to_s - from_s, 0);
}

/*
 * A Kalman filter. The pass took `ratio` times its predicted work, at clocks said to add `added`.
 */
static void estimate_speed(struct speed_estimate *speed, double ratio, double added,
                           double deviation)
{
    double slowing = 1 + speed->gain * added, by_gain = speed->load * added;

    speed->load_variance += square(LOAD_DRIFT);
    speed->gain_variance += square(GAIN_DRIFT);

    double of_load = speed->load_variance * slowing + speed->covariance * by_gain;
    double of_gain = speed->covariance * slowing + speed->gain_variance * by_gain;
    double variance = of_load * slowing + of_gain * by_gain + square(deviation * slowing);
    double error = ratio - speed->load * slowing;

    /* A pass that is far off counts for less, and makes the next one count for more. */
    double trust = lesser(MOST_DEVIATIONS * sqrt(variance) / fabs(error), 1);
    speed->load = clamp(speed->load + of_load * trust * error / variance, 0.5, 2);
    speed->gain = clamp(speed->gain + of_gain * trust * error / variance, 0.5, 2);
    speed->load_variance += (trust < 1) * variance - square(of_load) / variance;
    speed->gain_variance -= square(of_gain) / variance;
    speed->covariance -= of_load * of_gain / variance;
    speed->latest_load = trust < 1 ? ratio / slowing : speed->load;
}

/*
 * When an operation could start: as the one before ended or the step began, and no wait lay
 * between.
 */
static double free_since_s(const struct balancer *balancer, struct progress progress, int op)
{
    const struct op_entry *before = op ? &progress.report->ops.items[op - 1] : NULL;

    return greater(progress.began_s + (before ? before->start_s + before->time_s : 0),
                   balancer->barrier_s);
}

/* A job that waits even in its last pass does so in each layer, as FSDP does. */
static bool waits_throughout(const struct op_list *ops)
{
    const struct op_entry *last = &ops->items[ops->count - 1];

    return last[last->op.pass == OPTIMIZER && ops->count > 1 ? -1 : 0].wait == WAITS_INSIDE;
}

struct op_load balancer_end_pass(struct balancer *balancer, struct progress progress)
{
    int op = progress.report->ops.count - 1;
    struct op pass = progress.report->ops.items[op].op;
    struct op_load load = {.size = size_of(balancer, progress.report->step, pass)};

    if (!progress.order || pass.pass == OPTIMIZER || !has_room(pass))
        return load;

    const struct balance_terms *terms = &progress.order->balance;
    const struct op_entry *entry = &progress.order->ops.items[op];
    struct forecast forecast = forecast_step(balancer, progress);
    double from_s = free_since_s(balancer, progress, op),
           to_s = free_since_s(balancer, progress, op + 1);
    double forward = pass.pass == FORWARD, predicted_s = predict_op(&forecast, entry).value;
    double done_s = work_between(balancer, &terms->response, forward, from_s, to_s, false);

    balancer->outdated = true;
    if (!(done_s > 0 && predicted_s > 0))
        return load;
    load.found_s = done_s;
    load.slowed =
        work_between(balancer, &terms->response, forward, from_s, to_s, true) / done_s - 1;
    load.slowed = load.slowed > 1e-6 ? load.slowed : 0;
    if (pass.pass != FORWARD && load.size.tokens > 0)
        window_add(&balancer->log_scales, log(size_scale(&terms->sizes, pass, load.size)));
    if (entry->wait != NO_WAIT) {
        bool ends_early = entry->wait == WAITS_AFTER || waits_throughout(&progress.order->ops);

        balancer->barrier_s = ends_early && balancer->plan_count ? balancer->plans->earliest_s : 0;
    }
    if (entry->wait == WAITS_INSIDE)
        return load;
    if (from_s == balancer->barrier_s)
        return load; /* it began with a wait, whose end is only an estimate */
    if (pass.pass == FORWARD)
        balancer->surprises[pass.microbatch] = lesser(done_s / predicted_s, MOST_SURPRISE);
    else
        estimate_speed(&balancer->speed, (to_s - from_s) / predicted_s,
                       ((to_s - from_s) / done_s - 1) / balancer->speed.gain,
                       terms->sizes.kinds[ANY_BACKWARD].deviation);
    return load;
}

/* The operations from `first` up to `end`, of which those before `next` have ended. */
struct interval {
    int first, next, end;
};

/* The interval that begins with an operation. It is empty at the optimizer. */
static struct interval interval_from(const struct op_list *ops, int first, int done)
{
    int end = first;

    while (end < ops->count && ops->items[end].op.pass != OPTIMIZER &&
           (end == first || ops->items[end - 1].wait == NO_WAIT))
        end++;
    return (struct interval){first, max_int(first, min_int(done, end)), end};
}

#define FOR_INTERVALS(each, ops, done)                                                   \
    for (struct interval(each) = interval_from(ops, 0, done); (each).end > (each).first; \
         (each) = interval_from(ops, (each).end, done))

static double done_work_s(const struct op_list *done, struct interval interval)
{
    double work_s = 0;

    for (int op = interval.first; op < interval.next; op++)
        work_s += done->items[op].load.found_s;
    return work_s;
}

/* A GPU that has just been quicker than its estimate may have stopped straggling. */
static void post(const struct forecast *forecast, const struct op_list *done)
{
    const struct speed_estimate *speed = &forecast->balancer->speed;
    double recovered = lesser(speed->latest_load / speed->load, 1);

    FOR_INTERVALS(interval, &forecast->order->ops, done->count)
    {
        if (interval.next == interval.end)
            continue;

        struct work left = predict(forecast, interval.next, interval.end);
        arrivals_post(forecast->balancer->arrivals, forecast->step, interval.end - 1,
                      done_work_s(done, interval) + recovered * left.mean_s -
                          DOUBTED_DEVIATIONS * sqrt(left.doubt));
    }
}

/* Steps that the host has run ahead into are posted too, so that they reach other nodes in time. */
static void post_steps(struct forecast forecast, const struct op_list *done)
{
    const struct op_list none = {.items = done->items};

    post(&forecast, done);
    forecast.under_way = false;
    for (long end = forecast.step + STEPS_AHEAD; ++forecast.step < end;)
        if (find_sizes(forecast.balancer, forecast.step))
            post(&forecast, &none);
}

/* Until a batch has been fetched, the time that passes is loading or a pause, and not its work. */
static bool awaits_size(const struct forecast *forecast, struct op op)
{
    return forecast->order->balance.sizes.origin.tokens > 0 &&
           size_of(forecast->balancer, forecast->step, op).tokens == 0;
}

/*
 * Where only a forward pass shows how heavy its microbatch is, the others would have to wait for
 * its end. So it is posted from time to time, as if it were just ending. Returns when to do so
 * next.
 */
static double post_running(struct balancer *balancer, struct progress progress,
                           const struct forecast *forecast, double now_s)
{
    const struct op_list *done = &progress.report->ops;
    const struct op_entry *entry = &progress.order->ops.items[done->count];

    if (done->count == progress.order->ops.count || awaits_size(forecast, entry->op) ||
        entry->op.pass != FORWARD || !has_room(entry->op) || entry->wait == WAITS_INSIDE ||
        predict_op(forecast, entry).margin < WORTH_POSTING)
        return INFINITY;

    double from_s = free_since_s(balancer, progress, done->count),
           predicted_s = predict_op(forecast, entry).value;
    double done_s =
        work_between(balancer, &progress.order->balance.response, 1, from_s, now_s, false);

    balancer->surprises[entry->op.microbatch] = lesser(done_s / predicted_s, MOST_SURPRISE);
    FOR_INTERVALS(interval, &progress.order->ops, done->count)
    if (interval.next == done->count && interval.next < interval.end) {
        struct work left = predict(forecast, interval.next + 1, interval.end);

        arrivals_post(balancer->arrivals, forecast->step, interval.end - 1,
                      done_work_s(done, interval) + done_s + left.mean_s -
                          DOUBTED_DEVIATIONS * sqrt(left.doubt));
    }
    balancer->surprises[entry->op.microbatch] = 0;
    return now_s + WORTH_POSTING * greater(done_s, predicted_s);
}

static const struct clock_change *latest_change(const struct balancer *balancer)
{
    return &balancer->changes[(balancer->change_count + CLOCK_CHANGES - 1) % CLOCK_CHANGES];
}

/* When a change would act that is wanted now. */
static double next_change_s(const struct balancer *balancer, const struct balance_terms *terms,
                            double now_s)
{
    return greater(now_s, balancer->call_ends_s) + terms->switch_s;
}

/* The lowest clock that adds no more than the share `most`; 0 if there is none below the top. */
static int lowest_clock(struct progress progress, double forward_share, double most)
{
    const struct clock_response *response = &progress.order->balance.response;
    int lowest_mhz = 0;

    for (int i = 1; i < progress.gpu->clock_count; i++) {
        int mhz = progress.gpu->core_mhz[i];

        if (mhz < response->low_mhz || added_at(response, forward_share, mhz) > most)
            break;
        lowest_mhz = mhz < response->top_mhz ? mhz : 0;
    }
    return lowest_mhz;
}

/* The interval began at `start_s`, and what is left of it at `from_s`. Both may be yet to come. */
static struct interval_plan plan_interval(struct balancer *balancer, struct progress progress,
                                          const struct forecast *forecast, struct interval interval,
                                          double start_s, double from_s, double now_s)
{
    const struct balance_terms *terms = &progress.order->balance;
    struct work whole = predict(forecast, interval.first, interval.end);
    struct work left = predict(forecast, interval.next, interval.end);
    double posted_s = arrivals_read(balancer->arrivals, forecast->step, interval.end - 1);
    double due_s = start_s + posted_s * whole.ordered_s / whole.mean_s;
    double margin_s = terms->margin * sqrt(whole.noise + left.noise);
    double acts_s = greater(next_change_s(balancer, terms, now_s), from_s);
    int *chosen_mhz = &balancer->chosen_mhz[interval.end - 1];

    if (left.mean_s > 0) {
        double forward_share = left.forward_s / left.mean_s;
        double work_s =
            left.mean_s + DOUBTED_DEVIATIONS * sqrt(left.doubt) -
            work_between(balancer, &terms->response, forward_share, from_s, acts_s, false);
        double added = (due_s - margin_s - acts_s) / work_s - 1;

        /* A rank that waits in each layer cannot get ahead, so it must keep the heaviest's pace. */
        if (waits_throughout(&progress.order->ops))
            added = lesser(added, (due_s - margin_s - start_s) /
                                          (whole.mean_s + DOUBTED_DEVIATIONS * sqrt(whole.doubt)) -
                                      1);
        added /= 1 + terms->stretch;
        int mhz = work_s > 0 ? lowest_clock(progress, forward_share, added / balancer->speed.gain)
                             : *chosen_mhz;

        if (interval.next == progress.report->ops.count && balancer->repost_s < INFINITY)
            mhz = 0; /* the pass under way may yet turn out to be the longest */
        if (!mhz || !*chosen_mhz || mhz > *chosen_mhz || mhz < WORTH_A_CHANGE * *chosen_mhz)
            *chosen_mhz = mhz;
        due_s = greater(due_s, from_s + left.ordered_s);
    }
    return (struct interval_plan){*chosen_mhz, due_s - margin_s, due_s};
}

static void plan_step(struct balancer *balancer, struct progress progress,
                      const struct forecast *forecast, double now_s)
{
    const struct op_list *ops = &progress.order->ops;
    int done = progress.report->ops.count;
    double latest_s = 0;

    balancer->plan_count = 0;
    FOR_INTERVALS(interval, ops, done)
    {
        bool begun = interval.first <= done;

        if (done > interval.end || (done == interval.end && ops->items[done - 1].wait != NO_WAIT))
            continue;
        if (balancer->plan_count == PLANNED_INTERVALS - 1)
            return;
        double start_s = begun ? free_since_s(balancer, progress, interval.first) : latest_s;
        double from_s = begun ? free_since_s(balancer, progress, interval.next) : latest_s;

        struct interval_plan plan =
            plan_interval(balancer, progress, forecast, interval, start_s, from_s, now_s);

        balancer->plans[balancer->plan_count++] = plan;
        latest_s = plan.latest_s;
    }
    if (balancer->plan_count == 0)
        return;

    /* A slowed rank goes straight to the optimizer's clock, and the order takes over from there. */
    const struct op_entry *last = &ops->items[ops->count - 1];
    bool slowed = balancer->plans[balancer->plan_count - 1].mhz;
    double until_s = latest_s + progress.order->balance.switch_s;

    balancer->arrival_s = slowed ? latest_s : 0;
    balancer->plans[balancer->plan_count++] = (struct interval_plan){
        slowed && last->op.pass == OPTIMIZER ? last->core_mhz : 0, until_s, until_s};
}

static int unlocked_highest(int mhz)
{
    return mhz ? mhz : INT_MAX;
}

/* The highest clock that is needed from when a change asked for now acts, until `ahead_s` later. */
static int planned_mhz(const struct balancer *balancer, const struct balance_terms *terms,
                       double now_s, double ahead_s)
{
    double acts_s = now_s + terms->switch_s;
    int highest_mhz = 0;

    if (balancer->plan_count == 0 || now_s >= balancer->plans->latest_s)
        return INT_MAX;
    for (int i = 0; i < balancer->plan_count; i++) {
        const struct interval_plan *plan = &balancer->plans[i];

        if (acts_s - terms->lead_s < plan->latest_s)
            highest_mhz = max_int(highest_mhz, unlocked_highest(plan->mhz));
        if (acts_s + terms->lead_s + ahead_s < plan->earliest_s)
            return highest_mhz;
    }
    return INT_MAX;
}

/*
 * A call holds up the next, so no clock is asked for that must rise again before the call is over.
 */
static int choose_mhz(const struct balancer *balancer, const struct balance_terms *terms,
                      int ordered_mhz, double now_s)
{
    int asked_mhz = unlocked_highest(latest_change(balancer)->mhz);
    int mhz = min_int(planned_mhz(balancer, terms, now_s, 0), unlocked_highest(ordered_mhz));
    int lasting_mhz = min_int(planned_mhz(balancer, terms, now_s, LONG_CALL * terms->call_s),
                              unlocked_highest(ordered_mhz));

    mhz = mhz > asked_mhz ? lasting_mhz : min_int(lasting_mhz, asked_mhz);
    return mhz == INT_MAX ? 0 : mhz;
}

static void note_clock(struct balancer *balancer, struct clock_change change)
{
    const struct clock_change *latest = latest_change(balancer);

    if (change.mhz != latest->mhz || change.ordered_mhz != latest->ordered_mhz)
        balancer->changes[balancer->change_count++ % CLOCK_CHANGES] = change;
}

void balancer_plan(struct balancer *balancer, struct progress progress, double now_s)
{
    bool reposts = balancer->outdated || now_s >= balancer->repost_s;

    if (!progress.order) {
        balancer->plan_count = 0;
        return;
    }
    if (!reposts && balancer->seen_changes == balancer->arrivals->changes)
        return;

    struct forecast forecast = forecast_step(balancer, progress);
    if (balancer->outdated)
        post_steps(forecast, &progress.report->ops);
    if (reposts)
        balancer->repost_s = post_running(balancer, progress, &forecast, now_s);
    balancer->outdated = false;
    balancer->seen_changes = balancer->arrivals->changes;
    plan_step(balancer, progress, &forecast, now_s);
}

int balancer_choose(struct balancer *balancer, const struct balance_terms *terms, int ordered_mhz,
                    double now_s)
{
    if (balancer->plan_count == 0) {
        note_clock(balancer,
                   (struct clock_change){now_s + terms->switch_s, ordered_mhz, ordered_mhz});
        return ordered_mhz;
    }
    int mhz = choose_mhz(balancer, terms, ordered_mhz, now_s);
    double acts_s = next_change_s(balancer, terms, now_s);

    if (mhz != latest_change(balancer)->mhz)
        balancer->call_ends_s = acts_s - terms->switch_s + terms->call_s;
    note_clock(balancer, (struct clock_change){acts_s, mhz, ordered_mhz});
    return mhz;
}

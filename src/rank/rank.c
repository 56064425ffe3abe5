#include "rank/rank.h"

#include "base/text.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* Orders are renewed every step, so one this old means that the session is not responding. */
enum { ORDER_LIFE_STEPS = 8 };

#define SHORTEST_POLL_S 0.00002
#define BUSY_POLL_S 0.0005
#define QUIET_POLL_S 0.02
#define QUIET_AFTER_S 10
#define DRIVER_START_TIMEOUT_S 30
#define DRIVER_TIMEOUT_S 5
#define LONGEST_POLL_GAP_S 0.25
#define RAISE 1.02   /* a rise in the power cap that outdates an order */
#define OVERRUN 0.02 /* of a pass, by chance */

void rank_give_up(struct rank *rank, const char *reason)
{
    if (!rank->troubled)
        link_send(&rank->session, message_trouble(reason));
    rank->troubled = true;
    lease_client_release(&rank->lease_client);
}

void rank_open(struct rank *rank, const struct rank_options *options, double now_s)
{
    const char *workload = options->workload ? options->workload : "";
    struct error error;

    rank->hello.rank = options->rank;
    rank->hello.ranks = options->ranks;
    rank->hello.workload = text_hash(TEXT_HASH_START, workload, strlen(workload));
    rank->session = options->session;
    rank->lease_client.daemon = options->daemon;
    rank->balancer.arrivals = options->arrivals;
    rank->opened_s = rank->active_s = now_s;
    rank->latest_step_s = INFINITY;
    rank->order_count = 1;
    rank->report.step = -1;
    meter_init(&rank->meter, options->gpu_uuid);
    rank->reporter.log = launch_log_find(&rank->reporter.trouble);

    rank->marking = rank->timing = options->gpu_uuid && event_timer_open(&rank->timer, &error);
    if (options->gpu_uuid && !rank->marking)
        rank_give_up(rank, error.text);
    if (options->pauses && rank->marking)
        gate_join(&rank->gate, options->pauses, options->ranks, now_s);
    if (options->filler && rank->marking)
        filler_open(&rank->filler, options->filler);
}

static unsigned long count_launches(const struct rank *rank)
{
    return rank->reporter.log ? rank->reporter.log->launched : 0;
}

static enum activity activity_after(enum mark_kind kind, struct op op)
{
    if (kind == MARK_BEGIN)
        return op.pass == FORWARD ? IN_FORWARD : op.pass == OPTIMIZER ? IN_OPTIMIZER : IN_BACKWARD;
    return kind == MARK_PAUSE         ? IN_PAUSE
           : kind == MARK_PAUSE_POINT ? AFTER_PAUSE_POINT
                                      : BETWEEN_PASSES;
}

void rank_mark(struct rank *rank, enum mark_kind kind, struct op op, void *stream)
{
    if (!rank->marking)
        return;

    int slot = event_timer_reserve(&rank->timer, stream);
    bool begins_segment =
        kind != MARK_END && kind != MARK_PAUSE &&
        gate_pass(&rank->gate, (struct pause_place){activity_after(kind, op), op}, slot >= 0);
    if (slot >= 0)
        rank->marks[slot] = (struct mark){kind,
                                          op,
                                          rank->gate.next_step - 1,
                                          rank->lost_mark,
                                          plain_stream(stream),
                                          begins_segment,
                                          count_launches(rank)};
    rank->lost_mark = slot < 0 || !event_timer_record(&rank->timer, stream);
    filler_mark(&rank->filler, !rank->lost_mark);
}

/* A stream that takes no mark is capturing a graph, whose work does not run now, or has failed. */
double rank_wait_s(struct rank *rank, enum mark_kind kind, struct op op, void *stream, double now_s)
{
    double wait_s =
        gate_wait_s(&rank->gate, (struct pause_place){activity_after(kind, op), op}, now_s);

    if (wait_s > 0 && !rank->gate.waiting) {
        rank_mark(rank, MARK_PAUSE, (struct op){0}, stream);
        rank->gate.waiting = rank->marking && !rank->lost_mark;
    }
    return rank->gate.waiting ? wait_s : 0;
}

void rank_check_capture(struct rank *rank, void *stream)
{
    if (rank->marking && rank->filler.state == FILLER_READY)
        filler_mark(&rank->filler, event_timer_reserve(&rank->timer, stream) >= 0);
}

void rank_announce(struct rank *rank, int microbatch, struct batch_size size)
{
    long step = rank->gate.next_step - 1;

    if (rank->marking)
        size_queue_add(&rank->balancer.queue, (struct announcement){step, microbatch, size});
}

static void drop_first_order(struct rank *rank)
{
    op_list_free(&rank->orders[0].ops);
    memmove(rank->orders, rank->orders + 1, (size_t)--rank->order_count * sizeof *rank->orders);
}

static void add_region_schedule(struct rank *rank, const json_t *message)
{
    struct region_schedule schedule;

    if (read_region_schedule(message, &schedule))
        region_executor_add(&rank->executor, &schedule);
}

static void read_session(struct rank *rank, double now_s)
{
    enum arrival arrival;
    json_t *message;

    while ((arrival = link_receive(&rank->session, &message)) == ARRIVED) {
        if (message_type(message) == MESSAGE_KERNELS)
            add_region_schedule(rank, message);
        else if (message_type(message) == MESSAGE_SITE_ORDER)
            site_client_receive(&rank->site_client, &rank->gate, message, now_s);
        else if (message_type(message) != MESSAGE_ORDER)
            lease_client_release(&rank->lease_client);
        else if (rank->order_count < RANK_BACKLOG)
            rank->order_count += read_order(message, &rank->orders[rank->order_count]);
        json_decref(message);
    }
    if (arrival == LINK_ENDED) {
        link_close(&rank->session);
        lease_client_release(&rank->lease_client);
    }
}

static void send_hello(struct rank *rank, double now_s)
{
    enum meter_state state = rank->meter.state;

    if (state == METER_FAILED)
        rank_give_up(rank, rank->meter.error.text);
    if (rank->hello_sent)
        return;
    if (state == METER_STARTING &&
        wait_timer_waited_s(&rank->wait_timer, rank->opened_s) < DRIVER_START_TIMEOUT_S)
        return;
    if (state == METER_STARTING) {
        rank_give_up(rank, "the NVIDIA driver is not answering");
    } else {
        rank->hello.gpu = rank->meter.facts;
        rank->hello.integrated = rank->meter.integrated;
    }
    rank->hello_sent = true;
    link_send(&rank->session, message_hello(&rank->hello));
    lease_client_request_lease(&rank->lease_client, rank->hello.gpu.uuid, now_s);
}

/* Reports the oldest ended step, whether or not its energy is known. */
static void send_ended(struct rank *rank)
{
    struct ended_step *ended = rank->ended;
    const struct energy_total *start = &rank->last_total;

    if (ended->missed)
        ended->end.energy_j = NAN;
    ended->report.energy_j =
        ended->end.gaps == start->gaps ? ended->end.energy_j - start->energy_j : NAN;
    if (ended->report.step >= 0 && rank->hello_sent)
        link_send(&rank->session, message_step(&ended->report));
    rank->last_total = ended->end;
    op_list_free(&ended->report.ops);
    memmove(ended, ended + 1, (size_t)--rank->ended_count * sizeof *ended);
}

/* A step waits for the next poll at least, which may find that this one was held up. */
static void send_what_is_metered(struct rank *rank, double now_s)
{
    while (rank->ended_count && rank->ended->end.at_s < now_s) {
        if (!meter_total(&rank->meter, &rank->ended->end) && rank->hello_sent) {
            if (wait_timer_waited_s(&rank->wait_timer, rank->ended->end.at_s) < DRIVER_TIMEOUT_S)
                return;
            rank_give_up(rank, "the NVIDIA driver is not answering");
        }
        send_ended(rank);
    }
}

/* The highest clock that can have been in force in the step that ends; 0 if that is unlocked. */
static int take_ceiling(struct clock_ceiling *ceiling, double now_s)
{
    int mhz = max_int(ceiling->earlier_mhz, ceiling->mhz);

    if (now_s - ceiling->since_s > LONGEST_SWITCH_S)
        *ceiling = (struct clock_ceiling){now_s, 0, ceiling->mhz};
    return mhz == INT_MAX ? 0 : mhz;
}

static void end_step(struct rank *rank, double now_s)
{
    struct step_report *report = &rank->report;
    struct clock_summary clock = meter_take_clock(&rank->meter);

    rank->unmarked = rank->whole && !rank->in_pass && report->ops.count == 0;
    if (rank->unmarked) {
        report->span_s = report->time_s;
        op_list_add(&report->ops, (struct op_entry){.op.pass = WHOLE_STEP,
                                                    .time_s = report->time_s,
                                                    .load.size = balancer_step_size(&rank->balancer,
                                                                                    report->step)});
    }
    if (!rank->whole || rank->in_pass)
        report->ops.count = 0;
    if (report->step >= 0)
        rank->latest_step_s = report->time_s;
    report->ended_s = now_s;
    report->core_mhz = clock.core_mhz;
    report->reasons = clock.reasons;
    report->lag_s = clock.lag_s;
    report->switch_s = tally_mean(&rank->lease_client.switch_s);
    rank->lease_client.switch_s = (struct tally){0};
    report->locked_mhz = take_ceiling(&rank->ceiling, now_s);
    report->region_stats = (struct region_stats){
        rank->executor.scheduled, rank->executor.mismatched,
        rank->lease_client.memory_refused ? 0 : rank->lease_client.memory_switch_s};
    rank->executor.scheduled = rank->executor.mismatched = 0;
    /* A step during which the lease ended ran under no one order. */
    if (report->order != ORDER_BASELINE && !rank->lease_client.leased)
        report->ops.count = 0;

    if (rank->ended_count == RANK_BACKLOG)
        send_ended(rank);
    rank->ended[rank->ended_count++] = (struct ended_step){*report, {now_s, NAN, 0}, false};
}

static void begin_step(struct rank *rank, long step, double now_s)
{
    while (rank->order_count > 1 && rank->orders[1].step <= step)
        drop_first_order(rank);
    rank->on_plan = rank->lease_client.leased && step - rank->orders[0].step <= ORDER_LIFE_STEPS;
    rank->report = (struct step_report){
        .step = step, .order = rank->on_plan ? rank->orders[0].id : ORDER_BASELINE};
    rank->step_began_s = now_s;
    rank->whole = true;
    rank->in_pass = false;
    balancer_take_sizes(&rank->balancer, step);
    balancer_begin_step(&rank->balancer);
}

static bool is_one_clock(const struct op_list *plan)
{
    return plan->count == 1 && plan->items[0].op.pass == WHOLE_STEP;
}

/* Orders are given steps ahead, and one for less power than there is now would waste it. */
static bool has_outgrown_order(const struct rank *rank)
{
    int ordered_w = rank->orders[0].limit_w, limit_w = rank->lease_client.power_cap.limit_w;

    return ordered_w && (!limit_w || limit_w > RAISE * ordered_w);
}

static bool keeps_clock(const struct order *order)
{
    return order->lasts_s > 0;
}

/*
 * A loop's plan goes round without a break, so there it is a step that lasts too long, such as one
 * that holds an evaluation, which leaves the plan.
 */
static bool follows_plan(const struct rank *rank)
{
    const struct order *order = &rank->orders[0];
    double step_s = rank->wait_timer.polled_s - rank->step_began_s;

    return rank->on_plan && rank->whole && order->ops.count > 0 && !has_outgrown_order(rank) &&
           !(keeps_clock(order) && step_s > order->lasts_s);
}

static struct progress progress_of(const struct rank *rank)
{
    const struct order *order = &rank->orders[0];
    bool balanced = order->balance.response.top_mhz && rank->balancer.arrivals &&
                    follows_plan(rank) && rank->report.ops.count <= order->ops.count;

    return (struct progress){balanced ? order : NULL, &rank->report, &rank->hello.gpu,
                             rank->step_began_s};
}

static void begin_pass(struct rank *rank, struct op op)
{
    const struct op_list *plan = &rank->orders[0].ops;
    int done = rank->report.ops.count;

    rank->whole &= !rank->in_pass && rank->report.step >= 0;
    rank->on_plan &=
        is_one_clock(plan) || (done < plan->count && op_equal(plan->items[done].op, op));
    rank->in_pass = true;
    rank->op = op;
    rank->begin_s = rank->report.time_s;
    if (done == 0)
        rank->first_begin_s = rank->begin_s;
    if (done == 0 || !keeps_clock(&rank->orders[0]))
        rank->op_began_s = rank->active_s;
}

static void end_pass(struct rank *rank)
{
    struct step_report *report = &rank->report;

    rank->whole =
        rank->whole && rank->in_pass &&
        op_list_add(&report->ops, (struct op_entry){.op = rank->op,
                                                    .time_s = report->time_s - rank->begin_s,
                                                    .start_s = rank->begin_s});
    rank->in_pass = false;
    rank->op_began_s = rank->active_s;
    report->span_s = report->time_s - rank->first_begin_s;
    if (report->ops.count == 1)
        report->early_tokens = balancer_step_size(&rank->balancer, report->step).tokens;
    if (rank->whole)
        report->ops.items[report->ops.count - 1].load =
            balancer_end_pass(&rank->balancer, progress_of(rank));
}

/* 0 for unlocked. After the last pass comes a loop's first. */
static int mhz_of(const struct order *order, int pass)
{
    if (pass < order->ops.count)
        return order->ops.items[pass].core_mhz;
    return keeps_clock(order) ? order->ops.items[0].core_mhz : 0;
}

/*
 * In a loop the gap before a pass counts as part of it. That is timed from the last rank's arrival
 * where the balancer knows it, since a rank that is early only waits until then.
 */
static double handover_due_s(const struct rank *rank)
{
    const struct order *order = &rank->orders[0];
    int pass = rank->report.ops.count;

    if (pass >= order->ops.count || !(rank->in_pass || (pass > 0 && keeps_clock(order))))
        return INFINITY;
    return greater(rank->op_began_s, rank->balancer.arrival_s) + order->ops.items[pass].time_s;
}

/* A pass that goes on well past its time gets its own clock back, if the next one's is lower. */
static bool is_handing_over(const struct rank *rank, int pass, double now_s)
{
    const struct order *order = &rank->orders[0];
    double past_s = now_s - handover_due_s(rank);

    if (past_s < 0)
        return false;

    int mhz = mhz_of(order, pass), next_mhz = mhz_of(order, pass + 1);
    bool falls = next_mhz && (!mhz || next_mhz < mhz);
    return !falls || past_s <= 2 * order->switch_s + OVERRUN * order->ops.items[pass].time_s;
}

/* The clocks for the pass that is running or comes next. Outside the plan the GPU is left alone. */
static struct clock_pair wanted_clocks(const struct rank *rank, double now_s)
{
    const struct order *order = &rank->orders[0];
    int next = rank->report.ops.count;

    if (!follows_plan(rank))
        return (struct clock_pair){0};
    if (is_handing_over(rank, next, now_s))
        next++;

    struct clock_pair clocks = {mhz_of(order, next), order->memory_mhz};
    region_executor_override(&rank->executor, now_s, &clocks);
    return clocks;
}

/* The launches between this mark and the next are a pass's if the plan has one begin here. */
static void open_launch_range(struct rank *rank, const struct mark *mark, double now_s)
{
    const struct order *order = &rank->orders[0];
    struct launch_range launch_range = {rank->timer.context, mark->stream, mark->launched,
                                        mark->launched};

    if (!rank->on_plan || !rank->whole || rank->reporter.level == TRACE_NOTHING ||
        mark->kind != (is_one_clock(&order->ops) ? MARK_STEP : MARK_BEGIN))
        return;
    const struct op_entry *entry = &order->ops.items[rank->report.ops.count];
    region_executor_begin(&rank->executor, entry->region_schedule, launch_range, now_s);
    rank->timed = (struct pending_pass){entry->timed ? order->id : 0, entry->op, launch_range, 0};
}

static void close_launch_range(struct rank *rank, const struct mark *mark, double now_s)
{
    region_executor_end(&rank->executor, rank->reporter.log, mark->launched, now_s);
    rank->timed.launch_range.end = mark->launched;
    rank->timed.ended_s = now_s;
    if (rank->timed.order && rank->whole && mark->kind == (rank->in_pass ? MARK_END : MARK_STEP))
        trace_reporter_add(&rank->reporter, rank->timed);
    rank->timed.order = 0;
}

/* The log is read first, so that no launch that follows a mark is taken to come before it. */
static unsigned long find_launch_range_end(const struct rank *rank)
{
    unsigned long launched = count_launches(rank), next = rank->timer.completed;

    return next == rank->timer.recorded ? launched : rank->marks[next % EVENT_TIMER_SLOTS].launched;
}

static void pass_mark(struct rank *rank, const struct mark *mark, double now_s)
{
    rank->active_s = now_s;
    rank->step_began_s = lesser(rank->step_began_s, now_s - rank->report.time_s);
    rank->whole &= !mark->after_loss;
    rank->in_pause = mark->kind == MARK_PAUSE;
    if (rank->in_pause || mark->kind == MARK_PAUSE_POINT)
        return;
    close_launch_range(rank, mark, now_s);
    if (mark->kind == MARK_STEP) {
        end_step(rank, now_s);
        begin_step(rank, mark->step, now_s);
    } else if (mark->kind == MARK_BEGIN) {
        begin_pass(rank, mark->op);
    } else {
        end_pass(rank);
    }
    open_launch_range(rank, mark, now_s);
}

/*
 * The GPU works on while this thread is stopped, at whatever clock it had. It is unknown when those
 * steps ended, and so what energy they used.
 */
static void miss_steps(struct rank *rank, double since_s)
{
    rank->whole = false;
    for (struct ended_step *ended = rank->ended; ended < rank->ended + rank->ended_count; ended++)
        if (ended->end.at_s >= since_s) {
            ended->missed = true;
            ended->report.ops.count = 0;
        }
}

static void follow_stream(struct rank *rank, double since_s, double now_s)
{
    double step_s = rank->latest_step_s, elapsed_s;
    struct error error;
    enum timer_status status;
    int slot;

    balancer_take_sizes(&rank->balancer, rank->report.step);
    while ((status = event_timer_next(&rank->timer, &slot, &elapsed_s, &error)) == TIMER_PASSED) {
        const struct mark *mark = &rank->marks[slot];

        elapsed_s = greater(elapsed_s, 0);
        rank->report.time_s += elapsed_s;
        rank->report.paused_s += rank->in_pause ? elapsed_s : 0;
        rank->passed_s = clamp(rank->passed_s + elapsed_s, since_s, now_s);
        gate_follow(&rank->gate, activity_after(mark->kind, mark->op), mark->begins_segment,
                    rank->passed_s);
        pass_mark(rank, mark, now_s);
    }
    if (now_s - since_s > greater(LONGEST_POLL_GAP_S, lesser(step_s, rank->latest_step_s)))
        miss_steps(rank, since_s);
    region_executor_follow(&rank->executor, rank->reporter.log, find_launch_range_end(rank), now_s);
    balancer_plan(&rank->balancer, progress_of(rank), now_s);

    struct clock_pair clocks = wanted_clocks(rank, now_s);
    rank->meter.working = rank->in_pass || rank->unmarked;
    rank->lease_client.wanted_mhz =
        balancer_choose(&rank->balancer, &rank->orders[0].balance, clocks.core_mhz, now_s);
    rank->lease_client.wanted_memory_mhz = clocks.memory_mhz;
    if (status == TIMER_FAILED) {
        rank->timing = false;
        rank_give_up(rank, error.text);
    }
}

/* The host runs ahead of the orders in force, so tracing is raised for the last that has come. */
static enum tracing wanted_tracing(const struct rank *rank)
{
    enum tracing now = rank->orders[0].tracing, soon = rank->orders[rank->order_count - 1].tracing;

    return !rank->lease_client.leased ? TRACE_NOTHING : now > soon ? now : soon;
}

/* Between two leases the clock may be anything, so such a step is no baseline. */
static void poll_lease_client(struct rank *rank, double now_s)
{
    struct lease_client *client = &rank->lease_client;
    bool had_lease = client->leased;
    struct error error;

    if (!lease_client_poll(client, now_s, &error))
        rank_give_up(rank, error.text);
    if (client->leased && !had_lease && lease_client_trim_clocks(client, &rank->hello.gpu))
        link_send(&rank->session, message_hello(&rank->hello));
    rank->whole &= !client->away;

    bool locked = client->leased && client->asked_mhz && !client->deferred &&
                  !(client->waiting && now_s - client->asked_s > LONGEST_SWITCH_S / 2);
    if (rank->meter.asked_mhz != client->asked_mhz) {
        rank->meter.asked_s = now_s;
        rank->meter.asked_mhz = client->asked_mhz;
    }
    rank->ceiling.mhz = max_int(rank->ceiling.mhz, locked ? client->asked_mhz : INT_MAX);
}

/*
 * This thread has the job's context only once it has collected a mark. A site counts on a job that
 * it has paused being idle, so the filler yields to a pause as it does to work.
 */
static void poll_filler(struct rank *rank, double now_s)
{
    double worked_s = rank->gate.waiting ? now_s : rank->active_s;
    char text[2 * MESSAGE_SIZE];
    struct error error;

    if (!rank->timing || !rank->timer.adopted || !rank->hello_sent ||
        filler_poll(&rank->filler, rank->hello.gpu.uuid, worked_s, now_s, &error))
        return;
    text_format(text, sizeof text, FILLER_STOPPED "%s", error.text);
    link_send(&rank->session, message_trouble(text));
}

double rank_poll(struct rank *rank, double now_s)
{
    double since_s = rank->wait_timer.polled_s;

    wait_timer_tick(&rank->wait_timer, now_s);
    send_hello(rank, now_s);
    read_session(rank, now_s);
    if (rank->timing)
        follow_stream(rank, since_s, now_s);
    poll_filler(rank, now_s);
    poll_lease_client(rank, now_s);
    gate_poll(&rank->gate, &rank->meter, rank->timing && rank->session.self, now_s);
    site_client_poll(&rank->site_client, &rank->gate, &rank->lease_client, &rank->session,
                     (struct stream_place){rank->timing ? rank->report.step : -1,
                                           rank->timer.completed == rank->timer.recorded});
    trace_reporter_poll(&rank->reporter, wanted_tracing(rank), &rank->session, now_s);
    send_what_is_metered(rank, now_s);

    bool expecting = rank->timer.completed != rank->timer.recorded ||
                     (rank->in_pause && gate_has_budget(&rank->gate)) ||
                     filler_is_needed(&rank->filler, rank->active_s, now_s) ||
                     now_s - rank->active_s < QUIET_AFTER_S;
    if (!rank->timing || !rank->session.self || !expecting)
        return QUIET_POLL_S;
    return clamp(region_executor_due_s(&rank->executor, now_s) - now_s, SHORTEST_POLL_S,
                 BUSY_POLL_S);
}

bool rank_is_drained(const struct rank *rank)
{
    return !rank->session.self ||
           (rank->hello_sent && rank->ended_count == 0 &&
            (!rank->timing || rank->timer.completed == rank->timer.recorded));
}

void rank_close(struct rank *rank)
{
    gate_shut(&rank->gate, 0, 0);
    gate_poll(&rank->gate, &rank->meter, false, rank->active_s);
    lease_client_release(&rank->lease_client);
    link_close(&rank->session);
    filler_close(&rank->filler);
    event_timer_close(&rank->timer);
    trace_reporter_close(&rank->reporter);
    region_executor_close(&rank->executor);
    op_list_free(&rank->report.ops);
    for (int i = 0; i < rank->order_count; i++)
        op_list_free(&rank->orders[i].ops);
    for (int i = 0; i < rank->ended_count; i++)
        op_list_free(&rank->ended[i].report.ops);
}

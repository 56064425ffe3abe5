#include "session/leader.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "policy/energy/offer.h"
#include "rank/kernel_messages.h"
#include "session/orders.h"
#include "session/profile_cache.h"
#include "session/records.h"
#include "session/site_link.h"

/*
 * A step that leaves the graph is not guarded. Each adds to a count and each other step takes one
 * off, so the schedule counts as changed after three in a row, or if over one in four do.
 */
enum { STRANGE_STEP = 3, STRANGENESS_MAX = 9 };

/* A rank is missing if it has said nothing while another has trained for so long. */
enum { ATTENDANCE_STEPS = 4 };
#define ATTENDANCE_S 30

void leader_stand_aside(struct leader *leader, const char *reason)
{
    if (*leader->obstacle)
        return;
    text_format(leader->obstacle, sizeof leader->obstacle, "%s: %s",
                leader->history.first_planned_step ? "stopped saving energy" : "saving nothing",
                reason);
    text_make_printable(leader->obstacle);
    leader->options.say(leader->obstacle);
    if (leader->tuning)
        tuner_stand_aside(&leader->tuner);
    for (int i = 0; i < leader->rank_table.size; i++)
        if (leader->rank_table.members[i].link)
            link_send(leader->rank_table.members[i].link, message_of_type(MESSAGE_STOP));
}

void leader_forgo_regions(struct leader *leader, const char *reason)
{
    char *obstacle = leader->history.regions.obstacle;

    if (leader->untraced)
        return;
    leader->untraced = true;
    region_tuner_retire(&leader->region_tuner, reason);
    text_format(obstacle, MESSAGE_SIZE, "%s", reason);
    text_make_printable(obstacle);
    warn(&leader->warnings, "carrying on without --kernels: %s", obstacle);
}

static bool check_gpus(const struct leader *leader, struct error *error)
{
    const struct rank_table *rank_table = &leader->rank_table;
    const struct gpu_facts *first = &rank_table->members[0].hello.gpu;

    if (leader->options.no_control_reason)
        return fail(error, "%s", leader->options.no_control_reason);
    for (const struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++) {
        if (rank_table_shares_gpu(rank_table, member))
            return fail(error, "several ranks share %s, and would pull its clock both ways",
                        member->hello.gpu.uuid);
        if (strcmp(member->hello.gpu.name, first->name) != 0)
            return fail(error, "the job mixes GPU models (%s and %s)", first->name,
                        member->hello.gpu.name);
    }
    return first->clock_count > 1 || fail(error, "%s offers no choice of clocks", first->name);
}

static void welcome(struct leader *leader, struct link *link, const json_t *message)
{
    struct error error = {.text = "a rank's greeting makes no sense"};
    struct hello hello;

    if (*leader->obstacle)
        link_send(link, message_of_type(MESSAGE_STOP));
    bool joined =
        read_hello(message, &hello) && rank_table_join(&leader->rank_table, link, &hello, &error);
    leader->new_rank_table |= joined;
    if (!joined ||
        (leader->rank_table.present == leader->rank_table.size && !check_gpus(leader, &error)))
        leader_stand_aside(leader, error.text);
}

static void take_kernels(struct leader *leader, const json_t *message)
{
    SCRATCH(scratch);
    struct timing timing;
    struct error error;

    if (read_untraced(message))
        leader_forgo_regions(leader, read_untraced(message));
    else if (leader->region_tuner.stage == AUDITIONING && read_timing(message, &scratch, &timing) &&
             !kernel_profiler_take_timing(&leader->region_tuner.kernel_profiler, &timing, &error))
        leader_forgo_regions(leader, error.text);
}

/* A rank greets again if its lease allows fewer clocks than its GPU has. */
static void narrow_clocks(struct leader *leader, struct member *member, const json_t *message)
{
    struct hello hello;

    if (read_hello(message, &hello) && hello.gpu.clock_count > 1) {
        member->hello.gpu = hello.gpu;
        leader->new_rank_table = true;
    } else {
        leader_stand_aside(leader, "the operator's range leaves no choice of clocks");
    }
}

static void take_message(struct leader *leader, struct link *link, const json_t *message)
{
    struct member *member = rank_table_find(&leader->rank_table, link);
    struct step_report report;

    switch (message_type(message)) {
    case MESSAGE_HELLO:
        if (member)
            narrow_clocks(leader, member, message);
        else
            welcome(leader, link, message);
        break;
    case MESSAGE_STEP:
        if (member && read_step(message, &report))
            member_add_report(member, &report);
        else
            leader_stand_aside(leader,
                               "a rank marks a pass, stage or microbatch that cannot exist");
        break;
    case MESSAGE_KERNELS:
        take_kernels(leader, message);
        break;
    case MESSAGE_CAP_STATUS:
        if (member)
            site_link_hear(leader, member, message);
        break;
    default:
        leader_stand_aside(leader, read_trouble(message));
    }
}

bool leader_hear(struct leader *leader, struct link *link)
{
    enum arrival arrival;
    json_t *message;

    while ((arrival = link_receive(link, &message)) == ARRIVED) {
        take_message(leader, link, message);
        json_decref(message);
    }
    struct member *member =
        arrival == LINK_ENDED ? rank_table_find(&leader->rank_table, link) : NULL;
    if (member)
        rank_table_leave(&leader->rank_table, member);
    return arrival != LINK_ENDED;
}

static void stop_tuning(struct leader *leader)
{
    cap_control_close(&leader->cap_control);
    region_tuner_close(&leader->region_tuner);
    straggler_control_close(&leader->straggler_control);
    tuner_close(&leader->tuner);
    arena_free(&leader->arena);
    leader->tuning = leader->new_rank_table = false;
    leader->strangeness = leader->profiles_kept = leader->plans_kept = leader->books_kept = 0;
    leader->announced = RETIRED;
    leader->next_order = 0;
}

static struct clocks offer_memory(const struct leader *leader)
{
    int count = leader->gpu.memory_count;

    return (struct clocks){leader->options.memory_clock ? count : min_int(count, 1),
                           leader->gpu.memory_mhz};
}

static bool start_tuning(struct leader *leader, struct error *error)
{
    const char *cache = leader->options.cache_folder;
    struct arena *arena = &leader->arena;
    struct legacy legacy = leader->tuner.legacy;

    if (leader->new_rank_table)
        legacy.probe_after = 0; /* its steps count from 0 again */
    leader->history.recalibrations += leader->tuning && leader->tuner.plans_made;
    ledger_close(&leader->history.ledger);
    stop_tuning(leader);
    if (!rank_table_draw_graph(&leader->rank_table, arena, &leader->graph, error)) {
        error_prefix(error, "the job's passes do not form a pipeline");
        return false;
    }
    if (cache &&
        !cache_name(cache, &leader->rank_table, &leader->graph, &leader->cache_file, error))
        return false;

    int replicas = leader->rank_table.replicas;
    leader->gpu = leader->rank_table.members[0].hello.gpu;
    leader->replicas = NEW(arena, struct step, replicas);
    leader->op_s = NEW(arena, double, (size_t)replicas * leader->graph.count);
    leader->ranks = NEW(arena, struct rank_step, replicas * leader->graph.ranks);
    struct tuner_options options = {
        .slowdown = leader->options.slowdown,
        .switch_s = leader->options.switch_s,
        .offered = {leader->gpu.clock_count, leader->gpu.core_mhz},
        .stored = cache ? cache_load(&leader->cache_file, arena) : NULL,
        .legacy = legacy,
    };
    if (arena->failed)
        return fail_memory(error);
    leader->tuning =
        tuner_open(&leader->tuner, &leader->graph, options, &leader->history, &leader->warnings,
                   error) &&
        straggler_control_open(&leader->straggler_control, &leader->tuner, replicas, error);
    region_tuner_open(&leader->region_tuner, &leader->straggler_control,
                      leader->options.by_region && !leader->untraced, offer_memory(leader));
    cap_control_open(&leader->cap_control, &leader->tuner, leader->rank_table.size,
                     leader->site_link.cap);
    if (*leader->obstacle)
        tuner_stand_aside(&leader->tuner);
    return leader->tuning;
}

static void name_step(struct rank_table *rank_table, const char *kind)
{
    for (int i = 0; i < rank_table->size; i++)
        rank_table->members[i].kind = kind;
}

static bool observe_step(struct leader *leader, struct error *error)
{
    const struct graph *graph = &leader->graph;

    for (long i = 0; i < leader->rank_table.replicas; i++)
        leader->replicas[i] =
            rank_table_read_step(&leader->rank_table, graph, (int)i,
                                 leader->op_s + i * graph->count, leader->ranks + i * graph->ranks);
    window_add(&leader->step_s, leader->ranks[0].time_s);

    bool rationed =
        cap_control_claim(&leader->cap_control, leader->replicas, leader->rank_table.replicas,
                          rank_table_step_throttled(&leader->rank_table));
    region_tuner_power_cap(&leader->region_tuner, rationed || leader->cap_control.held_back);
    if (rationed)
        name_step(&leader->rank_table, "rationed");
    return rationed ||
           region_tuner_observe(&leader->region_tuner, leader->replicas,
                                rank_table_read_region_stats(&leader->rank_table), error);
}

/* Finds whether this step follows the graph, which is drawn anew if the schedule has changed. */
static bool match_step(struct leader *leader, bool *follows, struct error *error)
{
    struct rank_table *rank_table = &leader->rank_table;
    enum shape shape = rank_table_step_shape(rank_table);
    bool known = leader->tuning && !leader->new_rank_table;
    bool loop = shape == SHAPE_LOOP || shape == SHAPE_UNMARKED;

    *follows = false;
    if (shape == SHAPE_BROKEN ||
        (shape == SHAPE_UNMARKED && known && !graph_is_loop(&leader->graph)))
        return true;
    if (loop && leader->unrest == UNREST_MAX)
        rank_table_flatten_step(rank_table);
    *follows = known && rank_table_step_follows(rank_table, &leader->graph);

    int change = *follows ? -1 : STRANGE_STEP;
    leader->strangeness = max_int(leader->strangeness + change, 0);
    if (loop && leader->unrest < UNREST_MAX)
        leader->unrest = (int)clamp(leader->unrest + change, 0, UNREST_MAX);
    if (known && leader->strangeness < STRANGENESS_MAX)
        return true;
    *follows = start_tuning(leader, error);
    return *follows || (shape == SHAPE_LOOP && !leader->arena.failed);
}

static void take_step(struct leader *leader)
{
    struct rank_table *rank_table = &leader->rank_table;
    struct step stray = {.index = rank_table->members[0].reports[0].step, .order = ORDER_MIXED};
    struct error error;
    bool paused = rank_table_step_paused(rank_table), follows = false;
    bool ok = paused || leader->resuming || match_step(leader, &follows, &error);

    leader->resuming = paused;
    leader->steps++;
    for (struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++)
        member->kind =
            follows ? region_tuner_name_order(&leader->region_tuner, member->reports[0].order)
                    : "other";
    if (paused)
        name_step(rank_table, "paused");
    if (follows)
        ok = observe_step(leader, &error);
    else if (leader->tuning)
        ok = tuner_observe(&leader->tuner, &stray, &error);
    if (!ok)
        leader_stand_aside(leader, error.text);
    keep_records(leader);
}

static bool check_attendance(const struct rank_table *rank_table, struct error *error)
{
    int greeted = 0;

    for (int i = 0; i < rank_table->size; i++)
        greeted += rank_table->members[i].hello.ranks > 0;
    return greeted == rank_table->size ||
           fail(error,
                "only %d of the job's %d ranks have reported (every node needs "
                "wattshed run, and a C job on several an all_gather)",
                greeted, rank_table->size);
}

static bool has_waited_long(const struct member *member)
{
    const struct tally *ahead_s = &member->ahead_s;

    return ahead_s->count >= ATTENDANCE_STEPS &&
           ahead_s->mean * (double)ahead_s->count > ATTENDANCE_S;
}

/* A rank that has come may only be cut off for a while, and orders expire without it. */
static void miss_ranks(struct leader *leader)
{
    const struct rank_table *rank_table = &leader->rank_table;
    struct error error;
    int silent = 0;

    while (silent + 1 < rank_table->size && rank_table->members[silent].report_count)
        silent++;
    if (check_attendance(rank_table, &error))
        warn(&leader->warnings, "rank %d has stopped reporting, and nothing is saved without it",
             silent);
    else
        leader_stand_aside(leader, error.text);
}

void leader_think(struct leader *leader)
{
    struct rank_table *rank_table = &leader->rank_table;
    long reported = -1;

    for (; rank_table_has_step(rank_table); rank_table_drop_step(rank_table)) {
        reported = rank_table->members[0].reports[0].step;
        take_step(leader);
    }
    if (reported >= 0 && leader->tuning && !leader->new_rank_table && !*leader->obstacle)
        send_orders(leader, reported);
    for (int i = 0; i < rank_table->size && !*leader->obstacle; i++)
        if (has_waited_long(&rank_table->members[i]))
            miss_ranks(leader);

    while (leader->warnings_said < leader->warnings.count) {
        char text[2 * MESSAGE_SIZE];
        text_format(text, sizeof text, "warning: %s",
                    leader->warnings.text[leader->warnings_said++]);
        leader->options.say(text);
    }
}

static void explain_no_saving(struct leader *leader)
{
    struct error error;

    if (leader->rank_table.size == 0)
        error_set(&error, false, "no training steps were seen (the job must use " STEP_SOURCES ")");
    else if (check_attendance(&leader->rank_table, &error))
        error_set(&error, false, "the job ended after %ld steps, before it was learnt",
                  leader->steps);
    leader_stand_aside(leader, error.text);
}

struct outcome leader_finish(struct leader *leader)
{
    const struct rank_table *rank_table = &leader->rank_table;
    bool planned = leader->tuning && leader->tuner.plan.core_mhz;

    if (!leader->history.first_planned_step)
        explain_no_saving(leader);
    struct outcome outcome = {
        .gpu_name = "",
        .by_region = leader->options.by_region,
        .steps = leader->steps,
        .allowed_slowdown = leader->options.slowdown,
        .history = leader->history,
        .obstacle = *leader->obstacle ? leader->obstacle : NULL,
        .pipeline = planned ? &leader->tuner.pipeline : NULL,
        .plan = planned ? &leader->tuner.plan : NULL,
    };
    if (planned)
        offers_make(&leader->straggler_control, outcome.offers);
    for (const struct member *member = rank_table->members;
         member < rank_table->members + rank_table->size; member++) {
        if (!*member->hello.gpu.uuid || rank_table_shares_gpu(rank_table, member))
            continue;
        outcome.gpus++;
        outcome.gpu_name = member->hello.gpu.name;
        outcome.integrated |= member->hello.integrated;
    }
    return outcome;
}

void leader_free(struct leader *leader)
{
    stop_tuning(leader);
    rank_table_free(&leader->rank_table);
}

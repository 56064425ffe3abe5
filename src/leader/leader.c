#include "leader/leader.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "control/offer.h"
#include "leader/liaison.h"
#include "leader/orders.h"
#include "leader/profile_cache.h"
#include "leader/records.h"
#include "wire/kernel_messages.h"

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
    for (int i = 0; i < leader->team.size; i++)
        if (leader->team.members[i].link)
            link_send(leader->team.members[i].link, message_of_type(MESSAGE_STOP));
}

void leader_forgo_regions(struct leader *leader, const char *reason)
{
    char *obstacle = leader->history.regions.obstacle;

    if (leader->untraced)
        return;
    leader->untraced = true;
    arranger_retire(&leader->arranger, reason);
    text_format(obstacle, MESSAGE_SIZE, "%s", reason);
    text_make_printable(obstacle);
    warn(&leader->warnings, "carrying on without --kernels: %s", obstacle);
}

static bool check_gpus(const struct leader *leader, struct error *error)
{
    const struct team *team = &leader->team;
    const struct gpu_facts *first = &team->members[0].hello.gpu;

    if (leader->options.handicap)
        return fail(error, "%s", leader->options.handicap);
    for (const struct member *member = team->members; member < team->members + team->size;
         member++) {
        if (team_shares_gpu(team, member))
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
    bool joined = read_hello(message, &hello) && team_join(&leader->team, link, &hello, &error);
    leader->new_team |= joined;
    if (!joined || (leader->team.present == leader->team.size && !check_gpus(leader, &error)))
        leader_stand_aside(leader, error.text);
}

static void take_kernels(struct leader *leader, const json_t *message)
{
    SCRATCH(scratch);
    struct timing timing;
    struct error error;

    if (read_untraced(message))
        leader_forgo_regions(leader, read_untraced(message));
    else if (leader->arranger.stage == AUDITIONING && read_timing(message, &scratch, &timing) &&
             !audition_take_timing(&leader->arranger.audition, &timing, &error))
        leader_forgo_regions(leader, error.text);
}

/* A rank greets again if its lease allows fewer clocks than its GPU has. */
static void narrow_clocks(struct leader *leader, struct member *member, const json_t *message)
{
    struct hello hello;

    if (read_hello(message, &hello) && hello.gpu.clock_count > 1) {
        member->hello.gpu = hello.gpu;
        leader->new_team = true;
    } else {
        leader_stand_aside(leader, "the operator's range leaves no choice of clocks");
    }
}

static void take_message(struct leader *leader, struct link *link, const json_t *message)
{
    struct member *member = team_find(&leader->team, link);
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
    case MESSAGE_STANDING:
        if (member)
            liaison_hear(leader, member, message);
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
    struct member *member = arrival == LINK_ENDED ? team_find(&leader->team, link) : NULL;
    if (member)
        team_leave(&leader->team, member);
    return arrival != LINK_ENDED;
}

static void stop_tuning(struct leader *leader)
{
    rationer_close(&leader->rationer);
    arranger_close(&leader->arranger);
    pacer_close(&leader->pacer);
    tuner_close(&leader->tuner);
    arena_free(&leader->arena);
    leader->tuning = leader->new_team = false;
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

    if (leader->new_team)
        legacy.probe_after = 0; /* its steps count from 0 again */
    leader->history.recalibrations += leader->tuning && leader->tuner.plans_made;
    ledger_close(&leader->history.ledger);
    stop_tuning(leader);
    if (!team_draw_graph(&leader->team, arena, &leader->graph, error)) {
        error_prefix(error, "the job's passes do not form a pipeline");
        return false;
    }
    if (cache && !cache_name(cache, &leader->team, &leader->graph, &leader->cache_file, error))
        return false;

    int replicas = leader->team.replicas;
    leader->gpu = leader->team.members[0].hello.gpu;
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
    leader->tuning = tuner_open(&leader->tuner, &leader->graph, options, &leader->history,
                                &leader->warnings, error) &&
                     pacer_open(&leader->pacer, &leader->tuner, replicas, error);
    arranger_open(&leader->arranger, &leader->pacer, leader->options.by_region && !leader->untraced,
                  offer_memory(leader));
    rationer_open(&leader->rationer, &leader->tuner, leader->team.size, leader->liaison.cap);
    if (*leader->obstacle)
        tuner_stand_aside(&leader->tuner);
    return leader->tuning;
}

static void name_step(struct team *team, const char *kind)
{
    for (int i = 0; i < team->size; i++)
        team->members[i].kind = kind;
}

static bool observe_step(struct leader *leader, struct error *error)
{
    const struct graph *graph = &leader->graph;

    for (long i = 0; i < leader->team.replicas; i++)
        leader->replicas[i] =
            team_read_step(&leader->team, graph, (int)i, leader->op_s + i * graph->count,
                           leader->ranks + i * graph->ranks);
    window_add(&leader->step_s, leader->ranks[0].time_s);

    bool rationed = rationer_claim(&leader->rationer, leader->replicas, leader->team.replicas,
                                   team_step_throttled(&leader->team));
    arranger_ration(&leader->arranger, rationed || leader->rationer.held_back);
    if (rationed)
        name_step(&leader->team, "rationed");
    return rationed || arranger_observe(&leader->arranger, leader->replicas,
                                        team_read_recital(&leader->team), error);
}

/* Finds whether this step follows the graph, which is drawn anew if the schedule has changed. */
static bool match_step(struct leader *leader, bool *follows, struct error *error)
{
    struct team *team = &leader->team;
    enum shape shape = team_step_shape(team);
    bool known = leader->tuning && !leader->new_team;
    bool loop = shape == SHAPE_LOOP || shape == SHAPE_UNMARKED;

    *follows = false;
    if (shape == SHAPE_BROKEN ||
        (shape == SHAPE_UNMARKED && known && !graph_is_loop(&leader->graph)))
        return true;
    if (loop && leader->unrest == UNREST_MAX)
        team_flatten_step(team);
    *follows = known && team_step_follows(team, &leader->graph);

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
    struct team *team = &leader->team;
    struct step stray = {.index = team->members[0].reports[0].step, .order = ORDER_MIXED};
    struct error error;
    bool paused = team_step_paused(team), follows = false;
    bool ok = paused || leader->resuming || match_step(leader, &follows, &error);

    leader->resuming = paused;
    leader->steps++;
    for (struct member *member = team->members; member < team->members + team->size; member++)
        member->kind =
            follows ? arranger_name_order(&leader->arranger, member->reports[0].order) : "other";
    if (paused)
        name_step(team, "paused");
    if (follows)
        ok = observe_step(leader, &error);
    else if (leader->tuning)
        ok = tuner_observe(&leader->tuner, &stray, &error);
    if (!ok)
        leader_stand_aside(leader, error.text);
    keep_records(leader);
}

static bool check_attendance(const struct team *team, struct error *error)
{
    int greeted = 0;

    for (int i = 0; i < team->size; i++)
        greeted += team->members[i].hello.ranks > 0;
    return greeted == team->size ||
           fail(error,
                "only %d of the job's %d ranks have reported (every node needs "
                "wattshed run, and a C job on several an all_gather)",
                greeted, team->size);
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
    const struct team *team = &leader->team;
    struct error error;
    int silent = 0;

    while (silent + 1 < team->size && team->members[silent].report_count)
        silent++;
    if (check_attendance(team, &error))
        warn(&leader->warnings, "rank %d has stopped reporting, and nothing is saved without it",
             silent);
    else
        leader_stand_aside(leader, error.text);
}

void leader_think(struct leader *leader)
{
    struct team *team = &leader->team;
    long reported = -1;

    for (; team_has_step(team); team_drop_step(team)) {
        reported = team->members[0].reports[0].step;
        take_step(leader);
    }
    if (reported >= 0 && leader->tuning && !leader->new_team && !*leader->obstacle)
        send_orders(leader, reported);
    for (int i = 0; i < team->size && !*leader->obstacle; i++)
        if (has_waited_long(&team->members[i]))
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

    if (leader->team.size == 0)
        error_set(&error, false, "no training steps were seen (the job must use " STEP_SOURCES ")");
    else if (check_attendance(&leader->team, &error))
        error_set(&error, false, "the job ended after %ld steps, before it was learnt",
                  leader->steps);
    leader_stand_aside(leader, error.text);
}

struct outcome leader_finish(struct leader *leader)
{
    const struct team *team = &leader->team;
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
        offers_make(&leader->pacer, outcome.offers);
    for (const struct member *member = team->members; member < team->members + team->size;
         member++) {
        if (!*member->hello.gpu.uuid || team_shares_gpu(team, member))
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
    team_free(&leader->team);
}

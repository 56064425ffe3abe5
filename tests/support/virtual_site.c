#include "support/virtual_site.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct packet {
    double due_s;
    int node, coordinator; /* `coordinator` is -1 for a grant to the node */
    struct node_report *report;
    struct grant grant;
};

#define LONGEST_DELAY 3 /* lifetimes */

static bool draw_fault(struct virtual_site *site)
{
    return site->fault_rate > 0 && random_uniform(&site->random) < site->fault_rate;
}

/* Returns the queued packet, or NULL if it is lost. A delay can also reorder packets. */
static struct packet *queue_packet(struct virtual_site *site, int node, int coordinator)
{
    if (site->broker_down || site->packet_count == PACKETS_MAX || draw_fault(site))
        return NULL;
    double delay_s = draw_fault(site)
                         ? LONGEST_DELAY * site->lifetime_s * square(random_uniform(&site->random))
                         : 0;
    struct packet *packet = &site->packets[site->packet_count++];

    packet->due_s = site->now_s + delay_s;
    packet->node = node;
    packet->coordinator = coordinator;
    packet->report = NULL;
    return packet;
}

static void network_send_report(struct virtual_site *site, int node, int coordinator,
                                const struct node_report *report)
{
    size_t size = offsetof(struct node_report, jobs) + report->job_count * sizeof *report->jobs;

    for (int copies = 1 + draw_fault(site); copies > 0; copies--) {
        struct packet *packet = site->coordinators[coordinator].health == DOWN
                                    ? NULL
                                    : queue_packet(site, node, coordinator);

        if (!packet)
            continue;
        packet->report = malloc(sizeof *report);
        require(packet->report);
        memcpy(packet->report, report, size);
    }
}

static void network_send_grant(struct virtual_site *site, int node, const struct grant *grant)
{
    for (int copies = 1 + draw_fault(site); copies > 0; copies--) {
        struct packet *packet = queue_packet(site, node, -1);

        if (packet)
            packet->grant = *grant;
    }
}

/* Offers each packet that is due, and keeps those for which `deliver` returns false. */
static void network_deliver(struct virtual_site *site,
                            bool (*deliver)(struct virtual_site *, const struct packet *))
{
    int kept = 0;

    for (int i = 0; i < site->packet_count; i++) {
        const struct packet *packet = &site->packets[i];

        if (packet->due_s <= site->now_s && deliver(site, packet))
            free(packet->report);
        else if (kept++ != i)
            site->packets[kept - 1] = *packet;
    }
    site->packet_count = kept;
}

static void network_clear(struct virtual_site *site)
{
    while (site->packet_count)
        free(site->packets[--site->packet_count].report);
}

/* Copies the handover too if `into` has room for it. */
static void copy_leader_record(const struct virtual_site *site, struct leader_record *to,
                               const struct leader_record *from, struct handover into)
{
    struct handover kept = into.bounds ? into : to->handover;

    if (into.bounds) {
        memcpy(into.bounds, from->handover.bounds, site->site.names.count * sizeof *into.bounds);
        memcpy(into.meters, from->handover.meters, site->site.limit_count * sizeof *into.meters);
    }
    *to = *from;
    to->handover = kept;
}

static struct handover room_in(struct stored_leader_record *stored)
{
    return (struct handover){stored->bounds, stored->meters};
}

static bool swap(struct virtual_site *site, const struct leader_record *record)
{
    if (record->revision != site->stored.record.revision)
        return false;
    copy_leader_record(site, &site->stored.record, record, room_in(&site->stored));
    site->stored.record.revision++;
    return true;
}

/* A write that was held up lands as the store is next asked. */
static bool reach_store(struct virtual_coordinator *asker, struct error *error)
{
    struct virtual_site *site = asker->site;

    if (site->broker_down || asker->cut_off || draw_fault(site))
        return fail(error, "the store is away");
    if (site->delayed.record.holder && draw_fault(site)) {
        swap(site, &site->delayed.record);
        site->delayed.record.holder = 0;
    }
    return true;
}

/* Reads the leader record for a virtual coordinator. */
static bool store_read(void *self, struct leader_record *record, bool with_bounds,
                       struct error *error)
{
    struct virtual_site *site = ((struct virtual_coordinator *)self)->site;

    if (!reach_store(self, error))
        return false;
    copy_leader_record(site, record, &site->stored.record,
                       with_bounds ? record->handover : (struct handover){0});
    return true;
}

static bool store_write(void *self, struct leader_record *record, struct error *error)
{
    struct virtual_site *site = ((struct virtual_coordinator *)self)->site;

    if (!reach_store(self, error))
        return false;
    if (draw_fault(site)) {
        copy_leader_record(site, &site->delayed.record, record, room_in(&site->delayed));
        return fail(error, "the write is on its way");
    }
    if (!swap(site, record) || draw_fault(site))
        return fail(error, "the write was refused, or its answer lost");
    record->revision++;
    return true;
}

#define SETTING_S 0.15 /* at most, for a power limit to act */

static double clock_reads(const struct virtual_site *site, struct own_clock clock)
{
    return clock.offset_s + clock.rate * site->now_s;
}

static struct own_clock draw_clock(struct virtual_site *site)
{
    return (struct own_clock){1e4 * random_uniform(&site->random),
                              0.99 + 0.02 * random_uniform(&site->random)};
}

struct virtual_site *virtual_site_create(int nodes, int gpus, double safe_w, double other_w,
                                         double budget_w, uint64_t seed)
{
    struct virtual_site *site = calloc(1, sizeof *site);

    require(site && nodes <= VIRTUAL_NODES_MAX);
    site->packets = malloc(PACKETS_MAX * sizeof *site->packets);
    site->site = (struct site){site->limits, 1, .nodes = site->listed};
    site->limits[SITE] = (struct fleet_limit){"the site", budget_w, NO_LIMIT};
    site->lifetime_s = 10;
    site->tick_s = 0.1;
    site->ramp_w_per_s = INFINITY;
    site->random = random_stream(seed, 0);
    for (int node = 0; node < nodes; node++) {
        char name[16];

        text_format(name, sizeof name, "n%d", node);
        assert_int_equal(names_add(&site->site.names, name), node);
        site->listed[node] = (struct site_node){safe_w, other_w, SITE};
        site->nodes[node].gpu_count = gpus;
        for (int gpu = 0; gpu < gpus; gpu++)
            site->nodes[node].gpus[gpu] =
                (struct virtual_gpu){.job = -1, .limit_w = TOP_W, .stored_w = TOP_W};
    }
    return site;
}

void virtual_site_open(struct virtual_site *site)
{
    struct error error;

    assert_ok(site_check(&site->site, &error), &error);
    site->stored.record.handover = room_in(&site->stored);
    for (int node = 0; node < site->site.names.count; node++)
        node_start(site, node);
    site->coordinators[1].health = DOWN;
    coordinator_start(site, 0);
}

void virtual_site_free(struct virtual_site *site)
{
    for (int which = 0; which < COORDINATORS; which++)
        coordinator_kill(site, which);
    names_free(&site->site.names);
    names_free(&site->terms.names);
    network_clear(site);
    free(site->packets);
    free(site);
}

/* As after a boot, too: the daemon sets each limit before any job may run. */
void node_start(struct virtual_site *site, int number)
{
    struct virtual_node *node = &site->nodes[number];
    int safe_w = (int)(site->listed[number].safe_w / node->gpu_count);

    node->health = UP;
    node->clock = draw_clock(site);
    node->report_due_s = 0;
    node->held_grants = (struct held_grants){
        .incarnation = 1 + random_below(&site->random, INT32_MAX - 1), .count = node->gpu_count};
    for (int i = 0; i < node->gpu_count && !node->only_reports; i++) {
        struct virtual_gpu *gpu = &node->gpus[i];

        node->held_grants.items[i] = (struct held_grant){gpu->stored_w, safe_w, 0, false};
        gpu->stored_w = held_fallback_w(&node->held_grants.items[i]);
        gpu->limit_w = gpu->hung ? gpu->limit_w : gpu->stored_w;
        gpu->setting_w = 0;
    }
}

double virtual_gpu_draw_w(const struct virtual_site *site, const struct virtual_gpu *gpu)
{
    const struct virtual_job *job = gpu->job < 0 ? NULL : &site->jobs[gpu->job];

    if (!job || gpu->paused)
        return job && job->paused_w > 0 ? job->paused_w : IDLE_W;
    return job->draws.count ? power_curve_at(&job->draws, gpu->limit_w)
                            : lesser(job->demand_w, gpu->limit_w);
}

static bool is_pressing(const struct virtual_site *site, const struct virtual_gpu *gpu)
{
    struct virtual_gpu freer = *gpu;

    freer.limit_w++;
    return virtual_gpu_draw_w(site, &freer) > virtual_gpu_draw_w(site, gpu);
}

static void describe_gpu(const struct virtual_site *site, const struct virtual_node *node, int i,
                         struct node_report *report)
{
    const struct virtual_gpu *gpu = &node->gpus[i];
    int allowed_w = held_limit_w(&node->held_grants.items[i], report->sent_s);
    bool listed = i > 0 && node->gpus[i - 1].job == gpu->job;

    if (gpu->job >= 0 && !listed) {
        struct node_job *job = &report->jobs[report->job_count++];

        text_format(job->name, sizeof job->name, "job%d", gpu->job);
        job->claims = site->jobs[gpu->job].claims;
        job->claims.paused = gpu->paused;
    }
    report->gpus[i] = (struct node_gpu){
        .job = gpu->job < 0 ? -1 : report->job_count - 1,
        .least_w = LEAST_W,
        .top_w = TOP_W,
        .ceiling_w =
            max_int(max_int(gpu->limit_w, gpu->setting_w), max_int(allowed_w, gpu->stored_w)),
        .power_w = gpu->hung ? NAN : virtual_gpu_draw_w(site, gpu),
        .at_limit = is_pressing(site, gpu),
        .stuck = gpu->hung,
    };
}

static void send_report(struct virtual_site *site, int number)
{
    struct virtual_node *node = &site->nodes[number];
    static struct node_report report;

    report.incarnation = node->held_grants.incarnation;
    report.sent_s = clock_reads(site, node->clock);
    report.taken = node->held_grants.taken;
    report.safe_w = node->only_reports ? 0 : site->listed[number].safe_w;
    report.gpu_count = node->gpu_count;
    report.job_count = 0;
    for (int i = 0; i < node->gpu_count; i++)
        describe_gpu(site, node, i, &report);
    node->report_due_s = site->now_s + report_period_s(node->held_grants.lifetime_s);
    for (int which = 0; which < COORDINATORS && !node->mute; which++)
        network_send_report(site, number, which, &report);
}

/* Returns whether there is news to report. */
static bool follow_grant(struct virtual_site *site, struct virtual_node *node, int i)
{
    struct virtual_gpu *gpu = &node->gpus[i];
    const struct held_grant *held_grant = &node->held_grants.items[i];
    double now_s = clock_reads(site, node->clock);
    bool was_paused = gpu->paused, acts = gpu->setting_w && site->now_s >= gpu->acts_s;

    if (gpu->hung || node->only_reports)
        return false;
    if (acts) {
        site->raises += gpu->setting_w > gpu->limit_w;
        gpu->limit_w = gpu->setting_w;
        gpu->setting_w = 0;
    }
    if (!gpu->setting_w && gpu->limit_w != held_limit_w(held_grant, now_s)) {
        gpu->setting_w = held_limit_w(held_grant, now_s);
        gpu->acts_s = site->now_s + SETTING_S * random_uniform(&site->random);
    } else if (!gpu->setting_w) {
        gpu->stored_w = held_fallback_w(held_grant);
    }

    const struct virtual_job *job = gpu->job < 0 ? NULL : &site->jobs[gpu->job];
    gpu->paused = job && job->claims.pausable && held_grant_pauses(held_grant, now_s) &&
                  (job->steps.slowest_s == 0 || job->steps.barrier.taken);
    return acts || gpu->paused != was_paused;
}

void node_stop(struct virtual_site *site, int number)
{
    struct virtual_node *node = &site->nodes[number];

    for (int i = 0; i < node->gpu_count && node->health == UP; i++) {
        struct virtual_gpu *gpu = &node->gpus[i];

        node->held_grants.items[i].expires_s = 0;
        if (!gpu->hung)
            gpu->limit_w = gpu->stored_w = held_fallback_w(&node->held_grants.items[i]);
        gpu->setting_w = 0;
    }
    if (node->health == UP)
        send_report(site, number);
    node->health = DOWN;
}

static void take_grant(struct virtual_site *site, int number, const struct grant *grant)
{
    struct virtual_node *node = &site->nodes[number];
    struct held_grants before = node->held_grants;

    if (!held_grants_accept(&node->held_grants, grant, clock_reads(site, node->clock))) {
        site->stale_grants++;
        return;
    }
    bool is_news = before.taken.revision != grant->id.revision;
    for (int i = 0; i < node->gpu_count; i++)
        is_news |= before.items[i].granted_w != grant->limit_w[i] ||
                   before.items[i].pause != grant->pause[i];
    if (is_news)
        node->report_due_s = 0;
}

static void run_node(struct virtual_site *site, int number)
{
    struct virtual_node *node = &site->nodes[number];
    bool has_news = false;

    for (int i = 0; i < node->gpu_count; i++)
        has_news |= follow_grant(site, node, i);
    if (has_news || site->now_s >= node->report_due_s - 1e-9)
        send_report(site, number);
}

static double own_time_s(void *self)
{
    const struct virtual_coordinator *coordinator = self;

    return clock_reads(coordinator->site, coordinator->clock);
}

static const struct target_ramp *step_target(void *self)
{
    struct virtual_coordinator *it = self;

    target_ramp_step(&it->ramp, &it->site->curtailments, VIRTUAL_EPOCH_S + it->site->now_s);
    return &it->ramp;
}

/* Only one may grant at a time, and for its first lifetime no limit above those that it found. */
static void send_grant(void *self, int node, const struct grant *grant)
{
    struct virtual_coordinator *sender = self;
    struct virtual_site *site = sender->site;
    const struct node_state *state = &sender->coordinator.states[node];

    assert_int_equal(site->stored.record.holder, sender->election.self);
    for (int i = 0; i < grant->gpu_count; i++) {
        assert_in_range(grant->limit_w[i], LEAST_W, site->stored.bounds[node].bound_w[i]);
        if (grant->id.serial == 1)
            sender->ceilings_w[node][i] = state->report.gpus[i].ceiling_w;
        if (site->now_s - sender->term_began_s < 0.98 * site->lifetime_s)
            assert_in_range(grant->limit_w[i], LEAST_W, sender->ceilings_w[node][i]);
    }
    if (!sender->cut_off)
        network_send_grant(site, node, grant);
}

void coordinator_start(struct virtual_site *site, int which)
{
    struct virtual_coordinator *it = &site->coordinators[which];
    struct error error;

    coordinator_kill(site, which);
    *it = (struct virtual_coordinator){
        .site = site,
        .clock = draw_clock(site),
        .coordinator = {&site->site, &site->terms, site->lifetime_s, site->ramp_w_per_s,
                        .role = site->observes ? OBSERVING : STANDING_BY,
                        .others.terms = site->meter_terms},
        .election = {&it->coordinator,
                     {it, own_time_s, step_target, store_read, store_write, send_grant},
                     .self = 1 + random_below(&site->random, INT32_MAX - 1)},
        .ramp = {site->limits[SITE].power_w, .ramp_w_per_s = site->ramp_w_per_s},
        .log = {.window_s = 1},
    };
    assert_ok(coordinator_open(&it->coordinator, &error) && election_open(&it->election, &error),
              &error);
}

void coordinator_kill(struct virtual_site *site, int which)
{
    coordinator_close(&site->coordinators[which].coordinator);
    site->coordinators[which].health = DOWN;
}

struct virtual_coordinator *virtual_leader(struct virtual_site *site)
{
    for (int which = 0; which < COORDINATORS; which++)
        if (site->coordinators[which].health == UP &&
            election_holds(&site->coordinators[which].election))
            return &site->coordinators[which];
    return NULL;
}

static void run_coordinator(struct virtual_site *site, struct virtual_coordinator *it)
{
    coordinator_hold_ramp(&it->coordinator, &it->ramp, own_time_s(it));

    double at_s = VIRTUAL_EPOCH_S + site->now_s;
    struct error error;

    virtual_meters_ask(site, &it->coordinator);
    if (it->coordinator.role != LEADING)
        it->term_began_s = site->now_s;
    assert_ok(election_round(&it->election, &error), &error);
    site->takeovers += it->coordinator.revision > it->term;
    it->term = it->coordinator.revision;
    if (it->coordinator.role != STANDING_BY)
        compliance_log_add(&it->log, site_sample_of(&it->coordinator, own_time_s(it), at_s),
                           &site->curtailments);
}

/* A packet for a frozen party stays queued. Returns whether the packet was consumed. */
static bool deliver(struct virtual_site *site, const struct packet *packet)
{
    if (packet->coordinator < 0) {
        const struct virtual_node *node = &site->nodes[packet->node];

        if (node->health == UP && !node->deaf)
            take_grant(site, packet->node, &packet->grant);
        return node->health != FROZEN;
    }
    struct virtual_coordinator *it = &site->coordinators[packet->coordinator];
    if (it->health == UP && !it->cut_off)
        coordinator_receive(&it->coordinator, packet->node, packet->report, own_time_s(it));
    return it->health != FROZEN;
}

static double add_limits_w(const struct virtual_site *site, int limit, bool with_stated)
{
    double sum_w = 0;

    for (int node = 0; node < site->site.names.count; node++) {
        double node_w = with_stated ? site->listed[node].other_w : 0;

        for (int gpu = 0; gpu < site->nodes[node].gpu_count; gpu++)
            node_w += site->nodes[node].gpus[gpu].limit_w;
        FOR_LIMITS_OF_NODE(&site->site, node, i)
            sum_w += i == limit ? node_w : 0;
    }
    return sum_w;
}

double virtual_limits_w(const struct virtual_site *site, int limit)
{
    return add_limits_w(site, limit, true);
}

double virtual_draw_w(const struct virtual_site *site)
{
    return virtual_load_w(site, SITE);
}

/* What GPUs that cannot be cut hold above their safe shares, which a meter may have freed. */
static double find_excused_w(struct virtual_site *site, int limit)
{
    double sum_w = 0;

    for (int number = 0; number < site->site.names.count; number++) {
        struct virtual_node *node = &site->nodes[number];

        for (struct virtual_gpu *gpu = node->gpus; gpu < node->gpus + node->gpu_count; gpu++) {
            double above_w = gpu->limit_w - site->listed[number].safe_w / node->gpu_count;

            if (node->health != UP || gpu->hung)
                gpu->excused_until_s = site->now_s + site->lifetime_s;
            FOR_LIMITS_OF_NODE(&site->site, number, i)
                sum_w += i == limit && site->now_s < gpu->excused_until_s ? greater(above_w, 0) : 0;
        }
    }
    return sum_w;
}

static void check_metered_limit(struct virtual_site *site, const struct virtual_coordinator *leader,
                                int limit)
{
    const struct virtual_meter *meter = &site->meters[limit];
    double limit_w = site->limits[limit].power_w, other_w = virtual_other_w(site, limit);
    double gpus_w = add_limits_w(site, limit, false), excused_w = find_excused_w(site, limit);
    double faulty_s = meter->period_s > 0 ? site->now_s - meter->sound_s : 0;

    assert_between(gpus_w + other_w, 0, limit_w + excused_w);
    if (leader)
        assert_between(other_w, 0, leader->coordinator.others.counted_w[limit] + 1e-6);
    if (faulty_s > meter_lag_s(site->meter_terms) + REPORT_DELAY_S + 2 * site->lifetime_s)
        assert_between(virtual_limits_w(site, limit), 0, limit_w + excused_w);
    site->freed_ticks += virtual_limits_w(site, limit) > limit_w;
    site->excused_ticks += gpus_w + other_w > limit_w;
}

/* What a leader counts must be an upper bound too, since that is what a cut relies on. */
static void check_guarantee(struct virtual_site *site)
{
    const struct virtual_coordinator *leader = virtual_leader(site);

    for (int limit = 0; limit < site->site.limit_count && !site->observes; limit++)
        if (site->meter_terms.age_s > 0)
            check_metered_limit(site, leader, limit);
        else
            assert_between(virtual_limits_w(site, limit), 0, site->limits[limit].power_w);
    if (leader)
        assert_between(add_limits_w(site, SITE, false) + leader->coordinator.others.counted_w[SITE],
                       0, coordinator_committed_w(&leader->coordinator) + 1e-6);
}

void virtual_site_run(struct virtual_site *site, double seconds)
{
    for (long ticks = lround(seconds / site->tick_s); ticks > 0; ticks--) {
        site->now_s += site->tick_s;
        network_deliver(site, deliver);
        for (int job = 0; job < VIRTUAL_JOBS_MAX; job++)
            if (site->jobs[job].steps.slowest_s > 0)
                virtual_steps_run(site, job);
        virtual_meters_run(site);
        for (int node = 0; node < site->site.names.count; node++)
            if (site->nodes[node].health == UP)
                run_node(site, node);
        network_deliver(site, deliver);
        for (int which = 0; which < COORDINATORS; which++)
            if (site->coordinators[which].health == UP)
                run_coordinator(site, &site->coordinators[which]);
        check_guarantee(site);
    }
}

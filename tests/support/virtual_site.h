/*
 * A live site in virtual time: the real coordinators and nodes' grants, on a network, a store and
 * nodes that fail on demand. Each party has a clock of its own.
 */
#pragma once

#include "support/support.h"

#include "base/random.h"
#include "site/compliance_log.h"
#include "site/election.h"
#include "site/grant.h"

enum { VIRTUAL_NODES_MAX = 48, VIRTUAL_JOBS_MAX = 8, COORDINATORS = 2, PACKETS_MAX = 2048 };
enum { LEAST_W = 100, TOP_W = 400, IDLE_W = 60 };

#define VIRTUAL_EPOCH_S 1.8e9

struct virtual_job {
    struct job_claims claims; /* as it tells its daemons */
    struct power_curve draws; /* its true power against its limit; without points, `demand_w` */
    double demand_w;
};

struct own_clock {
    double offset_s, rate;
};

struct virtual_gpu {
    int job; /* -1 for none */
    int limit_w, stored_w;
    int setting_w; /* a call that is under way, or 0 */
    double acts_s;
    bool hung, paused;
};

enum health { UP, DOWN, FROZEN };

struct virtual_node {
    enum health health;
    bool mute, deaf;
    bool only_reports;
    struct own_clock clock;
    int gpu_count;
    struct virtual_gpu gpus[NODE_GPUS_MAX];
    struct held_grants held_grants;
    double report_due_s;
};

struct virtual_coordinator {
    struct virtual_site *site;
    enum health health;
    bool cut_off;
    struct own_clock clock;
    struct coordinator coordinator;
    struct election election;
    struct target_ramp ramp;
    struct compliance_log log;
    long term;
    double term_began_s;
    int ceilings_w[VIRTUAL_NODES_MAX][NODE_GPUS_MAX]; /* as it first found them in this term */
};

/* Set the first group, and then call `virtual_site_open`. */
struct virtual_site {
    struct site site;
    struct job_terms terms;
    struct curtailments curtailments;
    double lifetime_s, tick_s, ramp_w_per_s;
    bool observes;
    struct virtual_job jobs[VIRTUAL_JOBS_MAX];
    struct virtual_node nodes[VIRTUAL_NODES_MAX];
    struct random random;

    double fault_rate; /* the chance that a message or a write goes wrong in some way */
    bool broker_down;

    double now_s;
    struct fleet_limit limits[8];
    struct site_node listed[VIRTUAL_NODES_MAX];
    struct virtual_coordinator coordinators[COORDINATORS];
    struct stored_leader_record {
        struct leader_record record;
        struct node_bounds bounds[VIRTUAL_NODES_MAX];
    } stored, delayed;
    struct packet *packets;
    int packet_count;
    long takeovers, raises, stale_grants;
};

/* Every node has `gpus` idle GPUs. Only the first coordinator is started. */
struct virtual_site *virtual_site_create(int nodes, int gpus, double safe_w, double other_w,
                                         double budget_w, uint64_t seed);
void virtual_site_open(struct virtual_site *site);
void virtual_site_free(struct virtual_site *site);

/* Fails the test at any tick in which the limits in force break the guarantee. */
void virtual_site_run(struct virtual_site *site, double seconds);

void node_start(struct virtual_site *site, int number);
void node_stop(struct virtual_site *site, int number); /* cleanly; to kill it, set its health */
void coordinator_start(struct virtual_site *site, int which);
void coordinator_kill(struct virtual_site *site, int which);

/* The one that holds the leader record, or NULL. */
struct virtual_coordinator *virtual_leader(struct virtual_site *site);

/* These include the other loads. */
double virtual_limits_w(const struct virtual_site *site, int limit);
double virtual_draw_w(const struct virtual_site *site);

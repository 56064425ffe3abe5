/*
 * A live site in virtual time: the real coordinators and nodes' grants, on a network, a store and
 * nodes that fail on demand. Each party has a clock of its own.
 */
#pragma once

#include "support/support.h"

#include "base/random.h"
#include "policy/pause_barrier.h"
#include "site/compliance_log.h"
#include "site/election.h"
#include "site/grant.h"

enum { VIRTUAL_NODES_MAX = 48, VIRTUAL_JOBS_MAX = 8, COORDINATORS = 2, PACKETS_MAX = 2048 };
enum { VIRTUAL_LIMITS_MAX = 8 };
enum { LEAST_W = 100, TOP_W = 400, IDLE_W = 60 };

#define VIRTUAL_EPOCH_S 1.8e9

struct virtual_job {
    struct job_claims claims; /* as it tells its daemons */
    struct power_curve draws; /* its true power against its limit; without points, `demand_w` */
    double demand_w;
    double paused_w; /* 0 for IDLE_W */

    /* Without steps, it pauses at once. See virtual_steps.c. */
    struct virtual_steps {
        double slowest_s; /* at full speed; each step takes from half of this to all of it */
        double queued;    /* the steps by which its hosts run ahead of its GPUs */
        double exponent;  /* its speed is that power of its share of the dynamic power */

        double done, this_s, speed;
        long begun, shut_before;
        double shuts_s; /* when the order for the barrier's step arrives */
        struct pause_barrier barrier;
        struct stop_timer timer;
    } steps;
};

/* A node's true other load is at most what its row states. */
struct wander {
    double depth, period_s; /* it swings down by that share */
    double idle_share;      /* and falls by this one with its GPUs idle */
};

enum meter_fault {
    SOUND,
    FROZEN_READING,
    NO_ANSWER,
    LOST_PART,
    REPEATED_PART,
    NOT_A_NUMBER,
    ZERO,
    IN_KILOWATTS,
    IN_MILLIWATTS,
    METER_FAULTS
};

struct virtual_meter {
    double period_s; /* 0 if the limit has none. Each reading is shown one period late */
    enum meter_fault fault;
    double taken_w, shown_w, due_s;
    double sound_s; /* when it last had no fault */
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
    double excused_until_s; /* it could not follow grants a lifetime before this */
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
    struct wander wander;
    struct meter_terms meter_terms;
    struct virtual_meter meters[VIRTUAL_LIMITS_MAX];
    struct random random;

    double fault_rate; /* the chance that a message or a write goes wrong in some way */
    bool broker_down;

    double now_s;
    struct fleet_limit limits[VIRTUAL_LIMITS_MAX];
    struct site_node listed[VIRTUAL_NODES_MAX];
    struct virtual_coordinator coordinators[COORDINATORS];
    struct stored_leader_record {
        struct leader_record record;
        struct node_bounds bounds[VIRTUAL_NODES_MAX];
        struct meter_record meters[VIRTUAL_LIMITS_MAX];
    } stored, delayed;
    struct packet *packets;
    int packet_count;
    long takeovers, raises, stale_grants;
    long freed_ticks, excused_ticks; /* in which meters gave GPUs more; and a limit was broken */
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

/* The first has the other loads as stated, and the second as they are. */
double virtual_limits_w(const struct virtual_site *site, int limit);
double virtual_draw_w(const struct virtual_site *site);

/* The rest is for the files that make up the site. */
double virtual_gpu_draw_w(const struct virtual_site *site, const struct virtual_gpu *gpu);
double virtual_other_w(const struct virtual_site *site, int limit);
double virtual_load_w(const struct virtual_site *site, int limit);
void virtual_meters_run(struct virtual_site *site);
void virtual_meters_ask(const struct virtual_site *site, struct coordinator *coordinator);
void virtual_steps_run(struct virtual_site *site, int number);

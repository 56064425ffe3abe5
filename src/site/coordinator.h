/*
 * Shares a live site's power among its jobs, and keeps the guarantee: the limits in force never add
 * up to more than the budget. It is told the time and the reports, and sends nothing itself.
 *
 * In each round: plan; write the leader record if a bound has risen or its renewal is due; and then
 * grant. Every increase is counted and recorded before it is sent to a node, so a leader that takes
 * over knows the most that each node may hold, even one that it never gets a report from.
 */
#pragma once

#include "site/other_loads.h"
#include "site/pausing.h"
#include "site/sharing.h"

enum coordinator_role { STANDING_BY, LEADING, OBSERVING };

/* Initialise the first five fields and any terms for meters, and zero the rest. */
struct coordinator {
    const struct site *site;
    const struct job_terms *terms;
    double lifetime_s;   /* a grant's lifetime */
    double ramp_w_per_s; /* may be INFINITY */
    enum coordinator_role role;
    struct other_loads others;

    struct arena arena;
    struct node_state *states; /* by node */
    bool *movable;
    double *limits_w, *loads_w; /* by limit; the first of these is the target */
    long revision;              /* of the leader record when it became leader; else 0 */
    double raises_from_s;
    bool in_event;        /* a grid event is in force */
    double event_began_s; /* by this coordinator's clock */

    struct job_list list;
    struct pause_plan pauses;
    bool broke_floors;
    double shared_s;
    double lowest_w; /* the target's, as far ahead as pauses look, when power was last shared */
    struct ended_jobs ended;
};

/* Close it even if this fails. */
bool coordinator_open(struct coordinator *coordinator, struct error *error);
void coordinator_close(struct coordinator *coordinator);

void coordinator_receive(struct coordinator *coordinator, int node,
                         const struct node_report *report, double now_s);

/* What one leader leaves to the next. */
struct handover {
    struct node_bounds *bounds;  /* by node */
    struct meter_record *meters; /* by limit */
};

void coordinator_hand_over(const struct coordinator *coordinator, struct handover handover);

/* No limit rises for `wait_s`, by when all earlier grants have expired. */
void coordinator_lead(struct coordinator *coordinator, long revision, struct handover handover,
                      double wait_s, double now_s);
void coordinator_stand_by(struct coordinator *coordinator);

/*
 * Stops the target from ramping up while no limit may rise, so it later starts from the load. One
 * without a ramp is kept from falling early while jobs are still stopping.
 */
void coordinator_hold_ramp(const struct coordinator *coordinator, struct target_ramp *ramp,
                           double now_s);

bool coordinator_plan(struct coordinator *coordinator, const struct target_ramp *target,
                      double now_s, struct error *error);

bool coordinator_needs_record(const struct coordinator *coordinator);

/* Call after each attempt to write the nodes' bounds, with no report or plan in between. */
void coordinator_note_record(struct coordinator *coordinator, bool written);

/* Returns whether a node is due a grant. Call only while election_holds() is true. */
bool coordinator_grant(struct coordinator *coordinator, int node, double now_s,
                       struct grant *grant);

/* Whether any node has reported simulated GPUs. */
bool coordinator_is_simulated(const struct coordinator *coordinator);

/* The sum of all bounds and other loads, as of the last plan. */
static inline double coordinator_committed_w(const struct coordinator *coordinator)
{
    return coordinator->loads_w[SITE];
}

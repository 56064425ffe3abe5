/*
 * Shares a live site's power among its jobs, and keeps the guarantee: the limits in force never add
 * up to more than the budget. It is told the time and the reports, and sends nothing itself.
 *
 * In each round: plan; write the record if that is needed or the leader record is due; and then
 * grant. Whatever is to rise is counted and recorded before any node hears of it, so a leader that
 * takes over knows the most that each node may hold, even one that it never hears from.
 */
#pragma once

#include "site/curtailment.h"
#include "site/sharing.h"
#include "site/throughput_loss.h"

enum office { STANDING_BY, LEADING, OBSERVING };

/* Start with the first five. */
struct coordinator {
    const struct site *site;
    const struct job_terms *terms;
    double lifetime_s;   /* a grant's lifetime */
    double ramp_w_per_s; /* may be INFINITY */
    enum office office;

    struct arena arena;
    struct tab *tabs; /* by node */
    bool *movable;
    double *limits_w, *loads_w; /* by limit; the first of these is the target */
    long revision;              /* of the leader record, as this term began; 0 without one */
    double raises_from_s;

    struct roll roll;
    struct shortage shortage;
    double shared_s;
    struct departures departures;
};

/* Close it even if this fails. */
bool coordinator_open(struct coordinator *coordinator, struct error *error);
void coordinator_close(struct coordinator *coordinator);

void coordinator_hear(struct coordinator *coordinator, int node, const struct node_report *report,
                      double now_s);

/* `records` are by node. Nothing rises for `wait_s`: the last leader's grant lifetime, or ours. */
void coordinator_take_office(struct coordinator *coordinator, long revision,
                             const struct bounds_record *records, double wait_s, double now_s);
void coordinator_stand_by(struct coordinator *coordinator);

/* Keeps a ramp from running on while nothing may rise, so that it starts where the site is. */
void coordinator_restrain(const struct coordinator *coordinator, struct follower *follower,
                          double now_s);

bool coordinator_plan(struct coordinator *coordinator, double target_w, double now_s,
                      struct error *error);

bool coordinator_needs_record(const struct coordinator *coordinator);

/* Call after each attempt to write the tabs' bounds, with nothing heard or planned in between. */
void coordinator_note_record(struct coordinator *coordinator, bool written);

/* Returns whether a node is due a grant. Ask only while the leader record is sure to be held. */
bool coordinator_grant(struct coordinator *coordinator, int node, double now_s,
                       struct grant *grant);

/* The sum of all bounds and other loads, as of the last plan. */
static inline double coordinator_committed_w(const struct coordinator *coordinator)
{
    return coordinator->loads_w[SITE];
}

/*
 * Elects a site's leading coordinator through the leader record: one record in a store that can
 * compare and swap. The leader keeps rewriting it, with every node's bounds. A standby that sees it
 * unchanged for `holds_s` writes its own identity there, and leads from those bounds.
 *
 * Each coordinator uses its own clock. The leader stops granting a little before any standby could
 * start.
 */
#pragma once

#include "site/coordinator.h"

struct leader_record {
    long revision; /* in the store; 0 if there is no record */
    long origin;   /* added to the revision in grants, to outrank those of a lost store */
    long holder;
    double holds_s;    /* how long the holder leads; 0 once it has resigned */
    double lifetime_s; /* the longest lifetime of any grant that may still be in force */
    struct handover handover;
};

/* Access to the clock, the target, the store and the nodes. Tests supply their own. */
struct election_io {
    void *self;
    double (*now_s)(void *self);

    /* Called once in each round, after any takeover, which may have changed the site's terms. */
    const struct target_ramp *(*step_target)(void *self);

    /* Fills `record->handover` only if `with_bounds` is set, as it is just before a takeover. */
    bool (*read)(void *self, struct leader_record *record, bool with_bounds, struct error *error);

    /* Succeeds only if the store still has `record->revision`, and then updates that field. */
    bool (*write)(void *self, struct leader_record *record, struct error *error);
    void (*send)(void *self, int node, const struct grant *grant);
};

/* Initialise the first three fields, and zero the rest. */
struct election {
    struct coordinator *coordinator;
    struct election_io io;
    long self; /* random, and not 0 */

    struct leader_record record; /* as last read or written */
    double seen_s, tried_s;      /* when that revision was first seen, and the store last asked */
    double holds_until_s;
    bool in_doubt;        /* the latest write may or may not have taken effect */
    struct error trouble; /* with the store; empty if its latest answer was good */
};

bool election_open(struct election *election, struct error *error);

/* Call several times a second. An error from the store only sets `trouble`. */
bool election_round(struct election *election, struct error *error);

/* Makes a leader write in its next round, unless the store is in trouble. */
void election_renew_soon(struct election *election);

/* Whether it leads, and no other can. */
bool election_holds(const struct election *election);

/* Lets a standby take over at once. */
void election_end(struct election *election);

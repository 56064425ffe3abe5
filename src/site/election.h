/*
 * Runs a coordinator under its site's leader record: one record in a store that can compare and
 * swap. The leader writes it again and again, with every node's bounds. A standby that sees it stay
 * the same for as long as it says writes its own name there, and leads on from those bounds.
 *
 * Each goes by its own clock. The leader stops granting a little before any standby could start.
 */
#pragma once

#include "site/coordinator.h"

struct leader_record {
    long revision; /* in the store; 0 if there is no record */
    long origin;   /* added to it for grants, so that a store made anew does not count backwards */
    long holder;
    double holds_s;    /* 0 once it has been given up */
    double lifetime_s; /* the longest that grants under it, or still out before it, last */
    struct bounds_record *records; /* by node */
};

/* The store and the way to the nodes. Tests supply their own. */
struct site_ports {
    void *self;
    double (*now_s)(void *self);

    /* Fills the records only if they are wanted. */
    bool (*read)(void *self, struct leader_record *leader_record, bool with_records,
                 struct error *error);

    /* Succeeds only if the store still has `leader_record->revision`, which then becomes the new
     * one. */
    bool (*write)(void *self, struct leader_record *leader_record, struct error *error);
    void (*send)(void *self, int node, const struct grant *grant);
};

/* Start with the first three. */
struct election {
    struct coordinator *coordinator;
    struct site_ports ports;
    long self; /* random, and not 0 */

    struct leader_record leader_record; /* as last read or written */
    double seen_s, tried_s; /* when that revision was first seen, and the store last asked */
    double holds_until_s;
    bool in_doubt;        /* the latest write may or may not have taken effect */
    struct error trouble; /* with the store; empty if its latest answer was good */
};

bool election_open(struct election *election, struct error *error);

/* Call several times a second. Trouble with the store is no failure. */
bool election_round(struct election *election, double target_w, struct error *error);

/* Whether it leads, and no other can. */
bool election_holds(const struct election *election);

/* Lets a standby take over at once. */
void election_end(struct election *election);

#include "site/election.h"

#include <math.h>

/* `holds_s` in grant lifetimes: short enough for a standby to renew grants before they expire. */
#define LEADER_RECORD_SHARE 0.5

/* Shares of `holds_s`: between renewals, and for which the leader goes on granting. */
#define RENEWAL 0.2
#define TRUSTED 0.9 /* which allows for clocks that run at different rates */

static double now_of(const struct election *election)
{
    return election->io.now_s(election->io.self);
}

static double holds_s_of(const struct election *election)
{
    return LEADER_RECORD_SHARE * election->coordinator->lifetime_s;
}

bool election_open(struct election *election, struct error *error)
{
    struct coordinator *coordinator = election->coordinator;

    election->tried_s = election->holds_until_s = -INFINITY;
    election->record.handover = (struct handover){
        NEW(&coordinator->arena, struct node_bounds, coordinator->site->names.count),
        NEW(&coordinator->arena, struct meter_record, coordinator->site->limit_count)};
    return !coordinator->arena.failed || fail_memory(error);
}

bool election_holds(const struct election *election)
{
    return election->coordinator->role == LEADING && now_of(election) < election->holds_until_s;
}

static bool load_record(struct election *election, bool with_bounds)
{
    long known = election->record.revision;

    if (!election->io.read(election->io.self, &election->record, with_bounds, &election->trouble))
        return false;
    if (election->record.revision != known)
        election->seen_s = now_of(election);
    if (election->record.holder != election->self)
        coordinator_stand_by(election->coordinator);
    election->in_doubt = false;
    *election->trouble.text = '\0';
    return true;
}

static bool store_record(struct election *election, double holds_s)
{
    struct leader_record record = election->record;
    double asked_s = now_of(election);

    record.holder = election->self;
    record.holds_s = holds_s;
    election->in_doubt = !election->io.write(election->io.self, &record, &election->trouble);
    if (election->in_doubt)
        return false;
    election->record = record;
    election->holds_until_s = asked_s + TRUSTED * holds_s;
    *election->trouble.text = '\0';
    return true;
}

static bool is_free(const struct election *election)
{
    return election->record.revision == 0 || election->record.holder == election->self ||
           now_of(election) - election->seen_s >= election->record.holds_s;
}

/* The first write leaves the last leader's bounds as they are. */
static void try_to_lead(struct election *election)
{
    struct coordinator *coordinator = election->coordinator;
    struct leader_record *record = &election->record;

    if (!load_record(election, false) || !is_free(election) || !load_record(election, true) ||
        !is_free(election))
        return;
    record->lifetime_s = greater(record->lifetime_s, coordinator->lifetime_s);
    if (store_record(election, holds_s_of(election)))
        coordinator_lead(coordinator, record->origin + record->revision, record->handover,
                         record->lifetime_s, now_of(election));
}

static void renew(struct election *election, double holds_s)
{
    struct coordinator *coordinator = election->coordinator;

    if ((election->in_doubt && !load_record(election, false)) || coordinator->role != LEADING)
        return;
    coordinator_hand_over(coordinator, election->record.handover);
    if (now_of(election) >= coordinator->raises_from_s)
        election->record.lifetime_s = coordinator->lifetime_s;
    coordinator_note_record(coordinator, store_record(election, holds_s));
}

static void send_grants(struct election *election)
{
    struct coordinator *coordinator = election->coordinator;
    double now_s = now_of(election);
    struct grant grant;

    for (int node = 0; node < coordinator->site->names.count; node++)
        if (coordinator_grant(coordinator, node, now_s, &grant))
            election->io.send(election->io.self, node, &grant);
}

bool election_round(struct election *election, struct error *error)
{
    struct coordinator *coordinator = election->coordinator;
    bool is_due = now_of(election) - election->tried_s >= RENEWAL * holds_s_of(election);

    if (is_due)
        election->tried_s = now_of(election);
    if (is_due && coordinator->role == STANDING_BY)
        try_to_lead(election);

    const struct target_ramp *target = election->io.step_target(election->io.self);
    if (!coordinator_plan(coordinator, target, now_of(election), error))
        return false;
    if (coordinator->role == LEADING &&
        (is_due || (!election->in_doubt && coordinator_needs_record(coordinator))))
        renew(election, holds_s_of(election));
    if (election_holds(election))
        send_grants(election);
    return true;
}

void election_renew_soon(struct election *election)
{
    if (election->coordinator->role == LEADING && !election->in_doubt)
        election->tried_s = -INFINITY;
}

void election_end(struct election *election)
{
    if (election->coordinator->role == LEADING)
        renew(election, 0);
    election->holds_until_s = -INFINITY;
}

#include "site/election.h"

#include <math.h>

/* Of a grant's lifetime, so that a standby renews grants before they expire. */
#define LEADER_RECORD_SHARE 0.5

/* Of the leader record. */
#define RENEWAL 0.2
#define TRUSTED 0.9 /* which allows for clocks that run at different rates */

static double now_of(const struct election *election)
{
    return election->ports.now_s(election->ports.self);
}

static double holds_s_of(const struct election *election)
{
    return LEADER_RECORD_SHARE * election->coordinator->lifetime_s;
}

bool election_open(struct election *election, struct error *error)
{
    struct coordinator *coordinator = election->coordinator;

    election->tried_s = election->holds_until_s = -INFINITY;
    election->leader_record.records =
        NEW(&coordinator->arena, struct bounds_record, coordinator->site->names.count);
    return election->leader_record.records || fail_memory(error);
}

bool election_holds(const struct election *election)
{
    return election->coordinator->office == LEADING && now_of(election) < election->holds_until_s;
}

static bool read_leader_record(struct election *election, bool with_records)
{
    long known = election->leader_record.revision;

    if (!election->ports.read(election->ports.self, &election->leader_record, with_records,
                              &election->trouble))
        return false;
    if (election->leader_record.revision != known)
        election->seen_s = now_of(election);
    if (election->leader_record.holder != election->self)
        coordinator_stand_by(election->coordinator);
    election->in_doubt = false;
    *election->trouble.text = '\0';
    return true;
}

static bool write_leader_record(struct election *election, double holds_s)
{
    struct leader_record leader_record = election->leader_record;
    double asked_s = now_of(election);

    leader_record.holder = election->self;
    leader_record.holds_s = holds_s;
    election->in_doubt =
        !election->ports.write(election->ports.self, &leader_record, &election->trouble);
    if (election->in_doubt)
        return false;
    election->leader_record = leader_record;
    election->holds_until_s = asked_s + TRUSTED * holds_s;
    *election->trouble.text = '\0';
    return true;
}

static bool is_free(const struct election *election)
{
    return election->leader_record.revision == 0 ||
           election->leader_record.holder == election->self ||
           now_of(election) - election->seen_s >= election->leader_record.holds_s;
}

/* The first write leaves the last leader's bounds as they are. */
static void stand(struct election *election)
{
    struct coordinator *coordinator = election->coordinator;
    struct leader_record *leader_record = &election->leader_record;

    if (!read_leader_record(election, false) || !is_free(election) ||
        !read_leader_record(election, true) || !is_free(election))
        return;
    leader_record->lifetime_s = greater(leader_record->lifetime_s, coordinator->lifetime_s);
    if (write_leader_record(election, holds_s_of(election)))
        coordinator_take_office(coordinator, leader_record->origin + leader_record->revision,
                                leader_record->records, leader_record->lifetime_s,
                                now_of(election));
}

static void renew(struct election *election, double holds_s)
{
    struct coordinator *coordinator = election->coordinator;

    if ((election->in_doubt && !read_leader_record(election, false)) ||
        coordinator->office != LEADING)
        return;
    for (int node = 0; node < coordinator->site->names.count; node++)
        election->leader_record.records[node] = coordinator->tabs[node].bounds;
    if (now_of(election) >= coordinator->raises_from_s)
        election->leader_record.lifetime_s = coordinator->lifetime_s;
    coordinator_note_record(coordinator, write_leader_record(election, holds_s));
}

static void send_grants(struct election *election)
{
    struct coordinator *coordinator = election->coordinator;
    double now_s = now_of(election);
    struct grant grant;

    for (int node = 0; node < coordinator->site->names.count; node++)
        if (coordinator_grant(coordinator, node, now_s, &grant))
            election->ports.send(election->ports.self, node, &grant);
}

bool election_round(struct election *election, double target_w, struct error *error)
{
    struct coordinator *coordinator = election->coordinator;
    bool is_due = now_of(election) - election->tried_s >= RENEWAL * holds_s_of(election);

    if (is_due)
        election->tried_s = now_of(election);
    if (is_due && coordinator->office == STANDING_BY)
        stand(election);
    if (!coordinator_plan(coordinator, target_w, now_of(election), error))
        return false;
    if (coordinator->office == LEADING &&
        (is_due || (!election->in_doubt && coordinator_needs_record(coordinator))))
        renew(election, holds_s_of(election));
    if (election_holds(election))
        send_grants(election);
    return true;
}

void election_end(struct election *election)
{
    if (election->coordinator->office == LEADING)
        renew(election, 0);
    election->holds_until_s = -INFINITY;
}

#include "fleet/reign.h"

#include <math.h>

/* Of a grant's lifetime, so that a standby renews grants before they expire. */
#define MANDATE_SHARE 0.5

/* Of the mandate. */
#define RENEWAL 0.2
#define TRUSTED 0.9 /* which allows for clocks that run at different rates */

static double now_of(const struct reign *reign)
{
    return reign->ports.now_s(reign->ports.self);
}

static double holds_s_of(const struct reign *reign)
{
    return MANDATE_SHARE * reign->coordinator->lifetime_s;
}

bool reign_open(struct reign *reign, struct error *error)
{
    struct coordinator *coordinator = reign->coordinator;

    reign->tried_s = reign->holds_until_s = -INFINITY;
    reign->mandate.records =
        NEW(&coordinator->arena, struct bounds_record, coordinator->site->names.count);
    return reign->mandate.records || fail_memory(error);
}

bool reign_holds(const struct reign *reign)
{
    return reign->coordinator->office == LEADING && now_of(reign) < reign->holds_until_s;
}

static bool read_mandate(struct reign *reign, bool with_records)
{
    long known = reign->mandate.revision;

    if (!reign->ports.read(reign->ports.self, &reign->mandate, with_records, &reign->trouble))
        return false;
    if (reign->mandate.revision != known)
        reign->seen_s = now_of(reign);
    if (reign->mandate.holder != reign->self)
        coordinator_stand_by(reign->coordinator);
    reign->in_doubt = false;
    *reign->trouble.text = '\0';
    return true;
}

static bool write_mandate(struct reign *reign, double holds_s)
{
    struct mandate mandate = reign->mandate;
    double asked_s = now_of(reign);

    mandate.holder = reign->self;
    mandate.holds_s = holds_s;
    reign->in_doubt = !reign->ports.write(reign->ports.self, &mandate, &reign->trouble);
    if (reign->in_doubt)
        return false;
    reign->mandate = mandate;
    reign->holds_until_s = asked_s + TRUSTED * holds_s;
    *reign->trouble.text = '\0';
    return true;
}

static bool is_free(const struct reign *reign)
{
    return reign->mandate.revision == 0 || reign->mandate.holder == reign->self ||
           now_of(reign) - reign->seen_s >= reign->mandate.holds_s;
}

/* The first write leaves the last leader's bounds as they are. */
static void stand(struct reign *reign)
{
    struct coordinator *coordinator = reign->coordinator;
    struct mandate *mandate = &reign->mandate;

    if (!read_mandate(reign, false) || !is_free(reign) || !read_mandate(reign, true) ||
        !is_free(reign))
        return;
    mandate->lifetime_s = greater(mandate->lifetime_s, coordinator->lifetime_s);
    if (write_mandate(reign, holds_s_of(reign)))
        coordinator_take_office(coordinator, mandate->origin + mandate->revision, mandate->records,
                                mandate->lifetime_s, now_of(reign));
}

static void renew(struct reign *reign, double holds_s)
{
    struct coordinator *coordinator = reign->coordinator;

    if ((reign->in_doubt && !read_mandate(reign, false)) || coordinator->office != LEADING)
        return;
    for (int node = 0; node < coordinator->site->names.count; node++)
        reign->mandate.records[node] = coordinator->tabs[node].bounds;
    if (now_of(reign) >= coordinator->raises_from_s)
        reign->mandate.lifetime_s = coordinator->lifetime_s;
    coordinator_note_record(coordinator, write_mandate(reign, holds_s));
}

static void send_grants(struct reign *reign)
{
    struct coordinator *coordinator = reign->coordinator;
    double now_s = now_of(reign);
    struct grant grant;

    for (int node = 0; node < coordinator->site->names.count; node++)
        if (coordinator_grant(coordinator, node, now_s, &grant))
            reign->ports.send(reign->ports.self, node, &grant);
}

bool reign_round(struct reign *reign, double target_w, struct error *error)
{
    struct coordinator *coordinator = reign->coordinator;
    bool is_due = now_of(reign) - reign->tried_s >= RENEWAL * holds_s_of(reign);

    if (is_due)
        reign->tried_s = now_of(reign);
    if (is_due && coordinator->office == STANDING_BY)
        stand(reign);
    if (!coordinator_plan(coordinator, target_w, now_of(reign), error))
        return false;
    if (coordinator->office == LEADING &&
        (is_due || (!reign->in_doubt && coordinator_needs_record(coordinator))))
        renew(reign, holds_s_of(reign));
    if (reign_holds(reign))
        send_grants(reign);
    return true;
}

void reign_end(struct reign *reign)
{
    if (reign->coordinator->office == LEADING)
        renew(reign, 0);
    reign->holds_until_s = -INFINITY;
}

#include "daemon/lease.h"

#include "base/clock.h"
#include "wire/requests.h"

/* A holder may be restoring its GPU, or be dying with the lock still in its hand. */
enum { CLAIM_TRIES = 25 };
#define CLAIM_PAUSE_S 0.02

/* One failure does not stop the rest. */
static bool restore(const struct device *device, struct changes changes, struct claim *claim,
                    struct error *error)
{
    unsigned limit_mw, least_mw;
    bool restored = true;

    if (changes.found_limit_mw &&
        !(device_read_limit(device, &limit_mw, &least_mw, error) &&
          limit_mw == changes.found_limit_mw) &&
        device_set_limit(device, changes.found_limit_mw, error) != CHANGE_MADE) {
        error_prefix(error, "%s may still have a lowered power limit", device->uuid);
        restored = false;
    }
    if (changes.clock && device_set_clock(device, 0, error) != CHANGE_MADE) {
        error_prefix(error, "%s may still be locked", device->uuid);
        restored = false;
    }
    if (changes.memory && device_set_memory(device, 0, error) != CHANGE_MADE) {
        error_prefix(error, "%s may still have its memory clock locked", device->uuid);
        restored = false;
    }
    if (restored)
        claim_clear(claim);
    return restored;
}

/* A limit that is not the one we set is the operator's, and takes the place of the one found. */
static bool find_limit(struct lease *lease, struct error *error)
{
    unsigned limit_mw, least_mw;

    if (!device_read_limit(&lease->device, &limit_mw, &least_mw, error))
        return false;
    if (limit_mw != lease->set_limit_mw && !lease->limit_unsure) {
        lease->found_limit_mw = limit_mw;
        lease->set_limit_mw = 0;
    }
    lease->leeway.least_limit_w = (int)((least_mw + 999) / 1000);
    lease->leeway.found_limit_w = (int)((lease->found_limit_mw + 999) / 1000);
    return true;
}

static bool claim_gpu(const struct journal *journal, const char *uuid, struct claim *claim,
                      bool *busy, struct error *error)
{
    *busy = true;
    for (int tries = 0; *busy && tries < CLAIM_TRIES; tries++) {
        clock_sleep(tries ? CLAIM_PAUSE_S : 0);
        if (journal_claim(journal, uuid, claim, busy, error))
            return true;
    }
    return *busy && fail(error, "another process already controls %s", uuid);
}

static bool take(struct lease *lease, const char *uuid, struct error *error)
{
    struct gpu_facts facts;
    bool busy;

    if (lease->held)
        return fail(error, "a connection can hold only one lease");
    if (!uuid)
        return fail(error, "a lease needs the UUID of a GPU");
    if (!device_open(&lease->landlord->nvml, uuid, &lease->device, error) ||
        !device_check_controllable(&lease->device, error) ||
        !device_describe(&lease->device, &facts, error))
        return false;
    if (facts.clock_count == 0)
        return fail(error, "%s does not list its clocks, so none can be chosen", facts.name);
    if (!claim_gpu(&lease->landlord->journal, lease->device.uuid, &lease->claim, &busy, error))
        return false;
    if (lease->claim.recorded &&
        !restore(&lease->device, lease->claim.changes, &lease->claim, error)) {
        claim_release(&lease->claim);
        return false;
    }
    lease->leeway = (struct leeway){.low_mhz = facts.core_mhz[facts.clock_count - 1],
                                    .top_mhz = facts.core_mhz[0]};
    lease->top_memory_mhz = facts.memory_mhz[0];
    lease->low_memory_mhz = facts.memory_mhz[max_int(facts.memory_count - 1, 0)];
    find_limit(lease, error); /* without one, the clock is still of use */
    lease->held = true;
    return true;
}

static bool set_clock(struct lease *lease, int core_mhz, struct error *error)
{
    struct leeway leeway = lease->leeway;

    if (!lease->held)
        return fail(error, "a clock change needs a lease");
    if (core_mhz && (core_mhz < leeway.low_mhz || core_mhz > leeway.top_mhz))
        return fail(error, "a clock must be 0, or from %d to %d MHz", leeway.low_mhz,
                    leeway.top_mhz);
    if (!core_mhz && !lease->changed)
        return true;
    if (!claim_record(&lease->claim, (struct changes){.clock = true}, error))
        return false;

    enum change change = device_set_clock(&lease->device, core_mhz, error);
    if (change != CHANGE_DENIED)
        lease->changed = core_mhz || change == CHANGE_UNSURE;
    return change == CHANGE_MADE;
}

static bool set_memory(struct lease *lease, int memory_mhz, struct error *error)
{
    if (!lease->held)
        return fail(error, "a clock change needs a lease");
    if (memory_mhz && (memory_mhz < lease->low_memory_mhz || memory_mhz > lease->top_memory_mhz))
        return fail(error, "a memory clock must be 0, or from %d to %d MHz", lease->low_memory_mhz,
                    lease->top_memory_mhz);
    if (!memory_mhz && !lease->memory_changed)
        return true;
    if (!claim_record(&lease->claim, (struct changes){.memory = true}, error))
        return false;

    enum change change = device_set_memory(&lease->device, memory_mhz, error);
    if (change != CHANGE_DENIED)
        lease->memory_changed = memory_mhz || change == CHANGE_UNSURE;
    return change == CHANGE_MADE;
}

/* A request for more than the limit that was found gets that limit. */
static bool set_limit(struct lease *lease, int limit_w, struct error *error)
{
    if (!lease->held)
        return fail(error, "a power limit needs a lease");
    if (!find_limit(lease, error))
        return false;
    if (limit_w && limit_w < lease->leeway.least_limit_w)
        return fail(error, "a power limit must be 0, or at least %d W",
                    lease->leeway.least_limit_w);

    bool lowers = limit_w && 1000U * limit_w < lease->found_limit_mw;
    if (!lowers && !lease->set_limit_mw && !lease->limit_unsure &&
        !lease->claim.changes.found_limit_mw)
        return true;
    if (!claim_record(&lease->claim, (struct changes){.found_limit_mw = lease->found_limit_mw},
                      error))
        return false;

    unsigned limit_mw = lowers ? 1000U * limit_w : lease->found_limit_mw;
    enum change change = device_set_limit(&lease->device, limit_mw, error);
    if (change == CHANGE_MADE)
        lease->set_limit_mw = lowers ? limit_mw : 0;
    if (change != CHANGE_DENIED)
        lease->limit_unsure = change == CHANGE_UNSURE;
    return change == CHANGE_MADE;
}

json_t *lease_answer(struct lease *lease, const json_t *request)
{
    struct error error;
    bool done;

    switch (message_type(request)) {
    case MESSAGE_LEASE:
        if (take(lease, read_lease(request), &error))
            return message_granted(lease->leeway);
        done = false;
        break;
    case MESSAGE_LIMIT:
        done = set_limit(lease, read_limit(request), &error);
        break;
    case MESSAGE_CLOCK:
        done = set_clock(lease, read_clock(request), &error);
        break;
    case MESSAGE_MEMORY:
        done = set_memory(lease, read_memory(request), &error);
        break;
    default:
        done = fail(
            &error,
            "wattshedd knows lease, clock, memory and limit requests of version %d (update it)",
            WIRE_VERSION);
    }
    return done ? message_of_type(MESSAGE_DONE) : message_trouble(error.text);
}

bool lease_end(struct lease *lease, struct error *error)
{
    if (!lease->held)
        return true;

    if (lease->set_limit_mw)
        find_limit(lease, error);

    bool lowered = lease->set_limit_mw || lease->limit_unsure;
    struct changes changes = {lease->changed, lowered ? lease->found_limit_mw : 0,
                              lease->memory_changed};
    bool restored = restore(&lease->device, changes, &lease->claim, error);
    claim_release(&lease->claim);
    *lease = (struct lease){.landlord = lease->landlord, .claim = lease->claim};
    return restored;
}

struct sweep {
    const struct landlord *landlord;
    int restored;
    bool ok;
    struct error *error;
};

static void restore_orphan(const char *uuid, void *context)
{
    struct sweep *sweep = context;
    struct device device;
    struct claim claim;
    struct error error;
    bool busy;

    bool ok = claim_gpu(&sweep->landlord->journal, uuid, &claim, &busy, &error) || busy;
    if (ok && claim.recorded) {
        ok = device_open(&sweep->landlord->nvml, uuid, &device, &error) &&
             restore(&device, claim.changes, &claim, &error);
        sweep->restored += ok;
    }
    claim_release(&claim);
    if (!ok) {
        sweep->ok = false;
        *sweep->error = error;
    }
}

bool restore_orphans(const struct landlord *landlord, int *restored, struct error *error)
{
    struct sweep sweep = {.landlord = landlord, .ok = true, .error = error};

    journal_each(&landlord->journal, restore_orphan, &sweep);
    *restored = sweep.restored;
    return sweep.ok;
}

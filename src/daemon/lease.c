#include "daemon/lease.h"

#include "base/clock.h"
#include "wire/messages.h"

/* A job that restarts can ask for its GPU while its last lease is still being restored. */
enum { CLAIM_TRIES = 25 };
#define CLAIM_PAUSE_S 0.02

static bool restore(const struct device *device, struct claim *claim, struct error *error)
{
    if (device_set_clock(device, 0, error) != CHANGE_MADE) {
        error_prefix(error, "%s may still be locked", device->uuid);
        return false;
    }
    claim_clear(claim);
    return true;
}

static bool claim_gpu(struct lease *lease, struct error *error)
{
    bool busy = true;

    for (int tries = 0; busy && tries < CLAIM_TRIES; tries++) {
        clock_sleep(tries ? CLAIM_PAUSE_S : 0);
        if (journal_claim(&lease->landlord->journal, lease->device.uuid, &lease->claim, &busy,
                          error))
            return true;
    }
    return busy && fail(error, "another process already controls %s", lease->device.uuid);
}

static bool take(struct lease *lease, const char *uuid, struct error *error)
{
    struct gpu_facts facts;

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
    if (!claim_gpu(lease, error))
        return false;
    if (lease->claim.recorded && !restore(&lease->device, &lease->claim, error)) {
        claim_release(&lease->claim);
        return false;
    }
    lease->top_mhz = facts.core_mhz[0];
    lease->low_mhz = facts.core_mhz[facts.clock_count - 1];
    lease->held = true;
    return true;
}

static bool set_clock(struct lease *lease, int core_mhz, struct error *error)
{
    if (!lease->held)
        return fail(error, "a clock change needs a lease");
    if (core_mhz && (core_mhz < lease->low_mhz || core_mhz > lease->top_mhz))
        return fail(error, "a clock must be 0, or from %d to %d MHz", lease->low_mhz,
                    lease->top_mhz);
    if (!core_mhz && !lease->changed)
        return true;
    if (!claim_record(&lease->claim, error))
        return false;

    enum change change = device_set_clock(&lease->device, core_mhz, error);
    if (change != CHANGE_DENIED)
        lease->changed = core_mhz || change == CHANGE_UNSURE;
    return change == CHANGE_MADE;
}

json_t *lease_answer(struct lease *lease, const json_t *request)
{
    struct error error;
    bool done;

    switch (message_type(request)) {
    case MESSAGE_LEASE:
        done = take(lease, read_lease(request), &error);
        break;
    case MESSAGE_CLOCK:
        done = set_clock(lease, read_clock(request), &error);
        break;
    default:
        done = fail(&error, "wattshedd knows lease and clock requests of version %d (update it)",
                    WIRE_VERSION);
    }
    return done ? message_of_type(MESSAGE_DONE) : message_trouble(error.text);
}

bool lease_end(struct lease *lease, struct error *error)
{
    if (!lease->held)
        return true;

    bool restored = !lease->changed || restore(&lease->device, &lease->claim, error);
    if (restored)
        claim_clear(&lease->claim);
    claim_release(&lease->claim);
    lease->held = lease->changed = false;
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

    bool ok = journal_claim(&sweep->landlord->journal, uuid, &claim, &busy, &error) || busy;
    if (ok && claim.recorded) {
        ok = device_open(&sweep->landlord->nvml, uuid, &device, &error) &&
             restore(&device, &claim, &error);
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

#include "daemon/recovery.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"

enum { DRIVER_PATIENCE_S = 4 };

/* A lease only ever lowers a limit, so a higher one is the operator's. */
static bool undo_limit(const struct device *device, unsigned found_mw, struct error *error)
{
    struct power_limits limits;

    return (device_read_limits(device, &limits, error) && limits.set_mw >= found_mw) ||
           device_set_limit(device, found_mw, error) == CHANGE_MADE;
}

/* An entry is written before the change is tried, so it can list a clock that cannot be locked. */
static bool undo_lock(const struct device *device, enum clock_kind kind, struct clock_lock resting,
                      struct error *error)
{
    enum change change = device_lock(device, kind, resting, error);

    return change == CHANGE_MADE || change == CHANGE_IMPOSSIBLE;
}

bool undo_changes(const struct device *device, const struct changes *changes,
                  struct custody *custody, struct error *error)
{
    static const char *const leftovers[CLOCK_KINDS] = {"be locked", "have its memory clock locked"};
    struct error fault;
    bool undone = true;

    if (changes->found_limit_mw && !undo_limit(device, changes->found_limit_mw, &fault))
        undone =
            fail(error, "%s may still have a lowered power limit: %s", device->uuid, fault.text);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (changes->locked[kind] && !undo_lock(device, kind, changes->resting[kind], &fault))
            undone = fail(error, "%s may still %s: %s", device->uuid, leftovers[kind], fault.text);
    if (undone)
        custody_clear(custody);
    return undone;
}

/* A damaged entry still says, by its name, which GPU to unlock. No limit is raised on a guess. */
bool undo_inherited(const struct daemon_context *daemon_context, const struct device *device,
                    struct custody *custody, struct error *error)
{
    const struct ranges *ranges = config_ranges(&daemon_context->config, device->uuid);
    struct changes changes = custody->damaged ? (struct changes){0} : custody->changes;
    bool damaged = custody->damaged;

    for (int kind = 0; damaged && kind < CLOCK_KINDS; kind++) {
        changes.locked[kind] = true;
        changes.resting[kind] = ranges->clocks[kind].resting;
    }
    /* Such an entry is from before the node had a safe share, which that limit may exceed. */
    if (daemon_context_is_capped(daemon_context))
        changes.found_limit_mw = 0;
    if (!undo_changes(device, &changes, custody, error))
        return false;
    if (damaged)
        daemon_context_log(daemon_context,
                           "the entry of %s was damaged, so its power limit may still be lowered",
                           device->uuid);
    return true;
}

static bool reach(const struct daemon_context *daemon_context, struct device *device,
                  struct error *error)
{
    struct device opened;

    if (device->handle)
        return true;
    if (!device_open(&daemon_context->nvml, device->uuid, &opened, error))
        return false;
    *device = opened;
    return true;
}

enum orphan restore_orphan(const struct daemon_context *daemon_context, struct device device,
                           double patience_s, struct error *error)
{
    enum orphan orphan = ORPHAN_NONE;
    struct error unreached;
    struct custody custody;
    bool busy;

    if (!journal_has(&daemon_context->journal, device.uuid, ENTRY_SUFFIX))
        return ORPHAN_NONE;

    /* This may hang with some other GPU, and must not have the entry's lock if it does. */
    bool reached = reach(daemon_context, &device, &unreached);
    if (!custody_take(&daemon_context->journal, device.uuid, patience_s, &custody, &busy, error))
        return busy ? ORPHAN_OWNED : ORPHAN_STUCK;
    if (custody.recorded) {
        bool undone = reached
                          ? undo_inherited(daemon_context, &device, &custody, error)
                          : fail(error, "%s may still be changed: %s", device.uuid, unreached.text);
        orphan = undone ? ORPHAN_RESTORED : ORPHAN_STUCK;
    }
    custody_release(&custody);
    return orphan;
}

/* One GPU's part in a sweep. */
struct rescue {
    const struct daemon_context *daemon_context;
    double patience_s;
    struct device device;
    pthread_t thread;
    enum orphan orphan;
    struct error error;
    struct rescue *next;
};

struct sweep {
    struct rescue pattern;
    struct rescue *rescues;
    bool short_handed;
};

static void *run_rescue(void *argument)
{
    struct rescue *rescue = argument;

    rescue->orphan =
        restore_orphan(rescue->daemon_context, rescue->device, rescue->patience_s, &rescue->error);
    return NULL;
}

static void start_rescue(const char *uuid, void *context)
{
    struct sweep *sweep = context;
    struct rescue *rescue = malloc(sizeof *rescue);

    if (rescue) {
        *rescue = sweep->pattern;
        TEXT_COPY(rescue->device.uuid, uuid);
        rescue->next = sweep->rescues;
    }
    if (rescue && thread_start(&rescue->thread, run_rescue, rescue, "restore")) {
        sweep->rescues = rescue;
    } else {
        sweep->short_handed = true;
        free(rescue);
    }
}

bool restore_orphans(const struct daemon_context *daemon_context, double patience_s, int *restored,
                     struct error *error)
{
    struct sweep sweep = {.pattern = {.daemon_context = daemon_context, .patience_s = patience_s}};

    journal_each(&daemon_context->journal, start_rescue, &sweep);

    double until_s = clock_now_s() + DRIVER_PATIENCE_S;
    bool ok = !sweep.short_handed || fail(error, "cannot start a thread to restore a GPU");
    *restored = 0;
    for (struct rescue *rescue = sweep.rescues, *next; rescue; rescue = next) {
        next = rescue->next;
        if (!thread_join(rescue->thread, until_s)) {
            ok = fail(error, "%s may still be changed: the driver is not answering",
                      rescue->device.uuid);
            continue;
        }
        *restored += rescue->orphan == ORPHAN_RESTORED;
        if (rescue->orphan == ORPHAN_STUCK)
            ok = fail(error, "%s", rescue->error.text);
        free(rescue);
    }
    if (*restored)
        daemon_context_log(daemon_context, "restored %d GPU%s that a dead daemon had left",
                           *restored, *restored == 1 ? "" : "s");
    return ok;
}

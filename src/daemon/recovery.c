#include "daemon/recovery.h"

#include "base/phrase.h"
#include "base/text.h"
#include "gpu/parallel.h"

enum { DRIVER_TIMEOUT_S = 4 };

/* A lease only ever lowers a limit, so a higher one is the operator's. So is one it never set. */
static bool is_operators_limit(const struct changes *changes, unsigned limit_mw)
{
    const unsigned *ours_mw = changes->our_limits_mw;

    return limit_mw >= changes->found_limit_mw ||
           (ours_mw[0] && limit_mw != ours_mw[0] && limit_mw != ours_mw[1]);
}

static bool undo_limit(const struct device *device, const struct changes *changes,
                       struct error *error)
{
    struct power_limits limits;

    return (device_read_limits(device, &limits, error) &&
            is_operators_limit(changes, limits.set_mw)) ||
           device_set_limit(device, changes->found_limit_mw, error) == CHANGE_MADE;
}

/* An entry is written before the change is tried, so it can list a clock that cannot be locked. */
static bool undo_lock(const struct device *device, enum clock_kind kind, struct clock_lock resting,
                      struct error *error)
{
    enum change change = device_lock(device, kind, resting, error);

    return change == CHANGE_MADE || change == CHANGE_IMPOSSIBLE;
}

bool undo_changes(const struct device *device, const struct changes *changes,
                  struct journal_entry *entry, struct error *error)
{
    static const char *const leftovers[CLOCK_KINDS] = {"be locked", "have its memory clock locked"};
    struct error fault;
    bool undone = true;

    if (changes->found_limit_mw && !undo_limit(device, changes, &fault))
        undone =
            fail(error, "%s may still have a lowered power limit: %s", device->uuid, fault.text);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (changes->locked[kind] && !undo_lock(device, kind, changes->resting[kind], &fault))
            undone = fail(error, "%s may still %s: %s", device->uuid, leftovers[kind], fault.text);
    /* A GPU that stays in persistence mode is none the slower, so this is not tried again. */
    if (changes->enabled_persistence)
        device_set_persistence(device, false, &fault);
    if (undone)
        journal_clear(entry);
    return undone;
}

/* A damaged entry still says, by its name, which GPU to unlock. No limit is raised on a guess. */
bool undo_inherited(const struct daemon_context *context, const struct device *device,
                    struct journal_entry *entry, struct error *error)
{
    const struct ranges *ranges = config_ranges(&context->config, device->uuid);
    struct changes changes = entry->damaged ? (struct changes){0} : entry->changes;
    bool damaged = entry->damaged;

    for (int kind = 0; damaged && kind < CLOCK_KINDS; kind++) {
        changes.locked[kind] = true;
        changes.resting[kind] = ranges->clocks[kind].resting;
    }
    /* Such an entry is from before the node had a safe share, which that limit may exceed. */
    if (daemon_is_capped(context)) {
        changes.found_limit_mw = 0;
        changes.enabled_persistence = false;
    }
    if (!undo_changes(device, &changes, entry, error))
        return false;
    if (damaged)
        daemon_log(context, "the entry of %s was damaged, so its power limit may still be lowered",
                   device->uuid);
    return true;
}

static bool open_if_needed(const struct daemon_context *context, struct device *device,
                           struct error *error)
{
    struct device opened;

    if (device->handle)
        return true;
    if (!device_open(&context->driver, device->uuid, &opened, error))
        return false;
    *device = opened;
    return true;
}

enum orphan restore_orphan(const struct daemon_context *context, struct device device,
                           double timeout_s, struct error *error)
{
    enum orphan orphan = ORPHAN_NONE;
    struct error unopened;
    struct journal_entry entry;
    bool busy;

    if (!journal_has(&context->journal, device.uuid, ENTRY_SUFFIX))
        return ORPHAN_NONE;

    /* This may hang with some other GPU, and must not have the entry's lock if it does. */
    bool opened = open_if_needed(context, &device, &unopened);
    if (!journal_lock(&context->journal, device.uuid, timeout_s, &entry, &busy, error))
        return busy ? ORPHAN_OWNED : ORPHAN_STUCK;
    if (entry.recorded) {
        bool undone = opened
                          ? undo_inherited(context, &device, &entry, error)
                          : fail(error, "%s may still be changed: %s", device.uuid, unopened.text);
        orphan = undone ? ORPHAN_RESTORED : ORPHAN_STUCK;
    }
    journal_unlock(&entry);
    return orphan;
}

struct restoration {
    const struct daemon_context *context;
    double timeout_s;
    struct device device;
    enum orphan orphan;
    struct error error;
};

static void restore_one(void *task)
{
    struct restoration *gpu = task;

    gpu->orphan = restore_orphan(gpu->context, gpu->device, gpu->timeout_s, &gpu->error);
}

bool restore_orphans(const struct daemon_context *context, double timeout_s, int *restored,
                     struct error *error)
{
    SCRATCH(scratch);
    struct names uuids = {0};
    bool listed = journal_list(&context->journal, &uuids);
    int count = uuids.count;
    struct restoration *gpus = NEW(&scratch, struct restoration, count);

    for (int i = 0; gpus && i < count; i++) {
        gpus[i] = (struct restoration){context, timeout_s, .orphan = ORPHAN_STUCK};
        TEXT_COPY(gpus[i].device.uuid, uuids.items[i]);
        error_set(&gpus[i].error, false, "%s may still be changed: the driver is not answering",
                  uuids.items[i]);
    }
    names_free(&uuids);
    *restored = 0;
    if (!gpus)
        return fail_memory(error);

    bool started = parallel_run(restore_one, gpus, sizeof *gpus, count, DRIVER_TIMEOUT_S, error);
    bool ok = started && (listed || fail_memory(error));
    for (int i = 0; i < count; i++) {
        *restored += gpus[i].orphan == ORPHAN_RESTORED;
        if (started && gpus[i].orphan == ORPHAN_STUCK)
            ok = fail(error, "%s", gpus[i].error.text);
    }
    if (*restored)
        daemon_log(context, "restored %d GPU%s that a dead daemon had left", *restored,
                   plural(*restored));
    return ok;
}

#include "daemon/fallback.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/cap.h"
#include "daemon/recovery.h"
#include "gpu/parallel.h"

enum { FALLBACK_VERSION = 1 };

#define FALLBACK_SUFFIX ".fallback"

static bool parse_fallback(json_t *record, const char *this_boot, struct fallback *fallback)
{
    json_int_t version, limit_w, found_mw;
    const char *boot_id;

    if (json_unpack(record, "{sI ss sI sI}", "version", &version, "boot_id", &boot_id, "fallback_w",
                    &limit_w, "found_limit_mw", &found_mw) != 0 ||
        version != FALLBACK_VERSION || limit_w < 0 || limit_w > GPU_MAX_W || found_mw < 0 ||
        found_mw > 1000L * GPU_MAX_W)
        return false;
    *fallback =
        (struct fallback){(int)limit_w, strcmp(boot_id, this_boot) ? 0 : (unsigned)found_mw};
    return true;
}

enum lookup fallback_load(const struct daemon_context *context, const char *uuid,
                          struct fallback *fallback, struct error *error)
{
    const char *folder = context->config.site.state;
    struct path path;

    *fallback = (struct fallback){0};
    if (!gpu_file_path(folder, uuid, FALLBACK_SUFFIX, &path, error))
        return FOUND_DAMAGE;
    if (access(path.text, F_OK) < 0 && errno == ENOENT)
        return FOUND_NOTHING;
    if (!trusted_folder(folder, 0755, error))
        return FOUND_DAMAGE;

    json_t *record = json_load_file(path.text, 0, NULL);
    bool newer = json_integer_value(json_object_get(record, "version")) > FALLBACK_VERSION;
    bool sound = parse_fallback(record, context->journal.boot_id, fallback);

    json_decref(record);
    if (sound)
        return FOUND_RECORD;
    error_set(error, false, "%s is %s", path.text,
              newer ? "from a newer wattshedd (run that one, or remove the file)" : "damaged");
    return newer ? NOT_READ : FOUND_DAMAGE;
}

/* Until this, a loss of power can undo a renaming. */
static bool sync_folder(const char *folder, struct error *error)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool synced = (descriptor >= 0 && fsync(descriptor) == 0) ||
                  fail(error, "cannot sync %s: %s", folder, strerror(errno));

    if (descriptor >= 0)
        close(descriptor);
    return synced;
}

bool fallback_store(const struct daemon_context *context, const char *uuid,
                    struct fallback fallback, struct error *error)
{
    const char *folder = context->config.site.state;
    struct fallback old;
    struct outfile outfile;
    struct path path;

    if (fallback_load(context, uuid, &old, error) == NOT_READ ||
        !trusted_folder(folder, 0755, error) ||
        !gpu_file_path(folder, uuid, FALLBACK_SUFFIX, &path, error))
        return false;
    remove_drafts(path.text);
    if (!outfile_open(&outfile, path.text, error))
        return false;
    fprintf(outfile.file,
            "{\"version\": %d, \"boot_id\": \"%s\", \"fallback_w\": %d, \"found_limit_mw\": %u}\n",
            FALLBACK_VERSION, context->journal.boot_id, fallback.limit_w, fallback.found_mw);
    return outfile_commit(&outfile, error) && sync_folder(folder, error);
}

int lock_caps(const struct daemon_context *context, double timeout_s, bool *busy,
              struct error *error)
{
    struct path path;

    *busy = false;
    return path_join(&path, context->journal.folder.text, "caps.lock", error)
               ? lock_file(path.text, timeout_s, busy, error)
               : -1;
}

struct lowering {
    const struct daemon_context *context;
    int index, gpu_count;
    struct error fault; /* or empty */
};

static void lower_one(void *task)
{
    struct lowering *lowering = task;
    const struct daemon_context *context = lowering->context;
    struct gpu_state gpu;
    struct device device;

    if (gpu_state_open(&gpu, context, lowering->index, lowering->gpu_count, clock_now_s(),
                       &lowering->fault) &&
        device_open_index(&context->driver, (unsigned)lowering->index, &device, &lowering->fault)) {
        cap_close(&(struct cap){.gpu = &gpu, .device = &device});
        lowering->fault = gpu.view.cap.stuck;
    }
    gpu_state_free(&gpu);
}

static bool lower_all(const struct daemon_context *context, int count, struct error *error)
{
    SCRATCH(scratch);
    struct lowering *lowerings = NEW(&scratch, struct lowering, count);
    bool ok = true;

    if (!lowerings)
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        lowerings[i] =
            (struct lowering){context, i, count, {.text = "the driver is not answering"}};
    if (!parallel_run(lower_one, lowerings, sizeof *lowerings, count, STALL_S, error))
        return false;
    for (int i = 0; i < count; i++)
        if (*lowerings[i].fault.text)
            ok = fail(error, "GPU %d may not keep to its fallback: %s", i, lowerings[i].fault.text);
    return ok;
}

bool apply_fallbacks(const struct daemon_context *context, struct error *error)
{
    int count;
    bool busy;
    int lock = lock_caps(context, HANDOVER_TIMEOUT_S, &busy, error);

    if (lock < 0)
        return busy;
    bool ok = device_count(&context->driver, &count, error) && lower_all(context, count, error);

    close(lock);
    return ok;
}

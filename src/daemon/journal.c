#include "daemon/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum { JOURNAL_VERSION = 1 };

#define ENTRY_SUFFIX ".lease"

static bool trusted_folder(const char *folder, mode_t mode, struct error *error)
{
    struct stat status;

    if (!folder_make(folder, mode, error))
        return false;
    if (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(error, "%s must be a folder that only user %d can write to", folder,
                    (int)geteuid());
    return true;
}

bool journal_open(const char *runtime_folder, struct journal *journal, struct error *error)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    /* Without the id every entry counts as this boot's, which at worst unlocks a free clock. */
    *journal = (struct journal){0};
    if (file) {
        if (fscanf(file, "%36[0-9a-f-]", journal->boot_id) != 1)
            *journal->boot_id = '\0';
        fclose(file);
    }
    return trusted_folder(runtime_folder, 0755, error) &&
           path_join(&journal->folder, runtime_folder, "journal", error) &&
           trusted_folder(journal->folder.text, 0700, error);
}

int lock_file(const char *path, bool *busy, struct error *error)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        return descriptor;
    *busy = errno == EWOULDBLOCK;
    error_set(error, false, "cannot lock %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static bool lists(const json_t *entry, const char *change)
{
    const json_t *changes = json_object_get(entry, "changes");

    for (size_t i = 0; i < json_array_size(changes); i++) {
        const char *name = json_string_value(json_array_get(changes, i));
        if (name && strcmp(name, change) == 0)
            return true;
    }
    return false;
}

/*
 * Returns whether the entry is from this boot. One that cannot be read still says, by its name,
 * which GPU to unlock; a limit that it held is lost, and stays as low as it is.
 */
static bool read_entry(struct claim *claim)
{
    json_t *entry = json_load_file(claim->entry.text, 0, NULL);
    const char *then = json_string_value(json_object_get(entry, "boot_id"));
    const char *now = claim->journal->boot_id;
    json_int_t limit_mw = json_integer_value(json_object_get(entry, "limit_mw"));
    bool earlier = then && *then && *now && strcmp(then, now) != 0;

    if (lists(entry, "power_limit") && limit_mw > 0 && limit_mw <= UINT_MAX)
        claim->changes.found_limit_mw = (unsigned)limit_mw;
    claim->changes.memory = lists(entry, "memory_clock");
    claim->changes.clock =
        lists(entry, "core_clock") || !(claim->changes.found_limit_mw || claim->changes.memory);
    json_decref(entry);
    return !earlier;
}

static bool name_file(const struct journal *journal, const char *uuid, const char *suffix,
                      struct path *path, struct error *error)
{
    char name[2 * GPU_TEXT_SIZE];

    if (!text_starts_with(uuid, "GPU-") || uuid[4 + strspn(uuid + 4, "0123456789abcdefABCDEF-")] ||
        !text_format(name, sizeof name, "%s%s", uuid, suffix))
        return fail(error, "\"%.80s\" is not a GPU's UUID", uuid);
    return path_join(path, journal->folder.text, name, error);
}

bool journal_claim(const struct journal *journal, const char *uuid, struct claim *claim, bool *busy,
                   struct error *error)
{
    struct path lock;

    *claim = (struct claim){.journal = journal, .lock = -1};
    *busy = false;
    if (!name_file(journal, uuid, ".lock", &lock, error) ||
        !name_file(journal, uuid, ENTRY_SUFFIX, &claim->entry, error))
        return false;
    claim->lock = lock_file(lock.text, busy, error);
    if (claim->lock < 0)
        return false;

    claim->recorded = access(claim->entry.text, F_OK) == 0;
    if (claim->recorded && !read_entry(claim))
        claim_clear(claim);
    return true;
}

bool claim_record(struct claim *claim, struct changes changes, struct error *error)
{
    struct draft draft;

    changes.clock |= claim->changes.clock;
    changes.memory |= claim->changes.memory;
    if (!changes.found_limit_mw)
        changes.found_limit_mw = claim->changes.found_limit_mw;
    if (changes.clock == claim->changes.clock && changes.memory == claim->changes.memory &&
        changes.found_limit_mw == claim->changes.found_limit_mw)
        return true;
    if (!draft_open(&draft, claim->entry.text, error))
        return false;
    fprintf(draft.file, "{\"version\": %d, \"boot_id\": \"%s\", \"changes\": [%s", JOURNAL_VERSION,
            claim->journal->boot_id, changes.clock ? "\"core_clock\"" : "");
    if (changes.memory)
        fprintf(draft.file, "%s\"memory_clock\"", changes.clock ? ", " : "");
    if (changes.found_limit_mw)
        fprintf(draft.file, "%s\"power_limit\"], \"limit_mw\": %u}\n",
                changes.clock || changes.memory ? ", " : "", changes.found_limit_mw);
    else
        fputs("]}\n", draft.file);
    if (!draft_commit(&draft, error))
        return false;
    claim->recorded = true;
    claim->changes = changes;
    return true;
}

void claim_clear(struct claim *claim)
{
    if (claim->recorded)
        unlink(claim->entry.text);
    claim->recorded = false;
    claim->changes = (struct changes){0};
}

void claim_release(struct claim *claim)
{
    if (claim->lock >= 0)
        close(claim->lock);
    claim->lock = -1;
}

void journal_each(const struct journal *journal, void (*visit)(const char *uuid, void *context),
                  void *context)
{
    DIR *folder = opendir(journal->folder.text);

    if (!folder)
        return;
    for (const struct dirent *file; (file = readdir(folder));) {
        const char *suffix = strchr(file->d_name, '.');
        char uuid[GPU_TEXT_SIZE];

        if (suffix && strcmp(suffix, ENTRY_SUFFIX) == 0 &&
            text_format(uuid, sizeof uuid, "%.*s", (int)(suffix - file->d_name), file->d_name))
            visit(uuid, context);
    }
    closedir(folder);
}

#include "daemon/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define LOCK_PAUSE_S 0.01

bool trusted_folder(const char *folder, mode_t mode, struct error *error)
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

static int try_lock(const char *path, bool *busy, struct error *error)
{
    int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    bool locked = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0;

    *busy = !locked && errno == EWOULDBLOCK;
    if (locked)
        return descriptor;
    error_set(error, false, "cannot lock %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

int lock_file(const char *path, double timeout_s, bool *busy, struct error *error)
{
    double until_s = clock_now_s() + timeout_s;
    int descriptor;

    while ((descriptor = try_lock(path, busy, error)) < 0 && *busy && clock_now_s() < until_s)
        clock_sleep(LOCK_PAUSE_S);
    return descriptor;
}

bool gpu_file_path(const char *folder, const char *uuid, const char *suffix, struct path *path,
                   struct error *error)
{
    char name[2 * GPU_TEXT_SIZE];

    if (!text_starts_with(uuid, "GPU-") || uuid[4 + strspn(uuid + 4, "0123456789abcdefABCDEF-")] ||
        !text_format(name, sizeof name, "%s%s", uuid, suffix))
        return fail(error, "\"%.80s\" is not a GPU's UUID", uuid);
    return path_join(path, folder, name, error);
}

void remove_drafts(const char *path)
{
    struct path pattern;
    glob_t found;

    if (!text_format(pattern.text, sizeof pattern.text, "%s.*.part", path) ||
        glob(pattern.text, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

enum { JOURNAL_VERSION = 1 };

static const char *const clock_names[CLOCK_KINDS] = {"core_clock", "memory_clock"};

bool journal_open(const char *runtime_folder, struct journal *journal, struct error *error)
{
    /* Without the id every entry counts as this boot's, which at worst unlocks a free clock. */
    *journal = (struct journal){0};
    read_boot_id(journal->boot_id);
    if (!trusted_folder(runtime_folder, 0755, error) ||
        !path_join(&journal->folder, runtime_folder, JOURNAL_FOLDER, error) ||
        !trusted_folder(journal->folder.text, 0755, error))
        return false;
    chmod(journal->folder.text, 0755); /* any user may look for stale leases */
    return true;
}

bool journal_path(const struct journal *journal, const char *uuid, const char *suffix,
                  struct path *path, struct error *error)
{
    return gpu_file_path(journal->folder.text, uuid, suffix, path, error);
}

bool journal_has(const struct journal *journal, const char *uuid, const char *suffix)
{
    struct error unused;
    struct path path;

    return journal_path(journal, uuid, suffix, &path, &unused) && access(path.text, F_OK) == 0;
}

bool journal_write(const struct journal *journal, const char *path, json_t *record,
                   struct error *error)
{
    bool whole = json_object_set_new(record, "version", json_integer(JOURNAL_VERSION)) == 0 &&
                 json_object_set_new(record, "boot_id", json_string(journal->boot_id)) == 0;
    char *text = whole ? json_dumps(record, 0) : NULL;
    struct outfile outfile;

    json_decref(record);
    bool opened = text ? outfile_open(&outfile, path, error) : fail_memory(error);
    if (opened)
        fprintf(outfile.file, "%s\n", text);
    free(text);
    return opened && outfile_commit(&outfile, error);
}

static enum lookup judge_record(const struct journal *journal, const json_t *record)
{
    const char *boot_id = json_string_value(json_object_get(record, "boot_id"));
    json_int_t version = json_integer_value(json_object_get(record, "version"));

    if (!boot_id || version < 1)
        return FOUND_DAMAGE;
    if (*boot_id && *journal->boot_id && strcmp(boot_id, journal->boot_id) != 0)
        return FOUND_STALE;
    return version > JOURNAL_VERSION ? NOT_READ : FOUND_RECORD;
}

/* A file that cannot be opened may be sound, so that is not taken for damage. */
enum lookup journal_read(const struct journal *journal, const char *path, json_t **record,
                         struct error *error)
{
    FILE *file = fopen(path, "re");

    *record = NULL;
    if (!file && errno == ENOENT)
        return FOUND_NOTHING;
    if (!file) {
        error_set(error, false, "cannot read %s: %s", path, strerror(errno));
        return NOT_READ;
    }
    json_t *parsed = json_loadf(file, 0, NULL);
    fclose(file);

    enum lookup lookup = judge_record(journal, parsed);
    if (lookup == NOT_READ)
        error_set(error, false, "%s is from a newer wattshedd (run that one)", path);
    if (lookup == FOUND_RECORD)
        *record = parsed;
    else
        json_decref(parsed);
    return lookup;
}

static bool read_change(json_t *record, const char *name, struct changes *changes)
{
    json_int_t limit_mw = json_integer_value(json_object_get(record, "found_limit_mw"));

    for (int kind = 0; kind < CLOCK_KINDS; kind++) {
        struct clock_lock *lock = &changes->resting[kind];
        json_t *resting = json_object_get(record, name);

        if (strcmp(name, clock_names[kind]) != 0)
            continue;
        changes->locked[kind] = true;
        return !resting || (json_unpack(resting, "[ii]", &lock->floor_mhz, &lock->top_mhz) == 0 &&
                            lock->floor_mhz > 0 && lock->floor_mhz <= lock->top_mhz);
    }
    changes->found_limit_mw = (unsigned)limit_mw;
    return strcmp(name, "power_limit") == 0 && limit_mw > 0 && limit_mw <= UINT_MAX;
}

static enum lookup read_entry(const struct journal_entry *entry, struct changes *changes,
                              struct error *error)
{
    json_t *record;
    enum lookup lookup = journal_read(entry->journal, entry->path.text, &record, error);
    const json_t *names = json_object_get(record, "changes");
    bool sound = json_array_size(names) > 0;

    *changes = (struct changes){.enabled_persistence =
                                    json_is_true(json_object_get(record, "enabled_persistence"))};
    for (size_t i = 0; sound && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        sound = name && read_change(record, name, changes);
    }
    json_decref(record);
    return lookup == FOUND_RECORD && !sound ? FOUND_DAMAGE : lookup;
}

static bool write_entry(const struct journal_entry *entry, const struct changes *changes,
                        struct error *error)
{
    json_t *names = json_array(), *record = json_pack("{sO}", "changes", names);
    int failed = 0;

    for (int kind = 0; kind < CLOCK_KINDS; kind++) {
        struct clock_lock lock = changes->resting[kind];

        if (changes->locked[kind])
            failed |= json_array_append_new(names, json_string(clock_names[kind]));
        if (changes->locked[kind] && lock.top_mhz)
            failed |= json_object_set_new(record, clock_names[kind],
                                          json_pack("[ii]", lock.floor_mhz, lock.top_mhz));
    }
    if (changes->found_limit_mw)
        failed |=
            json_array_append_new(names, json_string("power_limit")) |
            json_object_set_new(record, "found_limit_mw", json_integer(changes->found_limit_mw));
    if (changes->enabled_persistence)
        failed |= json_object_set_new(record, "enabled_persistence", json_true());
    json_decref(names);
    if (!failed)
        return journal_write(entry->journal, entry->path.text, record, error);
    json_decref(record);
    return fail_memory(error);
}

bool journal_lock(const struct journal *journal, const char *uuid, double timeout_s,
                  struct journal_entry *entry, bool *busy, struct error *error)
{
    struct path lock;

    *entry = (struct journal_entry){.journal = journal, .lock = -1};
    *busy = false;
    if (!journal_path(journal, uuid, ".lock", &lock, error) ||
        !journal_path(journal, uuid, ENTRY_SUFFIX, &entry->path, error))
        return false;
    entry->lock = lock_file(lock.text, timeout_s, busy, error);
    if (entry->lock < 0)
        return *busy ? fail(error, "another process already controls %s", uuid) : false;
    remove_drafts(entry->path.text);

    enum lookup lookup = read_entry(entry, &entry->changes, error);
    entry->recorded = lookup != FOUND_NOTHING && lookup != NOT_READ;
    entry->damaged = lookup == FOUND_DAMAGE;
    unsigned noted_mw[2];
    if (lookup == FOUND_RECORD &&
        pread(entry->lock, noted_mw, sizeof noted_mw, 0) == sizeof noted_mw)
        memcpy(entry->changes.our_limits_mw, noted_mw, sizeof noted_mw);
    if (lookup == FOUND_STALE)
        journal_clear(entry);
    if (lookup == NOT_READ)
        journal_unlock(entry);
    return lookup != NOT_READ;
}

static bool are_equal(const struct changes *a, const struct changes *b)
{
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (a->locked[kind] != b->locked[kind] ||
            a->resting[kind].floor_mhz != b->resting[kind].floor_mhz ||
            a->resting[kind].top_mhz != b->resting[kind].top_mhz)
            return false;
    return a->found_limit_mw == b->found_limit_mw &&
           a->enabled_persistence == b->enabled_persistence;
}

bool journal_record(struct journal_entry *entry, const struct changes *changes, struct error *error)
{
    struct changes all = entry->changes;

    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (changes->locked[kind]) {
            all.locked[kind] = true;
            all.resting[kind] = changes->resting[kind];
        }
    if (changes->found_limit_mw)
        all.found_limit_mw = changes->found_limit_mw;
    all.enabled_persistence |= changes->enabled_persistence;
    if (are_equal(&all, &entry->changes))
        return true;
    if (!write_entry(entry, &all, error))
        return false;
    entry->recorded = true;
    entry->changes = all;
    return true;
}

static bool forget_limits(const struct journal_entry *entry)
{
    return ftruncate(entry->lock, 0) == 0;
}

void journal_note_limits(const struct journal_entry *entry, unsigned from_mw, unsigned to_mw)
{
    const unsigned limits_mw[] = {from_mw, to_mw};

    if (pwrite(entry->lock, limits_mw, sizeof limits_mw, 0) != sizeof limits_mw)
        forget_limits(entry);
}

bool journal_repair(struct journal_entry *entry, struct error *error)
{
    struct changes listed;

    return !entry->recorded ||
           (read_entry(entry, &listed, error) == FOUND_RECORD &&
            are_equal(&listed, &entry->changes)) ||
           write_entry(entry, &entry->changes, error);
}

void journal_clear(struct journal_entry *entry)
{
    struct path aside;

    if (entry->damaged &&
        text_format(aside.text, sizeof aside.text, "%s%s", entry->path.text, SET_ASIDE))
        rename(entry->path.text, aside.text);
    if (entry->recorded)
        unlink(entry->path.text);
    forget_limits(entry);
    entry->recorded = entry->damaged = false;
    entry->changes = (struct changes){0};
}

void journal_unlock(struct journal_entry *entry)
{
    if (entry->lock >= 0)
        close(entry->lock);
    entry->lock = -1;
}

bool journal_list(const struct journal *journal, struct names *uuids)
{
    DIR *folder = opendir(journal->folder.text);
    bool listed = true;

    if (!folder)
        return true;
    for (const struct dirent *file; (file = readdir(folder));) {
        const char *suffix = strchr(file->d_name, '.');
        char uuid[GPU_TEXT_SIZE];

        if (suffix && strcmp(suffix, ENTRY_SUFFIX) == 0 &&
            text_format(uuid, sizeof uuid, "%.*s", (int)(suffix - file->d_name), file->d_name))
            listed &= names_add(uuids, uuid) >= 0;
    }
    closedir(folder);
    return listed;
}

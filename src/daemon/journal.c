#include "daemon/journal.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { JOURNAL_VERSION = 1 };

static const char *const clock_names[CLOCK_KINDS] = {"core_clock", "memory_clock"};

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
    struct draft draft;

    json_decref(record);
    bool opened = text ? draft_open(&draft, path, error) : fail_memory(error);
    if (opened)
        fprintf(draft.file, "%s\n", text);
    free(text);
    return opened && draft_commit(&draft, error);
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

static bool read_change(json_t *entry, const char *name, struct changes *changes)
{
    json_int_t limit_mw = json_integer_value(json_object_get(entry, "found_limit_mw"));

    for (int kind = 0; kind < CLOCK_KINDS; kind++) {
        struct clock_lock *lock = &changes->resting[kind];
        json_t *resting = json_object_get(entry, name);

        if (strcmp(name, clock_names[kind]) != 0)
            continue;
        changes->locked[kind] = true;
        return !resting || (json_unpack(resting, "[ii]", &lock->floor_mhz, &lock->top_mhz) == 0 &&
                            lock->floor_mhz > 0 && lock->floor_mhz <= lock->top_mhz);
    }
    changes->found_limit_mw = (unsigned)limit_mw;
    return strcmp(name, "power_limit") == 0 && limit_mw > 0 && limit_mw <= UINT_MAX;
}

static enum lookup read_entry(const struct custody *custody, struct changes *changes,
                              struct error *error)
{
    json_t *entry;
    enum lookup lookup = journal_read(custody->journal, custody->entry.text, &entry, error);
    const json_t *names = json_object_get(entry, "changes");
    bool sound = json_array_size(names) > 0;

    *changes = (struct changes){0};
    for (size_t i = 0; sound && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        sound = name && read_change(entry, name, changes);
    }
    json_decref(entry);
    return lookup == FOUND_RECORD && !sound ? FOUND_DAMAGE : lookup;
}

static bool write_entry(const struct custody *custody, const struct changes *changes,
                        struct error *error)
{
    json_t *names = json_array(), *entry = json_pack("{sO}", "changes", names);
    int failed = 0;

    for (int kind = 0; kind < CLOCK_KINDS; kind++) {
        struct clock_lock lock = changes->resting[kind];

        if (changes->locked[kind])
            failed |= json_array_append_new(names, json_string(clock_names[kind]));
        if (changes->locked[kind] && lock.top_mhz)
            failed |= json_object_set_new(entry, clock_names[kind],
                                          json_pack("[ii]", lock.floor_mhz, lock.top_mhz));
    }
    if (changes->found_limit_mw)
        failed |=
            json_array_append_new(names, json_string("power_limit")) |
            json_object_set_new(entry, "found_limit_mw", json_integer(changes->found_limit_mw));
    json_decref(names);
    if (!failed)
        return journal_write(custody->journal, custody->entry.text, entry, error);
    json_decref(entry);
    return fail_memory(error);
}

bool custody_take(const struct journal *journal, const char *uuid, double patience_s,
                  struct custody *custody, bool *busy, struct error *error)
{
    struct path lock;

    *custody = (struct custody){.journal = journal, .lock = -1};
    *busy = false;
    if (!journal_path(journal, uuid, ".lock", &lock, error) ||
        !journal_path(journal, uuid, ENTRY_SUFFIX, &custody->entry, error))
        return false;
    custody->lock = lock_file(lock.text, patience_s, busy, error);
    if (custody->lock < 0)
        return *busy ? fail(error, "another process already controls %s", uuid) : false;
    remove_drafts(custody->entry.text);

    enum lookup lookup = read_entry(custody, &custody->changes, error);
    custody->recorded = lookup != FOUND_NOTHING && lookup != NOT_READ;
    custody->damaged = lookup == FOUND_DAMAGE;
    if (lookup == FOUND_STALE)
        custody_clear(custody);
    if (lookup == NOT_READ)
        custody_release(custody);
    return lookup != NOT_READ;
}

static bool are_equal(const struct changes *a, const struct changes *b)
{
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (a->locked[kind] != b->locked[kind] ||
            a->resting[kind].floor_mhz != b->resting[kind].floor_mhz ||
            a->resting[kind].top_mhz != b->resting[kind].top_mhz)
            return false;
    return a->found_limit_mw == b->found_limit_mw;
}

bool custody_record(struct custody *custody, const struct changes *changes, struct error *error)
{
    struct changes all = custody->changes;

    for (int kind = 0; kind < CLOCK_KINDS; kind++)
        if (changes->locked[kind]) {
            all.locked[kind] = true;
            all.resting[kind] = changes->resting[kind];
        }
    if (changes->found_limit_mw)
        all.found_limit_mw = changes->found_limit_mw;
    if (are_equal(&all, &custody->changes))
        return true;
    if (!write_entry(custody, &all, error))
        return false;
    custody->recorded = true;
    custody->changes = all;
    return true;
}

bool custody_mend(struct custody *custody, struct error *error)
{
    struct changes listed;

    return !custody->recorded ||
           (read_entry(custody, &listed, error) == FOUND_RECORD &&
            are_equal(&listed, &custody->changes)) ||
           write_entry(custody, &custody->changes, error);
}

void custody_clear(struct custody *custody)
{
    struct path aside;

    if (custody->damaged &&
        text_format(aside.text, sizeof aside.text, "%s%s", custody->entry.text, SET_ASIDE))
        rename(custody->entry.text, aside.text);
    if (custody->recorded)
        unlink(custody->entry.text);
    custody->recorded = custody->damaged = false;
    custody->changes = (struct changes){0};
}

void custody_release(struct custody *custody)
{
    if (custody->lock >= 0)
        close(custody->lock);
    custody->lock = -1;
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

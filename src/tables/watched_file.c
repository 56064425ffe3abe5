/*
 * No length of silence shows that a writer has finished, since a download can stall for as long as
 * it likes. But Linux refuses a read lease on a file that is open for writing, and so can be asked.
 * The waits below cover scripts that append line by line, and files that cannot be leased.
 */
#include "tables/watched_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "tables/record.h"
#include "tables/source.h"

#define QUIET_S 2     /* until a last line without an end counts, or a fault is reported */
#define SETTLE_S 5    /* until a closed file has settled */
#define PATIENCE_S 30 /* the same if its writers are unknown; by then an open file is reported */
#define POLL_S 0.05

enum writers { NO_WRITERS, SOME_WRITERS, UNKNOWN_WRITERS };

/* NFS and SMB refuse a lease whenever their server has not delegated the file. */
static bool is_remote(int descriptor)
{
    struct statfs system = {0};

    fstatfs(descriptor, &system);
    uint32_t type = (uint32_t)system.f_type;
    return type == 0x6969 || type == 0xff534d42 || type == 0xfe534d42;
}

/* A writer that arrives during the lease causes a signal, so that is one which does nothing. */
static enum writers find_writers(int descriptor)
{
    fcntl(descriptor, F_SETSIG, SIGURG);
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN && !is_remote(descriptor) ? SOME_WRITERS : UNKNOWN_WRITERS;
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return NO_WRITERS;
}

static double seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* A missing file's is all zeros. */
static struct stat status_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status : (struct stat){0};
}

long watched_file_id(const char *path)
{
    char host[HOST_NAME_MAX + 1] = "", resolved[PATH_MAX];

    if (!path)
        return 0;
    gethostname(host, sizeof host - 1);
    path = realpath(path, resolved) ? resolved : path;
    return (long)(text_hash(text_hash(TEXT_HASH_START, host, sizeof host), path, strlen(path)) >>
                  1);
}

void watched_file_open(struct watched_file *file)
{
    char path[PATH_MAX];

    TEXT_COPY(path, file->path);
    file->folder_events = max_int(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), 0);
    if (inotify_add_watch(file->folder_events, dirname(path), IN_CREATE | IN_MOVED_TO) < 0)
        watched_file_close(file);
}

void watched_file_close(struct watched_file *file)
{
    if (file->folder_events)
        close(file->folder_events);
    file->folder_events = 0;
}

static void read_folder_events(struct watched_file *file)
{
    _Alignas(struct inotify_event) char bytes[4096];
    const char *slash = strrchr(file->path, '/'), *name = slash ? slash + 1 : file->path;
    ssize_t size;

    while (file->folder_events && (size = read(file->folder_events, bytes, sizeof bytes)) > 0)
        for (const char *at = bytes; at < bytes + size;) {
            const struct inotify_event *event = (const void *)at;

            if (event->len && strcmp(event->name, name) == 0)
                file->made_in_place = event->mask & IN_CREATE;
            at += sizeof *event + event->len;
        }
}

static void note_change(struct watched_file *file, double now_s)
{
    struct stat status = status_of(file->path);

    read_folder_events(file);
    if (is_unchanged(&status, &file->seen))
        return;
    file->replaced =
        !file->made_in_place && file->seen.st_ino && status.st_ino != file->seen.st_ino;
    file->seen = status;
    file->changed_s = now_s;
    file->complained = file->at_rest = false;
}

/* A script may write a comment first, and then fail to fetch the rest. */
static bool is_blank(const char *text)
{
    while (record_is_comment(text += strspn(text, " \t\n")))
        text += strcspn(text, "\n");
    return !*text;
}

static bool read_text(struct watched_file *file, struct arena *arena, char **text,
                      struct error *error)
{
    file->blank = false;
    if (file->seen.st_ino && !S_ISREG(file->seen.st_mode))
        return refuse(error, "%s must be a plain file, since it is read again and again",
                      file->path);
    if (!source_read_small(file->path, file->most_mib, arena, text, error))
        return false;
    file->blank = is_blank(*text);
    return !file->blank || refuse(error, "%s is empty", file->path);
}

static bool ends_line(const char *text)
{
    return text[strlen(text) - 1] == '\n';
}

/* A writer that died while it was writing the same text again leaves 45 of 450. */
static bool is_cut_short(const struct watched_file *file, const char *text)
{
    return text_starts_with(file->earlier, text) && !ends_line(text) &&
           !strchr("\n", file->earlier[strlen(text)]);
}

static enum file_stage judge(const struct watched_file *file, const char *text,
                             enum writers writers, double now_s)
{
    double same_s = now_s - file->text_s;

    if (writers == SOME_WRITERS || is_cut_short(file, text))
        return FILE_GROWING;
    if (file->replaced || same_s >= (writers == NO_WRITERS ? SETTLE_S : PATIENCE_S))
        return FILE_SETTLED;
    return ends_line(text) || same_s >= QUIET_S ? FILE_QUIET : FILE_GROWING;
}

static void note_text(struct watched_file *file, const char *text)
{
    uint64_t hash = text_hash(TEXT_HASH_START, text, strlen(text));

    if (hash == file->hash)
        return;
    file->hash = hash;
    file->text_s = file->changed_s;
    file->stage = FILE_NO_NEWS;
}

static void give_news(struct watched_file *file, char *text, enum file_stage stage,
                      struct file_reading *reading)
{
    if (stage <= file->stage || (stage == FILE_GROWING && file->complained))
        return;
    file->stage = stage;
    if (stage == FILE_GROWING) {
        char *last_end = strrchr(text, '\n');

        *(last_end ? last_end + 1 : text) = '\0';
    } else if (!text_starts_with(file->earlier, text)) {
        TEXT_COPY(file->earlier, ends_line(text) ? text : "");
    }
    if (!is_blank(text))
        *reading = (struct file_reading){
            stage, text, seconds_of(file->seen.st_mtim),
            .ends_in_number = !file->replaced && strchr("0123456789.", text[strlen(text) - 1])};
}

/* Whatever the file next holds is news, even if it is what it held before. */
static bool complain_after(struct watched_file *file, double wait_s, double now_s)
{
    if (file->complained || now_s - file->changed_s < wait_s)
        return true;
    file->complained = true;
    file->stage = FILE_NO_NEWS;
    return false;
}

static bool look(struct watched_file *file, int descriptor, double now_s, struct arena *arena,
                 struct file_reading *reading, struct error *error)
{
    char *text = NULL;
    bool readable = read_text(file, arena, &text, error);
    bool whole = readable && file->is_whole && file->is_whole(text);
    bool cut_short = readable && !whole && is_cut_short(file, text);
    enum writers writers = whole ? NO_WRITERS : find_writers(descriptor);
    struct stat after = status_of(file->path);

    if (!is_unchanged(&after, &file->seen))
        return true;
    if (readable) {
        note_text(file, text);
        give_news(file, text, whole ? FILE_SETTLED : judge(file, text, writers, now_s), reading);

        /* A file's times are coarse, so one that has only just changed may change again unseen. */
        file->at_rest = file->stage == FILE_SETTLED && now_s - file->changed_s >= QUIET_S;
    }
    if (writers == SOME_WRITERS) {
        file->blank = false;
        error_set(error, true, "%s is still open for writing (write another file, and rename it)",
                  file->path);
    } else if (cut_short) {
        error_set(error, true, CUT_SHORT_FORMAT, file->path);
    } else if (readable) {
        return true;
    }
    return reading->text ||
           complain_after(file, writers == SOME_WRITERS ? PATIENCE_S : QUIET_S, now_s);
}

bool watched_file_poll(struct watched_file *file, double now_s, struct arena *arena,
                       struct file_reading *reading, struct error *error)
{
    *reading = (struct file_reading){0};
    note_change(file, now_s);
    if (file->at_rest)
        return true;

    int descriptor = S_ISREG(file->seen.st_mode) ? open(file->path, O_RDONLY | O_CLOEXEC) : -1;
    bool ok = look(file, descriptor, now_s, arena, reading, error);

    if (descriptor >= 0)
        close(descriptor);
    return ok;
}

bool watched_file_await(struct watched_file *file, struct arena *arena,
                        struct file_reading *reading, struct error *error)
{
    file->seen = status_of(file->path);
    file->changed_s = clock_now_s();
    file->changed_s -= S_ISREG(file->seen.st_mode)
                           ? greater(clock_epoch_s() - seconds_of(file->seen.st_mtim), 0)
                           : QUIET_S;
    while (watched_file_poll(file, clock_now_s(), arena, reading, error)) {
        if (reading->stage >= FILE_QUIET)
            return true;
        arena_free(arena);
        clock_sleep(POLL_S);
    }
    return false;
}

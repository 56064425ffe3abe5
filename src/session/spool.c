#include "session/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analysis/runs/run_files.h"
#include "base/text.h"

static size_t length_of_lines(const char *text, size_t length)
{
    const char *end = memrchr(text, '\n', length);

    return end ? (size_t)(end + 1 - text) : 0;
}

/* Replaces `length` bytes of the text, from `at`, with those of `with`. */
static void splice_text(struct spool *spool, size_t at, size_t length, const char *with)
{
    size_t added = strlen(with);

    memmove(spool->text + at + added, spool->text + at + length, spool->length - at - length);
    memcpy(spool->text + at, with, added);
    spool->length = spool->length - length + added;
}

/* A line that fits in part is taken back. Failing that, its next write covers the same bytes. */
static void write_lines(struct spool *spool)
{
    size_t done = spool->descriptor < 0 ? spool->whole_length : 0;

    for (spool->failure = 0; done < spool->whole_length && !spool->failure;) {
        ssize_t count = pwrite(spool->descriptor, spool->text + done, spool->whole_length - done,
                               spool->written + (off_t)done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            spool->failure = count ? errno : ENOSPC;
    }
    if (done == 0)
        return;

    size_t kept = length_of_lines(spool->text, done);
    spool->written += (off_t)kept;
    spool->whole_length -= kept;
    splice_text(spool, 0, kept, "");
    if (kept < done && ftruncate(spool->descriptor, spool->written) != 0)
        spool->failure = errno;
}

static bool make_room(struct spool *spool, size_t size)
{
    size_t needed = spool->length + size + strlen(spool->gap_line);
    char *text = needed > spool->capacity ? realloc(spool->text, 2 * needed) : spool->text;

    if (!text)
        return false;
    spool->capacity = needed > spool->capacity ? 2 * needed : spool->capacity;
    spool->text = text;
    return true;
}

static ssize_t take_bytes(void *cookie, const char *bytes, size_t size)
{
    struct spool *spool = cookie;

    if (!make_room(spool, size))
        return 0;
    memcpy(spool->text + spool->length, bytes, size);
    spool->length += size;

    size_t added =
        length_of_lines(spool->text + spool->whole_length, spool->length - spool->whole_length);
    if (added == 0)
        return (ssize_t)size;
    if (spool->whole_length < spool->most_bytes) {
        spool->whole_length += added;
        spool->dropping = false;
    } else {
        const char *gap = spool->dropping ? "" : spool->gap_line;

        splice_text(spool, spool->whole_length, added, gap);
        spool->whole_length += strlen(gap);
        spool->dropping = true;
    }
    write_lines(spool);
    return (ssize_t)size;
}

static int close_spool(void *cookie)
{
    struct spool *spool = cookie;

    if (spool->descriptor >= 0)
        close(spool->descriptor);
    free(spool->text);
    *spool = (struct spool){0};
    return 0;
}

bool spool_open(struct spool *spool, const char *folder, const char *name, const char *gap_line,
                struct error *error)
{
    static const cookie_io_functions_t functions = {.write = take_bytes, .close = close_spool};
    struct path path;

    *spool = (struct spool){
        .name = name, .gap_line = gap_line, .most_bytes = SPOOL_MAX_BYTES, .descriptor = -1};
    if (*folder) {
        if (!path_join(&path, folder, name, error))
            return false;
        spool->descriptor = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (spool->descriptor < 0)
            return fail(error, "cannot write %s: %s", path.text, strerror(errno));
    }
    spool->file = fopencookie(spool, "w", functions);
    if (spool->file)
        return true;
    close_spool(spool);
    return fail_memory(error);
}

void spool_unmark(struct spool *spool)
{
    if (*spool->mark.text)
        unlink(spool->mark.text);
    *spool->mark.text = '\0';
}

static void mark_cut_short(struct spool *spool, const char *folder)
{
    struct path *mark = &spool->mark;
    int descriptor =
        text_format(mark->text, sizeof mark->text, "%s/%s" CUT_SHORT_SUFFIX, folder, spool->name)
            ? open(mark->text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)
            : -1;

    if (descriptor >= 0)
        close(descriptor);
    else
        *mark->text = '\0';
}

bool spool_flush(struct spool *spool, const char *folder, struct error *error)
{
    flockfile(spool->file);
    fflush(spool->file);
    write_lines(spool);
    int failure = spool->failure;
    funlockfile(spool->file);

    if (!failure)
        spool_unmark(spool);
    else if (!*spool->mark.text)
        mark_cut_short(spool, folder);
    return !failure || fail(error, "%s", strerror(failure));
}

void spool_discard(struct spool *spool)
{
    spool_unmark(spool);
    flockfile(spool->file);
    if (spool->descriptor >= 0)
        close(spool->descriptor);
    spool->descriptor = -1;
    funlockfile(spool->file);
}

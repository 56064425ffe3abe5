#include "daemon/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "gpu/device.h"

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

int lock_file(const char *path, double patience_s, bool *busy, struct error *error)
{
    double until_s = clock_now_s() + patience_s;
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

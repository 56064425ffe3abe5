#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

bool path_join(struct path *path, const char *folder, const char *name, struct error *error)
{
    return text_format(path->text, sizeof path->text, "%s/%s", folder, name) ||
           fail(error, "the path of %s is too long", name);
}

bool folder_has(const char *folder, const char *name)
{
    struct error unused;
    struct path path;

    return path_join(&path, folder, name, &unused) && access(path.text, F_OK) == 0;
}

bool folder_make(const char *folder, mode_t mode, struct error *error)
{
    struct path path;

    if (!*folder)
        return fail(error, "a folder's name cannot be empty");
    if (!path_join(&path, folder, "", error))
        return false;
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path.text, mode) < 0 && errno != EEXIST)
            return fail(error, "cannot make %s: %s", path.text, strerror(errno));
        *slash = '/';
    }
    return true;
}

bool folder_make_temporary(struct path *folder, struct error *error)
{
    enum { LONGEST_PARENT = 48 }; /* a socket's whole path must fit in 108 bytes */
    const char *parent = getenv("TMPDIR");

    if (!parent || *parent != '/' || strlen(parent) > LONGEST_PARENT)
        parent = "/tmp";
    if (!path_join(folder, parent, "wattshed-XXXXXX", error))
        return false;
    return mkdtemp(folder->text) ||
           fail(error, "cannot make a folder in %s: %s", parent, strerror(errno));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void folder_remove(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool file_check_writable(const char *path, struct error *error)
{
    struct path copy;
    struct stat status;
    bool exists = stat(path, &status) == 0;

    TEXT_COPY(copy.text, path);
    if (exists && S_ISDIR(status.st_mode))
        return refuse(error, "cannot write %s: it is a folder", path);
    return access(exists && !S_ISREG(status.st_mode) ? path : dirname(copy.text), W_OK) == 0 ||
           refuse(error, "cannot write %s: %s", path, strerror(errno));
}

static int open_temporary(struct outfile *outfile, const struct stat *replaced)
{
    if (!text_format(outfile->temporary.text, PATH_MAX, "%s.%d-%.0f.part", outfile->path.text,
                     (int)getpid(), 1e6 * clock_now_s())) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return open(outfile->temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                replaced ? replaced->st_mode & 0777 : 0666);
}

bool outfile_open(struct outfile *outfile, const char *path, struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int descriptor;

    *outfile = (struct outfile){0};
    /* Resolving the path replaces the target of a link rather than the link. */
    if (!exists || !realpath(path, outfile->path.text))
        TEXT_COPY(outfile->path.text, path);
    if (exists && !S_ISREG(status.st_mode))
        descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        descriptor = open_temporary(outfile, exists ? &status : NULL);
    if (descriptor < 0)
        return fail(error, "cannot write %s: %s", path, strerror(errno));

    outfile->file = fdopen(descriptor, "w");
    if (outfile->file)
        return true;
    close(descriptor);
    unlink(outfile->temporary.text);
    return fail_memory(error);
}

bool outfile_commit(struct outfile *outfile, struct error *error)
{
    bool direct = !*outfile->temporary.text;
    bool written = fflush(outfile->file) == 0 && !ferror(outfile->file) &&
                   (direct || fsync(fileno(outfile->file)) == 0);

    written &= fclose(outfile->file) == 0;
    if (written && (direct || rename(outfile->temporary.text, outfile->path.text) == 0))
        return true;
    error_set(error, false, "cannot write %s: %s", outfile->path.text, strerror(errno));
    if (!direct)
        unlink(outfile->temporary.text);
    return false;
}

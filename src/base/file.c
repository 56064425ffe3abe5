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

/* Moves `done`, which has no links, on by one name. Returns false where that is a link. */
static bool enter(struct path *done, const char *name, struct path *target)
{
    size_t length = strlen(done->text);

    if (strcmp(name, "..") == 0 && length > 0)
        *strrchr(done->text, '/') = '\0';
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    TEXT_APPEND(done->text, "/%s", name);

    ssize_t size = readlink(done->text, target->text, sizeof target->text - 1);
    if (size < 0)
        return true;
    target->text[size] = '\0';
    done->text[*target->text == '/' ? 0 : length] = '\0';
    return false;
}

/* realpath fails for a file that is still to be written, and for a link to one. */
struct path path_resolve(const char *path)
{
    enum { LINKS_MAX = 40 };
    struct path done = {""}, left, target;
    int links = 0;

    if (*path != '/' && (!getcwd(done.text, sizeof done.text) || !done.text[1]))
        *done.text = '\0';
    TEXT_COPY(left.text, path);
    for (char *rest = left.text; rest && links < LINKS_MAX;) {
        if (enter(&done, strsep(&rest, "/"), &target))
            continue;
        TEXT_APPEND(target.text, "/%s", rest ? rest : "");
        left = target;
        rest = left.text;
        links++;
    }
    return done;
}

bool path_is_same(const char *first, const char *second)
{
    struct stat a, b;

    if (stat(first, &a) == 0 && stat(second, &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    return strcmp(path_resolve(first).text, path_resolve(second).text) == 0;
}

/* The descriptor that a path names, as it does for a shell; or -1. */
static int named_descriptor(const char *path)
{
    static const char *const standard[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};

    for (int i = 0; i < COUNT_OF(standard); i++)
        if (strcmp(path, standard[i]) == 0)
            return i;
    if (!text_starts_with(path, "/dev/fd/") && !text_starts_with(path, "/proc/self/fd/"))
        return -1;

    const char *digits = strstr(path, "/fd/") + strlen("/fd/");
    char *end;
    long number = strtol(digits, &end, 10);
    return end > digits && !*end && number <= INT_MAX ? (int)number : -1;
}

bool file_is_stream(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode) &&
           (!S_ISREG(status.st_mode) || named_descriptor(path) >= 0);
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
    struct path resolved = path_resolve(path);

    if (folder_has(path, "."))
        return refuse(error, "cannot write %s: it is a folder", path);
    return named_descriptor(path) >= 0 ||
           access(file_is_stream(path) ? path : dirname(resolved.text), W_OK) == 0 ||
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
    if (named_descriptor(path) >= 0)
        descriptor = fcntl(named_descriptor(path), F_DUPFD_CLOEXEC, 0);
    else if (exists && !S_ISREG(status.st_mode))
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

/* Files that appear whole or not at all, and the folders that hold them. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"

struct path {
    char text[PATH_MAX];
};

bool path_join(struct path *path, const char *folder, const char *name, struct error *error);

/* The path without links, "." or "..", as far as it exists; the rest is as it would be made. */
struct path path_resolve(const char *path);

/* Whether two paths lead to one file, which need not exist yet. */
bool path_is_same(const char *first, const char *second);

/* Whether writing to a path replaces nothing: a device, a pipe, /dev/stdout or /dev/fd/N. */
bool file_is_stream(const char *path);

bool folder_has(const char *folder, const char *name);

/* Makes a folder and any missing parents. */
bool folder_make(const char *folder, mode_t mode, struct error *error);

/* Makes a folder for this user alone under TMPDIR, short enough to hold a socket's name. */
bool folder_make_temporary(struct path *folder, struct error *error);
void folder_remove(const char *folder);

/* Checks now, so that a long run does not fail only when it comes to write the file. */
bool file_check_writable(const char *path, struct error *error);

/* An output file that replaces what is at its path only when it is committed. */
struct outfile {
    FILE *file;
    struct path path;
    struct path temporary; /* empty for a stream, which is written directly */
};

bool outfile_open(struct outfile *outfile, const char *path, struct error *error);

/* Closes the file, and puts it in place only if every write succeeded. */
bool outfile_commit(struct outfile *outfile, struct error *error);

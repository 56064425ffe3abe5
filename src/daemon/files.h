/* What the journal and the fallbacks need of the files that only the daemon may touch. */
#pragma once

#include "base/file.h"

/* Makes a folder if need be, and refuses one that anyone else could write to. */
bool trusted_folder(const char *folder, mode_t mode, struct error *error);

/*
 * Locks a file for as long as the descriptor is open. Returns -1 on failure, with `*busy` set if
 * that is because the lock stayed another's.
 */
int lock_file(const char *path, double patience_s, bool *busy, struct error *error);

/* The path of one of a GPU's files. Only a well-formed UUID has one. */
bool gpu_file_path(const char *folder, const char *uuid, const char *suffix, struct path *path,
                   struct error *error);

/* A daemon that was killed as it wrote a file has left its draft. */
void remove_drafts(const char *path);

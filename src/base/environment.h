/* The environment variables and paths by which Wattshed's processes find each other. */
#pragma once

#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

#define ENV_SIMULATION "WATTSHED_SIMULATION"   /* the file of the simulated GPUs */
#define ENV_SESSION "WATTSHED_SESSION"         /* the socket of the session that launched a job */
#define ENV_STEER "WATTSHED_STEER"             /* set if that session may cut batches into waves */
#define ENV_FILLER "WATTSHED_FILLER"           /* set if it may ask ranks for a filler load */
#define ENV_NO_CONTROL "WATTSHED_NO_CONTROL"   /* why that session cannot change clocks */
#define ENV_SOCKET "WATTSHED_SOCKET"           /* the daemon's socket */
#define ENV_RUNTIME_DIR "WATTSHED_RUNTIME_DIR" /* sockets and journal */
#define ENV_CACHE_DIR "WATTSHED_CACHE_DIR"     /* stored profiles */
#define ENV_LIBRARY "WATTSHED_LIBRARY"         /* the library of that session's version */
#define ENV_POWERCAP "WATTSHED_POWERCAP"       /* where the powercap zones are, if not in /sys */
#define ENV_TRIAL "WATTSHED_TRIAL" /* under `try`, the folder for a trainer's checkpoints */

#define MACHINE_FOLDER "/run/wattshed"
#define DAEMON_SOCKET_NAME "wattshedd.sock"

/* A variable's value, or NULL if it is unset or empty. */
static inline const char *environment(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* A variable's value as a whole number, or 0 if it is unset. */
static inline long environment_number(const char *name)
{
    return environment(name) ? strtol(environment(name), NULL, 10) : 0;
}

static inline const char *runtime_folder(void)
{
    const char *folder = environment(ENV_RUNTIME_DIR);

    return folder ? folder : MACHINE_FOLDER;
}

/* Where a running daemon would listen. */
static inline bool daemon_socket_path(struct path *path, struct error *error)
{
    const char *named = environment(ENV_SOCKET);

    if (!named)
        return path_join(path, runtime_folder(), DAEMON_SOCKET_NAME, error);
    TEXT_COPY(path->text, named);
    return true;
}

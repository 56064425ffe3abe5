#include "session/spawn.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <unistd.h>

#include "base/secrets.h"

pid_t spawn(const char *program, char **arguments, struct spawn_options options,
            struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t blocked;
    pid_t pid;

    (options.blocks_signals ? sigfillset : sigemptyset)(&blocked);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK |
                                 (options.group == OWN_GROUP ? POSIX_SPAWN_SETPGROUP : 0));
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        if (options.streams[i] >= 0)
            posix_spawn_file_actions_adddup2(&actions, options.streams[i], i);

    int code = posix_spawnp(&pid, program, &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (code == 0)
        return pid;
    error_set(error, false, "cannot run %s: %s", secrets_hide(program).text, strerror(code));
    errno = code;
    return -1;
}

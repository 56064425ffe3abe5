#include "cli/wrapper.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/install.h"

/* The page may be meant for the run folder, so that comes first. */
bool reserve_outputs(struct run_folder *folder, const char *output, const char *html,
                     char **command, struct error *error)
{
    return check_not_input(html, command, error) && run_folder_reserve(folder, output, error) &&
           (!html || file_check_writable(html, error));
}

void name_run(char name[static RUN_NAME_SIZE])
{
    struct random random = random_stream((uint64_t)(1e9 * clock_epoch_s()), (uint64_t)getpid());

    text_format(name, RUN_NAME_SIZE, "%08x", (unsigned)random_bits(&random));
}

/* Python finds the hooks by the sitecustomize in the boot folder. */
bool hook_job(struct rank_server *server, struct error *error)
{
    struct path boot, library;
    struct driver driver;

    server->listener = -1;
    setenv(ENV_LEADER, "", 1); /* even with no socket, wattshed.auto must start no second run */
    unsetenv(ENV_NO_CONTROL_REASON);
    if (!driver_load(&driver, error) || !installed_path(PYTHON_PACKAGE "/_boot", &boot, error) ||
        !installed_path(LIBRARY_FILE, &library, error) || !rank_server_open(server, error) ||
        !prepend_to_variable("PYTHONPATH", boot.text, error))
        return false;
    return (setenv(ENV_LIBRARY, library.text, 1) == 0 &&
            setenv(ENV_LEADER, server->socket.text, 1) == 0) ||
           fail_memory(error);
}

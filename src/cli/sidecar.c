#include "cli/sidecar.h"

#include <poll.h>
#include <unistd.h>

#include "base/environment.h"
#include "cli/child.h"
#include "rank/messages.h"

bool sidecar_start(struct error *error)
{
    static const char *const names[] = {ENV_LEADER,  ENV_NO_CONTROL_REASON, ENV_SOCKET,
                                        ENV_LIBRARY, ENV_RECORDER,          ENV_STEER,
                                        "PYTHONPATH"};
    json_t *variables = json_object();

    /* A scheduler signals all of a job's processes, and this one must stay for the report. */
    block_signals();
    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        json_object_set_new(variables, names[i], value ? json_string(value) : json_null());
    }
    json_t *line = json_pack("{si so}", "version", WIRE_VERSION, "environment", variables);
    bool written = json_dumpfd(line, STDOUT_FILENO, 0) == 0 && write(STDOUT_FILENO, "\n", 1) == 1;
    json_decref(line);
    return written || fail(error, "the job is not listening to its sidecar");
}

bool sidecar_check(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0;
}

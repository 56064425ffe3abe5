#include "cli/commands.h"
#include "daemon/client/query.h"
#include "report/site_report.h"

struct settings {
    bool json;
};

static const struct option options[] = {
    OPTION_JSON,
    {0},
};

static bool execute(const struct settings *settings, char **operands __attribute__((unused)),
                    struct error *error)
{
    DOCUMENT(document, NULL, &(struct warnings){0});
    json_auto_t *status = daemon_query_status(error);

    if (!status)
        return false;
    json_object_set_new(status, "version", json_integer(RESULT_VERSION));
    describe_node(&document, status);
    return EMIT_RESULT(&document, settings->json, json_incref(status), error);
}

const struct command status_command = {
    .name = "status",
    .operands = "",
    .summary = "Show the daemon's GPUs, their leases and the site's grants",
    .details = "It asks this machine's wattshedd, and changes nothing.",
    .example = "wattshed status --json",
    .options = options,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

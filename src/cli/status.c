#include "base/json.h"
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

static int run(const void *untyped, char **operands)
{
    const struct settings *settings = untyped;
    DOCUMENT(document, NULL, &(struct warnings){0});
    struct error error;
    json_t *status = daemon_query_status(&error);

    (void)operands;
    if (!status)
        return complain(&error);
    json_object_set_new(status, "version", json_integer(RESULT_VERSION));
    describe_node(&document, status);

    bool ok = EMIT_RESULT(&document, settings->json, json_incref(status), &error);
    json_decref(status);
    return ok ? EXIT_DONE : complain(&error);
}

const struct command status_command = {
    .name = "status",
    .operands = "",
    .summary = "Show the daemon's GPUs, their leases and the site's grants",
    .details = "It asks this machine's wattshedd, and changes nothing.",
    .example = "wattshed status --json",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "cli/commands.h"
#include "report/site_report.h"
#include "site/live/broker.h"

#define TIMEOUT_S 3

struct settings {
    struct broker_options broker;
    const char *html;
    bool json;
};

static const struct option options[] = {OPTIONS_BROKER, OPTION_HTML, OPTION_JSON, {0}};

static void take_warnings(const json_t *site, struct warnings *warnings)
{
    const json_t *list = json_object_get(site, "warnings");

    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            warn(warnings, "%s", json_string_value(json_array_get(list, i)));
}

static bool execute(const struct settings *settings, char **operands __attribute__((unused)),
                    struct error *error)
{
    struct warnings warnings = {0};
    DOCUMENT(document, settings->html, &warnings);
    struct broker_options reading = settings->broker;
    struct broker broker;

    reading.allows_anonymous = true; /* since asking changes nothing */
    if (!broker_open(&broker, &reading, error))
        return false;

    json_auto_t *site = broker_ask_status(&broker, TIMEOUT_S, error);
    broker_close(&broker);
    if (!site)
        return false;
    take_warnings(site, &warnings);
    describe_site(&document, site);
    return EMIT_RESULT(&document, settings->json, json_incref(site), error);
}

const struct command fleet_status_command = {
    .name = "fleet status",
    .operands = "",
    .summary = "Ask a site's coordinator for its power, jobs and troubles",
    .details = "It gives the target, what is committed and measured, compliance with each grid "
               "event, each job's lost work, and the nodes that need attention.",
    .example = "wattshed fleet status --nats nats://broker:4222",
    .options = options,
    .settings_size = sizeof(struct settings),
    .execute = execute,
};

#include <pwd.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "daemon/client/query.h"

struct settings {
    bool json;
};

static const struct option options[] = {
    OPTION_JSON,
    {0},
};

#define ROW "%3s  %7s  %7s  %8s  %s%s\n"
#define GRANT_COLUMNS "%7s  %8s  "

struct cell {
    char text[64];
};

static struct cell cell_of(const json_t *object, const char *key, const char *unit)
{
    const json_t *value = json_object_get(object, key);
    struct cell cell = {"-"};

    if (json_is_number(value))
        text_format(cell.text, sizeof cell.text, "%.0f%s", json_number_value(value), unit);
    return cell;
}

static struct error describe_lease(const json_t *lease)
{
    static const struct {
        const char *key, *before, *unit;
    } parts[] = {
        {"slurm_job_id", "job", ""},  {"pid", "process", ""},           {"age_s", "for", " s"},
        {"core_mhz", "core", " MHz"}, {"memory_mhz", "memory", " MHz"}, {"limit_w", "limit", " W"},
    };
    struct error line = {.text = "none"};

    if (!json_is_object(lease))
        return line;
    const struct passwd *user = getpwuid((uid_t)json_integer_value(json_object_get(lease, "user")));
    text_format(line.text, sizeof line.text, "user %s",
                user ? user->pw_name : cell_of(lease, "user", "").text);
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (json_is_number(json_object_get(lease, parts[i].key)))
            TEXT_APPEND(line.text, ", %s %s", parts[i].before,
                        cell_of(lease, parts[i].key, parts[i].unit).text);
    return line;
}

/* Two columns that only a node with a safe share has. */
static struct cell describe_grant(const json_t *grant)
{
    bool live = json_is_true(json_object_get(grant, "live"));
    struct cell cell = {""};

    if (json_is_object(grant))
        text_format(cell.text, sizeof cell.text, GRANT_COLUMNS,
                    live ? cell_of(grant, "limit_w", " W").text : "none",
                    cell_of(grant, "fallback_w", " W").text);
    return cell;
}

static void print_site(const json_t *site, bool capped)
{
    const char *name = json_string_value(json_object_get(site, "name"));
    const char *node = json_string_value(json_object_get(site, "node"));

    if (!name || !node)
        return;
    printf("Node %s is %s site %s, ", node,
           json_is_true(json_object_get(site, "connected")) ? "connected to" : "cut off from",
           name);
    if (capped)
        printf("with a safe share of %s.\n", cell_of(site, "safe_share_w", " W").text);
    else
        puts("and only reports.");
}

static void print_status(const json_t *status)
{
    const char *basis = json_string_value(json_object_get(status, "basis"));
    const json_t *gpus = json_object_get(status, "by_gpu"), *site = json_object_get(status, "site");
    bool capped = json_is_number(json_object_get(site, "safe_share_w"));
    struct cell more = {""};

    if (capped)
        text_format(more.text, sizeof more.text, GRANT_COLUMNS, "Grant", "Fallback");
    printf(ROW, "GPU", "Power", "Limit", "Clock", more.text, "Lease");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i), *readings = json_object_get(gpu, "readings");
        const char *trouble = json_string_value(json_object_get(gpu, "trouble"));

        printf(ROW, cell_of(gpu, "index", "").text, cell_of(readings, "power_w", " W").text,
               cell_of(readings, "limit_w", " W").text, cell_of(readings, "core_mhz", " MHz").text,
               describe_grant(json_object_get(gpu, "grant")).text,
               describe_lease(json_object_get(gpu, "lease")).text);
        if (trouble)
            printf("     trouble: %s\n", trouble);
    }
    print_site(site, capped);
    printf("Readings are %s.\n", basis ? basis : "of an unknown kind");
}

static int run(const void *untyped, char **operands)
{
    const struct settings *settings = untyped;
    struct error error;
    json_t *status = inquire_status(&error);

    (void)operands;
    if (!status)
        return complain(&error);
    if (settings->json) {
        json_object_set_new(status, "version", json_integer(RESULT_VERSION));
        return print_json(status, &(struct warnings){0}, &error) ? EXIT_DONE : complain(&error);
    }
    print_status(status);
    json_decref(status);
    return EXIT_DONE;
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

#include "site/live/leader_record_json.h"

#include <stdint.h>

#include "base/json.h"
#include "base/message_fields.h"

enum { RECORD_VERSION = 1 };

static json_t *write_bounds(const struct node_bounds *node)
{
    json_t *bounds = json_array();

    for (int gpu = 0; gpu < node->count; gpu++)
        bounds = json_append(bounds, json_integer(node->bound_w[gpu]));
    return bounds;
}

json_t *json_of_leader_record(const struct leader_record *record, const struct names *nodes)
{
    json_t *bounds = json_object();

    for (int node = 0; node < nodes->count; node++)
        if (record->bounds[node].count &&
            json_object_set_new(bounds, nodes->items[node], write_bounds(&record->bounds[node])) <
                0) {
            json_decref(bounds);
            return NULL;
        }
    return json_pack("{si sI sI sf sf so}", "version", RECORD_VERSION, "origin",
                     (json_int_t)record->origin, "holder", (json_int_t)record->holder, "holds_s",
                     record->holds_s, "lifetime_s", record->lifetime_s, "nodes", bounds);
}

static bool read_bounds(const json_t *bounds, struct node_bounds *node)
{
    if (json_array_size(bounds) > NODE_GPUS_MAX || (bounds && !json_is_array(bounds)))
        return false;
    node->count = (int)json_array_size(bounds);
    for (int gpu = 0; gpu < node->count; gpu++) {
        node->bound_w[gpu] = (int)count_in(json_array_get(bounds, gpu), GPU_MAX_W);
        if (node->bound_w[gpu] < 0)
            return false;
    }
    return true;
}

/* Leading without one of the leader record's nodes would hand out the power that it holds. */
static bool check_listed(json_t *bounds, const struct names *nodes, struct error *error)
{
    const char *name;
    json_t *unused;

    json_object_foreach(bounds, name, unused)
        if (names_find(nodes, name) < 0)
            return fail(error,
                        "this coordinator cannot lead: %s holds power, and is not in its table "
                        "(add it, with a safe share of 0 if it has gone for good)",
                        is_node_name(name) ? name : "a node");
    return true;
}

bool read_leader_record(const json_t *json, long revision, const struct names *nodes,
                        struct leader_record *record, struct error *error)
{
    json_t *bounds = json_object_get(json, "nodes");
    int version = count_at(json, "version", INT32_MAX);
    struct leader_record found = {
        .revision = revision,
        .origin = count_in(json_object_get(json, "origin"), INT64_MAX / 4),
        .holder = count_in(json_object_get(json, "holder"), INT64_MAX),
        .holds_s = number_in(json_object_get(json, "holds_s"), 0, LIFETIME_MAX_S),
        .lifetime_s = number_in(json_object_get(json, "lifetime_s"), 0, LIFETIME_MAX_S),
        .bounds = record->bounds,
    };
    bool sound =
        revision == 0 || (version == RECORD_VERSION && found.origin >= 0 && found.holder > 0 &&
                          found.holds_s >= 0 && found.lifetime_s >= 0 && json_is_object(bounds));

    if (version > RECORD_VERSION)
        return fail(error, "the leader record is a newer coordinator's (update this one)");
    if (nodes && !check_listed(bounds, nodes, error))
        return false;
    for (int node = 0; sound && nodes && node < nodes->count; node++)
        sound = read_bounds(json_object_get(bounds, nodes->items[node]), &record->bounds[node]);
    if (sound)
        *record = revision ? found : (struct leader_record){.bounds = record->bounds};
    return sound || fail(error, "the leader record is damaged (once every node is back at its safe "
                                "share, delete the bucket)");
}

#include "site/live/site_messages.h"

#include "base/json.h"
#include "base/message_fields.h"
#include "base/text.h"

#define NUMBER_MAX (INT64_MAX / 2)

static json_t *write_gpu(const struct node_gpu *gpu)
{
    return json_pack("[iiiio?bbo*]", gpu->job + 1, gpu->least_w, gpu->top_w, gpu->ceiling_w,
                     json_real(round(gpu->power_w)), gpu->at_limit, gpu->stuck,
                     gpu->mean_w > 0 ? json_integer(llround(gpu->mean_w)) : NULL);
}

static json_t *write_job(const struct node_job *job)
{
    bool claims = job->claims.pausable || job->claims.point_count;

    return json_pack("{ss so* ss*}", "name", job->name, "claims",
                     claims ? json_of_claims(&job->claims) : NULL, "pod",
                     *job->pod ? job->pod : NULL);
}

/* A report that lacked a GPU because memory ran out would understate its node, so none is sent. */
json_t *message_report(const struct node_report *report)
{
    json_t *gpus = json_array(), *jobs = json_array();

    for (int i = 0; i < report->gpu_count; i++)
        gpus = json_append(gpus, write_gpu(&report->gpus[i]));
    for (int i = 0; i < report->job_count; i++)
        jobs = json_append(jobs, write_job(&report->jobs[i]));
    return message_make(MESSAGE_REPORT,
                        json_pack("{sI sf sI sI sf sb so so}", "incarnation",
                                  (json_int_t)report->incarnation, "sent_s", report->sent_s,
                                  "revision", (json_int_t)report->taken.revision, "serial",
                                  (json_int_t)report->taken.serial, "safe_share_w", report->safe_w,
                                  "simulated", report->simulated, "gpus", gpus, "jobs", jobs));
}

static int watts_in(const json_t *row, size_t index)
{
    return (int)count_in(json_array_get(row, index), GPU_MAX_W);
}

static bool read_node_gpu(const json_t *row, int jobs, struct node_gpu *gpu)
{
    *gpu = (struct node_gpu){
        .job = (int)count_in(json_array_get(row, 0), jobs) - 1,
        .least_w = watts_in(row, 1),
        .top_w = watts_in(row, 2),
        .ceiling_w = watts_in(row, 3),
        .power_w = number_in(json_array_get(row, 4), 0, GPU_MAX_W),
        .at_limit = json_is_true(json_array_get(row, 5)),
        .stuck = json_is_true(json_array_get(row, 6)),
        .mean_w = max_int(watts_in(row, 7), 0),
    };
    return gpu->job >= -1 && gpu->ceiling_w >= 0 && gpu->top_w >= gpu->least_w &&
           gpu->least_w >= !gpu->stuck;
}

static bool read_node_job(const json_t *fields, struct node_job *job)
{
    const char *name = json_string_value(json_object_get(fields, "name"));

    TEXT_COPY(job->name, name ? name : "");
    text_make_printable(job->name);
    TEXT_COPY(job->pod, text_at(fields, "pod"));
    text_make_printable(job->pod);
    read_claims(json_object_get(fields, "claims"), &job->claims);
    return *job->name;
}

static struct grant_id read_id(const json_t *message)
{
    return (struct grant_id){count_in(json_object_get(message, "revision"), NUMBER_MAX),
                             count_in(json_object_get(message, "serial"), NUMBER_MAX)};
}

bool read_report(const json_t *message, struct node_report *report)
{
    const json_t *gpus = json_object_get(message, "gpus"), *jobs = json_object_get(message, "jobs");

    if (message_type(message) != MESSAGE_REPORT || json_array_size(gpus) > NODE_GPUS_MAX ||
        json_array_size(jobs) > json_array_size(gpus))
        return false;
    report->incarnation = count_in(json_object_get(message, "incarnation"), NUMBER_MAX);
    report->sent_s = amount_at(message, "sent_s");
    report->taken = read_id(message);
    report->safe_w = amount_at(message, "safe_share_w");
    report->simulated = json_is_true(json_object_get(message, "simulated"));
    report->gpu_count = (int)json_array_size(gpus);
    report->job_count = (int)json_array_size(jobs);
    for (int i = 0; i < report->gpu_count; i++)
        if (!read_node_gpu(json_array_get(gpus, i), report->job_count, &report->gpus[i]))
            return false;
    for (int i = 0; i < report->job_count; i++)
        if (!read_node_job(json_array_get(jobs, i), &report->jobs[i]))
            return false;
    return report->gpu_count > 0 && report->incarnation >= 0 && report->sent_s >= 0 &&
           report->safe_w >= 0;
}

json_t *message_grant(const struct grant *grant)
{
    json_t *gpus = json_array();

    for (int i = 0; i < grant->gpu_count; i++)
        json_array_append_new(gpus, json_pack("[ib]", grant->limit_w[i], grant->pause[i]));
    return message_make(MESSAGE_GRANT,
                        json_pack("{sI sI sI sf sf so}", "revision", (json_int_t)grant->id.revision,
                                  "serial", (json_int_t)grant->id.serial, "incarnation",
                                  (json_int_t)grant->incarnation, "sent_s", grant->sent_s,
                                  "lifetime_s", grant->lifetime_s, "gpus", gpus));
}

bool read_grant(const json_t *message, struct grant *grant)
{
    const json_t *gpus = json_object_get(message, "gpus");

    if (message_type(message) != MESSAGE_GRANT || json_array_size(gpus) > NODE_GPUS_MAX)
        return false;
    *grant = (struct grant){
        .id = read_id(message),
        .incarnation = count_in(json_object_get(message, "incarnation"), NUMBER_MAX),
        .sent_s = amount_at(message, "sent_s"),
        .lifetime_s =
            number_in(json_object_get(message, "lifetime_s"), LIFETIME_MIN_S, LIFETIME_MAX_S),
        .gpu_count = (int)json_array_size(gpus),
    };
    for (int i = 0; i < grant->gpu_count; i++) {
        grant->limit_w[i] = watts_in(json_array_get(gpus, i), 0);
        grant->pause[i] = json_is_true(json_array_get(json_array_get(gpus, i), 1));
        if (grant->limit_w[i] < 0)
            return false;
    }
    return grant->id.revision > 0 && grant->id.serial > 0 && grant->sent_s >= 0 &&
           grant->lifetime_s > 0;
}

/* Version 1 has the same fields, but its coordinators know nothing of the site's stored terms. */
enum { RECORD_VERSION = 2 };

static json_t *write_bounds(const struct node_bounds *node)
{
    json_t *bounds = json_array();

    for (int gpu = 0; gpu < node->count; gpu++)
        bounds = json_append(bounds, json_integer(node->bound_w[gpu]));
    return bounds;
}

json_t *json_of_leader_record(const struct leader_record *record, const struct site *site)
{
    struct handover handover = record->handover;
    json_t *bounds = json_object(), *meters = json_object();

    for (int node = 0; node < site->names.count; node++)
        if (handover.bounds[node].count)
            bounds =
                json_put(bounds, site->names.items[node], write_bounds(&handover.bounds[node]));
    for (int i = 0; i < site->limit_count; i++)
        if (handover.meters[i].parts)
            meters = json_put(
                meters, site->limits[i].name,
                json_pack("[if]", handover.meters[i].parts, ceil(handover.meters[i].excess_w)));
    return json_pack("{si sI sI sf sf so so}", "version", RECORD_VERSION, "origin",
                     (json_int_t)record->origin, "holder", (json_int_t)record->holder, "holds_s",
                     record->holds_s, "lifetime_s", record->lifetime_s, "nodes", bounds, "meters",
                     meters);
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

static struct meter_record read_meter(const json_t *row)
{
    return (struct meter_record){max_int((int)count_in(json_array_get(row, 0), INT32_MAX), 0),
                                 fmax(number_in(json_array_get(row, 1), 0, INFINITY), 0)};
}

/* Leading without one of the leader record's nodes would hand out the power that it holds. */
static bool check_listed(json_t *bounds, const struct names *nodes, struct error *error)
{
    const char *name;
    json_t *unused;

    json_object_foreach(bounds, name, unused)
        if (names_find(nodes, name) < 0)
            return fail(
                error,
                "this coordinator cannot lead: %s holds power, and is not in its table "
                "(add it; if it has gone for good, with a safe share of 0 and --replace-terms)",
                is_node_name(name) ? name : "a node");
    return true;
}

bool read_leader_record(const json_t *json, long revision, const struct site *site,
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
        .handover = record->handover,
    };
    bool sound =
        revision == 0 || (version >= 1 && found.origin >= 0 && found.holder > 0 &&
                          found.holds_s >= 0 && found.lifetime_s >= 0 && json_is_object(bounds));

    if (version > RECORD_VERSION)
        return fail(error, "the leader record is a newer coordinator's (update this one)");
    if (site && !check_listed(bounds, &site->names, error))
        return false;
    for (int node = 0; sound && site && node < site->names.count; node++)
        sound = read_bounds(json_object_get(bounds, site->names.items[node]),
                            &found.handover.bounds[node]);
    for (int i = 0; sound && site && i < site->limit_count; i++)
        found.handover.meters[i] =
            read_meter(json_object_get(json_object_get(json, "meters"), site->limits[i].name));
    if (sound)
        *record = revision ? found : (struct leader_record){.handover = found.handover};
    return sound || fail(error, "the leader record is damaged (once every node is back at its safe "
                                "share, delete the bucket)");
}

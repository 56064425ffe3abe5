#include "site/live/store.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"

#define BUCKET "wattshed-%s"

enum { MOST_REPLICAS = 3 };

void store_close(struct store *store)
{
    kvStore_Destroy(store->bucket);
    jsCtx_Destroy(store->stream);
    *store = (struct store){store->broker, .timeout_s = store->timeout_s};
}

const char *store_explain(natsStatus status)
{
    return status == NATS_NO_RESPONDERS ? "it is not enabled, or has no leader"
           : status == NATS_MAX_PAYLOAD ? "it is too large (raise the max_payload of NATS)"
           : status == NATS_ERR         ? "it was refused"
                                        : natsStatus_GetText(status);
}

/* The bucket may have been removed, so it is looked up again after any failure. */
static bool succeeded(struct store *store, natsStatus status, struct error *error)
{
    if (status == NATS_OK)
        return true;
    store_close(store);
    return fail(error, "cannot reach the leader record in JetStream: %s", store_explain(status));
}

bool store_connect(struct store *store, struct error *error)
{
    jsOptions options;

    if (!broker_check(store->broker, error))
        return false;
    jsOptions_Init(&options);
    options.Wait = llround(1e3 * store->timeout_s);
    return store->stream ||
           succeeded(store,
                     natsConnection_JetStream(&store->stream, store->broker->connection, &options),
                     error);
}

/* Trying is the only way to learn how many servers can hold a replica. */
static natsStatus make_bucket(struct store *store, const char *name)
{
    natsStatus status = NATS_ERR;
    kvConfig config;

    kvConfig_Init(&config);
    config.Bucket = name;
    for (config.Replicas = MOST_REPLICAS; status == NATS_ERR && config.Replicas; config.Replicas--)
        status = js_CreateKeyValue(&store->bucket, store->stream, &config);
    return status;
}

static bool open_bucket(struct store *store, struct error *error)
{
    char name[SUBJECT_SIZE];

    if (!store_connect(store, error))
        return false;
    if (store->bucket)
        return true;
    text_format(name, sizeof name, BUCKET, store->broker->options.site);

    natsStatus status = js_KeyValue(&store->bucket, store->stream, name);
    return succeeded(store, status == NATS_NOT_FOUND ? make_bucket(store, name) : status, error);
}

bool store_get(struct store *store, const char *key, json_t **json, long *revision,
               struct error *error)
{
    kvEntry *entry = NULL;

    if (!open_bucket(store, error))
        return false;
    natsStatus status = kvStore_Get(&entry, store->bucket, key);
    if (status != NATS_NOT_FOUND && !succeeded(store, status, error))
        return false;
    *json =
        entry ? json_loadb(kvEntry_Value(entry), (size_t)kvEntry_ValueLen(entry), 0, NULL) : NULL;
    *revision = entry ? (long)kvEntry_Revision(entry) : 0;
    kvEntry_Destroy(entry);
    return true;
}

bool store_put(struct store *store, const char *key, json_t *json, long *revision,
               struct error *error)
{
    char *text = json_dumps(json, JSON_COMPACT);
    bool ok = text ? open_bucket(store, error) : fail_memory(error);
    uint64_t next = 0;

    ok = ok && succeeded(store,
                         *revision ? kvStore_UpdateString(&next, store->bucket, key, text,
                                                          (uint64_t)*revision)
                                   : kvStore_CreateString(&next, store->bucket, key, text),
                         error);
    if (ok)
        *revision = (long)next;
    json_decref(json);
    free(text);
    return ok;
}

static natsStatus describe_bucket(struct store *store, jsStreamInfo **info)
{
    char name[SUBJECT_SIZE];

    text_format(name, sizeof name, "KV_" BUCKET, store->broker->options.site);
    return js_GetStreamInfo(info, store->stream, name, NULL, NULL);
}

int store_count_replicas(struct store *store, struct error *error)
{
    jsStreamInfo *info = NULL;
    int replicas = 0;

    if (open_bucket(store, error) && succeeded(store, describe_bucket(store, &info), error))
        replicas = (int)info->Config->Replicas;
    jsStreamInfo_Destroy(info);
    return replicas;
}

/* JetStream refuses more replicas than it has servers running, and never adds any by itself. */
int store_replicate(struct store *store)
{
    jsStreamInfo *info = NULL;
    natsStatus status = NATS_ERR;

    if (!store->bucket || store->replicated || describe_bucket(store, &info) != NATS_OK)
        return 0;

    bool is_cluster = info->Cluster && info->Cluster->Name && *info->Cluster->Name;
    int had = (int)info->Config->Replicas, replicas = MOST_REPLICAS + 1;

    store->replicated = !is_cluster || had >= MOST_REPLICAS;
    while (is_cluster && status == NATS_ERR && --replicas > had) {
        info->Config->Replicas = replicas;
        status = js_UpdateStream(NULL, store->stream, info->Config, NULL, NULL);
    }
    jsStreamInfo_Destroy(info);
    return status == NATS_OK ? replicas : 0;
}

#include "site/live/leader_store.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "site/live/leader_record_json.h"

#define KEY "mandate"
#define REVISIONS_PER_S 100 /* far more than any leader writes */

enum { MOST_REPLICAS = 3 };

void leader_record_store_close(struct leader_record_store *store)
{
    kvStore_Destroy(store->bucket);
    jsCtx_Destroy(store->stream);
    store->bucket = NULL;
    store->stream = NULL;
}

/* The bucket may have been removed, so it is looked up afresh after any failure. */
static bool succeeded(struct leader_record_store *store, natsStatus status, struct error *error)
{
    if (status == NATS_OK)
        return true;
    leader_record_store_close(store);
    return fail(error, "the mandate cannot be had from JetStream: %s",
                status == NATS_NO_RESPONDERS ? "it is not enabled, or has no leader"
                : status == NATS_MAX_PAYLOAD ? "it is too large (raise the max_payload of NATS)"
                : status == NATS_ERR         ? "it was refused"
                                             : natsStatus_GetText(status));
}

/* Only a cluster takes replicas, and nothing but trying tells one from a single server. */
static natsStatus make_bucket(struct leader_record_store *store, const char *name)
{
    kvConfig config;

    kvConfig_Init(&config);
    config.Bucket = name;
    config.Replicas = MOST_REPLICAS;
    natsStatus status = js_CreateKeyValue(&store->bucket, store->stream, &config);
    config.Replicas = 1;
    return status == NATS_ERR ? js_CreateKeyValue(&store->bucket, store->stream, &config) : status;
}

static bool reach(struct leader_record_store *store, struct error *error)
{
    char name[SUBJECT_SIZE];
    jsOptions options;

    if (!broker_check(store->broker, error))
        return false;
    if (store->bucket)
        return true;
    text_format(name, sizeof name, "wattshed-%s", store->site_name);
    jsOptions_Init(&options);
    options.Wait = llround(1e3 * store->patience_s);

    natsStatus status =
        natsConnection_JetStream(&store->stream, store->broker->connection, &options);
    if (status == NATS_OK)
        status = js_KeyValue(&store->bucket, store->stream, name);
    return succeeded(store, status == NATS_NOT_FOUND ? make_bucket(store, name) : status, error);
}

/* A replica may answer with an old revision. That is safe, since no write succeeds from one. */
bool leader_record_store_read(struct leader_record_store *store,
                              struct leader_record *leader_record, bool with_records,
                              struct error *error)
{
    kvEntry *entry = NULL;

    if (!reach(store, error))
        return false;
    natsStatus status = kvStore_Get(&entry, store->bucket, KEY);
    if (status != NATS_NOT_FOUND && !succeeded(store, status, error))
        return false;

    json_t *record =
        entry ? json_loadb(kvEntry_Value(entry), (size_t)kvEntry_ValueLen(entry), 0, NULL) : NULL;
    bool ok =
        read_leader_record_record(record, entry ? (long)kvEntry_Revision(entry) : 0,
                                  with_records ? &store->site->names : NULL, leader_record, error);
    if (!entry)
        leader_record->origin = llround(REVISIONS_PER_S * clock_epoch_s());
    json_decref(record);
    kvEntry_Destroy(entry);
    return ok;
}

bool leader_record_store_write(struct leader_record_store *store,
                               struct leader_record *leader_record, struct error *error)
{
    uint64_t revision = 0;

    if (!reach(store, error))
        return false;
    json_t *record = json_of_leader_record_record(leader_record, &store->site->names);
    char *text = json_dumps(record, JSON_COMPACT);
    json_decref(record);
    if (!text)
        return fail_memory(error);

    natsStatus status = leader_record->revision
                            ? kvStore_UpdateString(&revision, store->bucket, KEY, text,
                                                   (uint64_t)leader_record->revision)
                            : kvStore_CreateString(&revision, store->bucket, KEY, text);
    free(text);
    leader_record->revision = (long)revision;
    return succeeded(store, status, error);
}

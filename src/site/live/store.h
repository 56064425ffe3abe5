/* A site's bucket in JetStream, which holds JSON under a few keys and can compare and swap. */
#pragma once

#include "site/live/broker.h"

/* Initialise the first two fields, and zero the rest. It opens itself when it is used. */
struct store {
    struct broker *broker;
    double timeout_s;

    jsCtx *stream;
    kvStore *bucket;
    bool replicated; /* it has all the replicas that it should have */
};

/* Call when the broker has a new connection, too. */
void store_close(struct store *store);

/* Makes `stream` ready for use, and leaves the bucket alone. */
bool store_connect(struct store *store, struct error *error);

/* Why JetStream failed, as a clause. */
const char *store_explain(natsStatus status);

/*
 * The revision is 0 if the key is missing, and the JSON is NULL then or if it is damaged. A replica
 * may answer with an old revision. That is safe, since no write succeeds from one.
 */
bool store_get(struct store *store, const char *key, json_t **json, long *revision,
               struct error *error);

/* Succeeds only if the key still has that revision, and then updates it. Takes the JSON. */
bool store_put(struct store *store, const char *key, json_t *json, long *revision,
               struct error *error);

/* Returns 0 if it fails. */
int store_count_replicas(struct store *store, struct error *error);

/* Spreads the bucket over more of a cluster's servers. Returns its replicas if it did, or 0. */
int store_replicate(struct store *store);

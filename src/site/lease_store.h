/* A site's lease, as one key of a JetStream bucket. */
#pragma once

#include "broker/broker.h"
#include "fleet/reign.h"

/* Start with the first four. The bucket is made if it is not there. */
struct lease_store {
    struct broker *broker;
    const struct site *site;
    const char *site_name;
    double patience_s;

    jsCtx *stream;
    kvStore *bucket;
};

/* These two are as in `struct site_ports`. */
bool lease_store_read(struct lease_store *store, struct site_lease *lease, bool with_records,
                      struct error *error);
bool lease_store_write(struct lease_store *store, struct site_lease *lease, struct error *error);

void lease_store_close(struct lease_store *store);

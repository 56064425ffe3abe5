/* A site's mandate, as one key of a JetStream bucket. */
#pragma once

#include "broker/broker.h"
#include "fleet/reign.h"

/* Start with the first four. The bucket is made if it is not there. */
struct mandate_store {
    struct broker *broker;
    const struct site *site;
    const char *site_name;
    double patience_s;

    jsCtx *stream;
    kvStore *bucket;
};

/* These two are as in `struct site_ports`. */
bool mandate_store_read(struct mandate_store *store, struct mandate *mandate, bool with_records,
                        struct error *error);
bool mandate_store_write(struct mandate_store *store, struct mandate *mandate, struct error *error);

void mandate_store_close(struct mandate_store *store);

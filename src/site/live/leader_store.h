/* A site's leader record, as one key of a JetStream bucket. */
#pragma once

#include "site/election.h"
#include "site/live/broker.h"

/* Start with the first four. The bucket is made if it is not there. */
struct leader_record_store {
    struct broker *broker;
    const struct site *site;
    const char *site_name;
    double patience_s;

    jsCtx *stream;
    kvStore *bucket;
};

/* These two are as in `struct site_ports`. */
bool leader_record_store_read(struct leader_record_store *store,
                              struct leader_record *leader_record, bool with_records,
                              struct error *error);
bool leader_record_store_write(struct leader_record_store *store,
                               struct leader_record *leader_record, struct error *error);

void leader_record_store_close(struct leader_record_store *store);

/* A rank's part in a site: claims go from its leader to its lease, and rations the other way. */
#pragma once

#include "job/gate.h"
#include "job/lessee.h"
#include "wire/brief_messages.h"

/* A zeroed envoy says nothing until its lease is in a site, or it is briefed. */
struct envoy {
    struct gate gate;
    struct brief brief;
    bool has_told;
    struct standing told;
};

void envoy_hear(struct envoy *envoy, const json_t *message, double now_s);

/* `is_idle` says that the stream has passed all its marks. */
void envoy_poll(struct envoy *envoy, struct lessee *lessee, const struct link *leader,
                bool is_idle);

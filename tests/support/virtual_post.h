/* A virtual site's broker: it loses, repeats, delays and reorders, and so does its store. */
#pragma once

#include "support/virtual_site.h"

struct letter {
    double due_s;
    int node, coordinator; /* for the node if there is no coordinator, which is -1 */
    struct node_report *report;
    struct grant grant;
};

void post_report(struct virtual_site *site, int node, int coordinator,
                 const struct node_report *report);
void post_grant(struct virtual_site *site, int node, const struct grant *grant);

/* Offers each letter that is due, and keeps those for which `deliver` returns false. */
void post_deliver(struct virtual_site *site,
                  bool (*deliver)(struct virtual_site *, const struct letter *));
void post_clear(struct virtual_site *site);

/* The store's side of `struct site_ports`, for a virtual coordinator. */
bool store_read(void *self, struct leader_record *leader_record, bool with_records,
                struct error *error);
bool store_write(void *self, struct leader_record *leader_record, struct error *error);

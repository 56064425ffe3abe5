/* A coordinator on a live broker: it hears the nodes, takes its rounds and answers for the site. */
#pragma once

#include "site/compliance_log.h"
#include "site/live/leader_store.h"

struct dispatch_options {
    struct broker_options broker;
    const struct site *site;
    const struct job_terms *terms; /* these two may change between turns */
    const struct curtailments *curtailments;
    double lifetime_s, ramp_w_per_s, window_s;
    bool observes;
    void (*say)(const char *text);
};

struct dispatch {
    struct dispatch_options options;
    struct broker broker;
    natsSubscription *reports, *inquiries;
    struct leader_record_store store;
    struct coordinator coordinator;
    struct election election;
    struct follower follower;
    struct compliance_log compliance_log;
    struct warnings warnings; /* each has been said */
    struct warnings of_files; /* the caller's, about the site's files as they now are */

    /* What was last said. */
    enum office office;
    struct error trouble;
    bool was_short;
};

/* Close it even if this fails. It must not move while it is open. */
bool dispatch_open(struct dispatch *dispatch, const struct dispatch_options *options,
                   struct error *error);

/* Listens for a tenth of a second, and then acts. */
bool dispatch_turn(struct dispatch *dispatch, struct error *error);

/* See report/site_report.h. */
json_t *dispatch_describe(const struct dispatch *dispatch);

struct warnings dispatch_warnings(const struct dispatch *dispatch);

void dispatch_close(struct dispatch *dispatch);

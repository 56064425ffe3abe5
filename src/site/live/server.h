/* A coordinator on NATS: it receives reports, sends grants and answers status requests. */
#pragma once

#include "site/compliance_log.h"
#include "site/election.h"
#include "site/live/history_recorder.h"
#include "site/live/history_writer.h"
#include "site/live/prometheus.h"
#include "site/live/site_terms.h"
#include "site/live/site_warnings.h"
#include "site/live/store.h"

struct site_server_options {
    struct broker_options broker;
    struct prometheus_options prometheus;
    struct meter_terms meter_terms;
    const struct site *site;
    struct job_priorities *jobs; /* these two may change between rounds */
    struct grid_events *events;
    double lifetime_s, ramp_w_per_s, window_s;
    double history_kept_s;
    bool observes, replaces_terms;
    void (*say)(const char *text);
};

struct site_server {
    struct site_server_options options;
    struct broker broker;
    struct inbox *reports, *requests;
    struct prometheus prometheus;
    struct store store;
    double heard_s;      /* by when every node that is up has reported */
    double replicated_s; /* when more replicas were last sought */
    struct site_terms terms;
    long terms_revision; /* in the store, as last read or written */
    bool inherited;      /* it has read the stored terms */
    bool follows_terms;  /* and its own tables allowed it to follow the latest */
    bool unwritten;      /* it is taking over, and must write its own */
    struct coordinator coordinator;
    struct election election;
    struct target_ramp ramp;
    struct compliance_log compliance_log;
    struct history_recorder recorder;
    struct history_writer *writer;
    struct warnings warnings; /* each has been logged */
    struct warnings of_files; /* the caller's, about the site's files as they now are */

    /* The state that was last logged. */
    enum coordinator_role role;
    struct error trouble;
    struct warnings of_terms, of_history, of_meters;
    struct known_risks risks;
    bool was_short;
};

/* Close it even if this fails. It must not move while it is open. */
bool site_server_open(struct site_server *server, const struct site_server_options *options,
                      struct error *error);

/* Receives reports for a tenth of a second, and then runs one round. */
bool site_server_round(struct site_server *server, struct error *error);

/* See report/site_report.h. */
json_t *site_server_status(const struct site_server *server);

struct warnings site_server_warnings(const struct site_server *server);

void site_server_close(struct site_server *server);

/*
 * The messages between nodes and their coordinator, under NATS subjects of wattshed.SITE:
 *
 *   report.NODE   from a daemon, each second and as soon as it has acted on a change
 *   grant.NODE    from the leading coordinator, for each report and whenever its limits change
 *   status        a status as in requests.h, which the leader or an observer answers
 *   history.>     from coordinators to JetStream, as in history_stream.h
 */
#pragma once

#include "site/election.h"

#define TOPIC_REPORT "report"
#define TOPIC_GRANT "grant"
#define TOPIC_STATUS "status"
#define TOPIC_HISTORY "history"

json_t *message_report(const struct node_report *report);
bool read_report(const json_t *message, struct node_report *report);

json_t *message_grant(const struct grant *grant);
bool read_grant(const json_t *message, struct grant *grant);

/*
 * The leader record, as coordinators store it for each other:
 *
 *   {"version": 2, "origin": 0, "holder": 81, "holds_s": 5, "lifetime_s": 10,
 *    "nodes": {"a": [400]}, "meters": {"rack 1": [2, 250]}}
 *
 * A meter has its parts and its excess.
 */
json_t *json_of_leader_record(const struct leader_record *record, const struct site *site);

/*
 * A revision of 0 means that there is no record. The handover is read only if `site` is set. A
 * damaged record is refused, since nodes may still hold the power that it listed.
 */
bool read_leader_record(const json_t *json, long revision, const struct site *site,
                        struct leader_record *record, struct error *error);

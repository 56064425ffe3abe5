/*
 * The messages between nodes and their coordinator, under NATS subjects of wattshed.SITE:
 *
 *   report.NODE   from a daemon, each second and as soon as it has acted on a change
 *   grant.NODE    from the leading coordinator, for each report and whenever its limits change
 *   status        a status as in requests.h, which the leader or an observer answers
 */
#pragma once

#include "base/message.h"
#include "site/grant.h"

#define TOPIC_REPORT "report"
#define TOPIC_GRANT "grant"
#define TOPIC_STATUS "status"

json_t *message_report(const struct node_report *report);
bool read_report(const json_t *message, struct node_report *report);

json_t *message_grant(const struct grant *grant);
bool read_grant(const json_t *message, struct grant *grant);

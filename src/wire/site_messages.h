/*
 * The messages between nodes and their coordinator, under NATS subjects of wattshed.SITE:
 *
 *   report.NODE   from a daemon, each second and as soon as it has acted on a change
 *   grant.NODE    from the leading coordinator, for each report and whenever its limits change
 *   status        a status as in requests.h, which the leader or an observer answers
 *
 * And between a job and its daemon, under a lease whose terms say that the node is in a site:
 *
 *   claims {run, claims}   answered by a done that holds the GPU's ration
 */
#pragma once

#include "fleet/grant.h"
#include "wire/message.h"

#define TOPIC_REPORT "report"
#define TOPIC_GRANT "grant"
#define TOPIC_STATUS "status"

/* An object, for other messages to hold. */
json_t *json_of_claims(const struct job_claims *claims);

json_t *message_report(const struct node_report *report);
bool read_report(const json_t *message, struct node_report *report);

json_t *message_grant(const struct grant *grant);
bool read_grant(const json_t *message, struct grant *grant);

/* `run` tells the job from its user's others, and is the same on all its nodes. */
json_t *message_claims(const char *run, const struct job_claims *claims);
const char *read_claims_request(const json_t *message, struct job_claims *claims); /* or NULL */

json_t *message_ration(struct ration ration);
struct ration read_ration(const json_t *message);

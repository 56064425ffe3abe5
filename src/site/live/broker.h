/*
 * A connection to any one of a site's NATS servers. Whoever can publish there can set every GPU's
 * limit, so there is none while a server beyond loopback admits clients without credentials.
 */
#pragma once

#include <jansson.h>

#include "site/live/dialing.h"
#include "site/live/urls.h"

enum { SUBJECT_SIZE = 192, SERVERS_MAX = 64, INBOXES_MAX = 2 };

/* A subscription, which is made again on each connection. */
struct inbox {
    struct subject {
        char text[SUBJECT_SIZE];
    } subject;
    natsSubscription *subscription;
};

struct known_server {
    char address[ADDRESS_SIZE];
    int url;          /* that named it, or through which it was learnt */
    bool learnt;      /* from the cluster */
    bool listed;      /* by the cluster, in the review that is under way */
    bool safe;        /* it is on loopback, or demands credentials */
    double checked_s; /* 0 if a check is due */
};

/* It must not move while it is open. */
struct broker {
    struct broker_options options;
    struct urls urls;
    char prefix[SUBJECT_SIZE / 2];
    struct known_server servers[SERVERS_MAX];
    int server_count, current;
    struct inbox inboxes[INBOXES_MAX];
    int inbox_count;

    natsConnection *connection; /* may be NULL */
    struct error trouble;       /* the reason, whenever there is no connection */
    double due_s, rechecked_s;
};

/* The checks of `broker_open` that need neither a file nor a connection. */
bool broker_check_options(const struct broker_options *options, struct error *error);

/* Fails for wrong options or files, or an unsafe server, but not for an unreachable one. */
bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error);

/* Waits briefly for published messages to be sent. */
void broker_close(struct broker *broker);

/* Call often. Returns whether it has made a new connection; trying to can take seconds. */
bool broker_maintain(struct broker *broker);

/* Fails, with the reason, while there is no connection. */
bool broker_check(const struct broker *broker, struct error *error);

/* The same, but it first tries to connect for a while. */
bool broker_await(struct broker *broker, double timeout_s, struct error *error);

/* Fails if the server has refused a subject. The connection still works for the others. */
bool broker_check_permitted(const struct broker *broker, struct error *error);

/* A topic is one of site_messages.h. `node` may be NULL, or ">" for all. */
struct subject broker_subject(const struct broker *broker, const char *topic, const char *node);

/* Up to INBOXES_MAX. */
struct inbox *broker_listen(struct broker *broker, const char *topic, const char *node);

/* Takes ownership of `message`, which may be NULL. Without a connection it is dropped. */
void broker_publish(struct broker *broker, const char *topic, const char *node, json_t *message);

/* NULL if it is not JSON. */
json_t *broker_parse(const natsMsg *message);

struct delivery {
    json_t *message; /* the receiver frees it; NULL if it is not JSON */
    char node[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
};

/* Returns whether a message arrived within the timeout, which may be 0. */
bool broker_receive(const struct broker *broker, const struct inbox *inbox, double timeout_s,
                    struct delivery *delivery);

void broker_reply(struct broker *broker, const struct delivery *request, json_t *message);

/* The site's state, from its leader or an observer; or NULL. */
json_t *broker_ask_status(struct broker *broker, double timeout_s, struct error *error);

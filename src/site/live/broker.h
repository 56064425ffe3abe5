/* A connection to a site's NATS servers, which is made in the background and mends itself. */
#pragma once

#include <jansson.h>
#include <nats/nats.h>

#include "base/error.h"

#define DEFAULT_SITE "default"

/* All but the first two may be NULL. */
struct broker_options {
    const char *servers; /* URLs, with commas between them */
    const char *site;
    const char *credentials; /* a NATS .creds file, or one with a line of USER:PASSWORD */
    const char *ca, *certificate, *key; /* any of which asks for TLS, as tls:// does */
};

enum { SUBJECT_SIZE = 192 };

struct broker {
    natsConnection *connection;
    char prefix[SUBJECT_SIZE / 2];
    natsStatus first_answer; /* until there has been a connection */
};

/* Fails for options or files that are wrong, and not for a server that is away. */
bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error);

/* Gives what has been published a moment to leave. Destroy its subscriptions first. */
void broker_close(struct broker *broker);

/* Fails, with the reason, while there is no connection. */
bool broker_check(struct broker *broker, struct error *error);

/* Fails if the server has refused a subject on this connection, which works on for the others. */
bool broker_check_permitted(const struct broker *broker, struct error *error);

/* libnats gives up for good on a server that keeps refusing it. Then close it and open it again. */
bool broker_has_given_up(const struct broker *broker);

/* A topic is one of wire/site_messages.h. `node` may be NULL, or ">" for all. */
natsSubscription *broker_listen(struct broker *broker, const char *topic, const char *node,
                                struct error *error);

/* Takes over `message`, which may be NULL. Without a connection it is dropped. */
void broker_publish(struct broker *broker, const char *topic, const char *node, json_t *message);

struct delivery {
    json_t *message; /* the receiver's to free; NULL if it is not JSON */
    char node[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
};

/* Returns whether something has come within the patience, which may be 0. */
bool broker_receive(const struct broker *broker, natsSubscription *subscription, double patience_s,
                    struct delivery *delivery);

void broker_reply(struct broker *broker, const struct delivery *request, json_t *message);

/* The site's state, from its leader or an observer; or NULL. */
json_t *broker_ask_status(struct broker *broker, double patience_s, struct error *error);

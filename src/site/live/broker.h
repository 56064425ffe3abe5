/* A connection to a site's NATS servers, which connects and reconnects in the background. */
#pragma once

#include <jansson.h>
#include <nats/nats.h>

#include "base/error.h"

enum { URLS_MAX = 16, URLS_TEXT_SIZE = 4096 };

/* A comma-separated list of NATS servers. Do not copy it: the items point into the text. */
struct urls {
    int count;
    const char *items[URLS_MAX];
    bool ask_for_tls; /* some begin with tls:// */
    char text[URLS_TEXT_SIZE];
};

/* The caller puts the list's name before an error's text. */
bool urls_read(const char *list, struct urls *urls, struct error *error);

struct shown_urls {
    char text[MESSAGE_SIZE];
};

/* The list must have passed urls_read. */
struct shown_urls urls_without_secrets(const char *list);

#define DEFAULT_SITE "default"

/* All fields but the first two may be NULL. */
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
    natsStatus first_status; /* the result of the first attempt, until there is a connection */
};

/* Fails for wrong options or files, but not for an unreachable server. */
bool broker_open(struct broker *broker, const struct broker_options *options, struct error *error);

/* Waits briefly for published messages to be sent. Destroy its subscriptions first. */
void broker_close(struct broker *broker);

/* Fails, with the reason, while there is no connection. */
bool broker_check(struct broker *broker, struct error *error);

/* Fails if the server has refused a subject. The connection still works for the others. */
bool broker_check_permitted(const struct broker *broker, struct error *error);

/* libnats gives up for good on a server that keeps refusing it. Then close it and open it again. */
bool broker_has_given_up(const struct broker *broker);

/* A topic is one of site_messages.h. `node` may be NULL, or ">" for all. */
natsSubscription *broker_listen(struct broker *broker, const char *topic, const char *node,
                                struct error *error);

/* Takes ownership of `message`, which may be NULL. Without a connection it is dropped. */
void broker_publish(struct broker *broker, const char *topic, const char *node, json_t *message);

struct delivery {
    json_t *message; /* the receiver frees it; NULL if it is not JSON */
    char node[SUBJECT_SIZE], reply_to[SUBJECT_SIZE];
};

/* Returns whether a message arrived within the timeout, which may be 0. */
bool broker_receive(const struct broker *broker, natsSubscription *subscription, double timeout_s,
                    struct delivery *delivery);

void broker_reply(struct broker *broker, const struct delivery *request, json_t *message);

/* The site's state, from its leader or an observer; or NULL. */
json_t *broker_ask_status(struct broker *broker, double timeout_s, struct error *error);

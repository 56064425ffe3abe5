/* One attempt to connect to one NATS server, which ends within a bounded time. */
#pragma once

#include <nats/nats.h>

#include "base/error.h"

#define DEFAULT_SITE "default"

/* The fields after the first two may be zero. */
struct broker_options {
    const char *servers; /* URLs, with commas between them */
    const char *site;
    const char *credentials; /* a NATS .creds file, or one with a line of USER:PASSWORD */
    const char *ca, *certificate, *key; /* any of which asks for TLS, as tls:// does */
    bool allows_anonymous;              /* even a server beyond loopback may admit anyone */
};

struct destination {
    const char *url;
    const char *tls_name; /* that its certificate must have; NULL for its URL's host */
    bool asks_for_tls;
};

/* Fails for wrong options or files. Otherwise `status` says whether there is a connection. */
bool dial(const struct broker_options *options, struct destination destination,
          natsConnection **connection, natsStatus *status, struct error *error);

enum admission { ADMISSION_UNKNOWN, ADMITS_ANYONE, DEMANDS_CREDENTIALS };

/* Connects without credentials, since a server that needs none accepts any that it is sent. */
enum admission dial_anonymously(const char *address, double timeout_s);

#define DIAL_TIMEOUT_S 2.0

/* Tokens for an OpenADR 3 server, by OAuth 2's client credentials flow (RFC 6749, 4.4). */
#pragma once

#include <stdint.h>

#include "site/live/http.h"

/* All but the first may be NULL. */
struct oauth_options {
    const char *url;         /* the OpenADR server's */
    const char *credentials; /* a file with a line of CLIENT_ID:SECRET, read for each token */
    const char *token_url, *scope;
};

/* Initialise the first two fields, and zero the rest. */
struct oauth {
    struct oauth_options options;
    struct http *http;
    enum { OAUTH_IDLE, OAUTH_FINDING_ENDPOINT, OAUTH_FETCHING_TOKEN } stage;
    char token[16384];
    double asked_s, renew_s; /* by the monotonic clock */
};

/* Checks the options and the file. Adds the client's ID, if it has one, to a hash. */
bool oauth_check(const struct oauth_options *options, uint64_t *hash, struct error *error);

/* Starts to get a token. Until the stage is idle again, pass each answer to oauth_take. */
bool oauth_start(struct oauth *oauth, struct error *error);
bool oauth_take(struct oauth *oauth, const struct http_answer *answer, struct error *error);

/* Polls an OpenADR 3 server for a site's grid events, and never waits for it. */
#pragma once

#include "base/random.h"
#include "site/files/grid_events.h"
#include "site/live/oauth.h"
#include "site/live/openadr_pages.h"

struct openadr_options {
    struct oauth_options oauth;
    const char *ca; /* may be NULL */
    struct openadr_choice choice;
    double poll_s;
    void (*say)(const char *text);
};

struct openadr_client {
    struct openadr_options options;
    struct grid_events *events;
    struct http *http;
    struct oauth oauth;
    struct random random;

    struct openadr_pages pages; /* zero between listings */
    bool token_is_new;          /* it was fetched for the request in progress */
    double next_s;              /* when the next listing starts */
    int failures, unsettled;    /* listings in a row */

    struct warnings of_events; /* as they were last listed */
    struct warnings warnings;  /* all that hold now; each has been said */
};

/* It must start as zero, and not move. Close it even if this fails, or was never called. */
bool openadr_client_open(struct openadr_client *client, const struct openadr_options *options,
                         struct grid_events *events, struct error *error);
void openadr_client_close(struct openadr_client *client);

/* Call this in every round. Whatever goes wrong becomes a warning, and lifts no limit. */
void openadr_client_advance(struct openadr_client *client);

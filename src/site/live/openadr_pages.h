/*
 * One listing of an OpenADR 3 server, page by page: the targets that it grants this client, its
 * programs, and its events. The last two are asked for without a target and then with each, since a
 * server may show an object only to a query that names its target, and may leave out of that the
 * objects which are for everyone.
 */
#pragma once

#include "site/files/openadr_events.h"
#include "site/live/http.h"

enum { LISTING_MAX_MIB = 8 };

/* What to follow. Zero is all that the server shows. */
struct openadr_choice {
    const char *program;        /* its name or ID */
    const char *const *targets; /* each NAME, or TYPE=VALUE for version 3.0 */
    int target_count;
    bool finds_targets; /* in the client's VEN and its resources, as version 3.1 keeps them */
};

struct openadr_pages {
    const struct openadr_choice *choice;
    struct openadr_listing listing;
    const char *flaw; /* why the listing will not be whole; or NULL */
    unsigned shown;   /* a bit for each stage that has had a page; add those of earlier listings */
    json_t *targets;  /* an array of those that were chosen or found */
    json_t *programs; /* by ID */
    const char *program_id;

    /* The next page. */
    enum { VEN_PAGES, RESOURCE_PAGES, PROGRAM_PAGES, EVENT_PAGES, NO_MORE_PAGES } stage;
    size_t target; /* counting from 1, or 0 for none */
    size_t skip;

    int pages; /* so far */
    size_t bytes;
};

/* Close them even if this fails. Closing leaves them zero. */
bool openadr_pages_open(struct openadr_pages *pages, const struct openadr_choice *choice,
                        struct error *error);
void openadr_pages_close(struct openadr_pages *pages);

/* `token` may be NULL. */
bool openadr_pages_request(const struct openadr_pages *pages, struct http *http, const char *url,
                           const char *token, struct error *error);

/* If this fails, the listing holds the earlier pages. */
bool openadr_pages_take(struct openadr_pages *pages, const struct http_answer *answer,
                        struct error *error);

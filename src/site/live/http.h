/*
 * One HTTP request at a time, which advances only when it is polled and never waits. TLS is always
 * verified, redirects are not followed, and no error holds a secret or a URL's path or query.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

struct http_options {
    const char *ca; /* a PEM file of the only authorities to trust; NULL for the system's */
    double timeout_s;
    int most_mib; /* of an answer's body */
};

struct http_field {
    const char *name, *value; /* a field without a value is left out */
};

/* All but the URL may be zero. Nothing here needs to outlast http_start. */
struct http_request {
    const char *url;
    const char *path; /* added to the URL's own, as "events" is */
    const struct http_field *fields;
    int field_count;
    bool posts; /* the fields are a form, and not the query; a form counts as a secret */
    const char *token, *login; /* a bearer token, or else USER:PASSWORD */
};

struct http_answer {
    int status;
    const char *body; /* which a NUL follows; it lasts until the next request */
    size_t size;
    double retry_after_s; /* 0 unless the server asks for a pause */
};

enum http_outcome { HTTP_NO_NEWS, HTTP_ANSWERED, HTTP_FAILED };

/* The first of these loads libcurl. Returns NULL if it fails. */
struct http *http_open(const struct http_options *options, struct error *error);
void http_close(struct http *http); /* which may be NULL */

/*
 * Refuses what http_start would: a URL that is not http or https or that holds a password, and
 * secrets over plain http beyond loopback. The caller puts the URL's name before an error's text.
 */
bool http_check_url(const char *url, bool has_secrets, struct error *error);

/* Abandons any request in progress. The connection is kept from one request to the next. */
bool http_start(struct http *http, const struct http_request *request, struct error *error);

/* Gives each request's outcome once. An answer may have any status. */
enum http_outcome http_poll(struct http *http, struct http_answer *answer, struct error *error);

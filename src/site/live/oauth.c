#include "site/live/oauth.h"

#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "site/live/credentials.h"

#define RENEW_AT 0.75 /* of a token's lifetime */

/* Nothing else of an answer is shown, since a server may repeat the secret in it. */
#define ERROR_CODES                                                                    \
    " invalid_request invalid_client invalid_grant invalid_scope unauthorized_client " \
    "unsupported_grant_type "

/* Leaves the client's ID as the line. */
static bool read_client(const char *path, struct credentials *client, const char **secret,
                        struct error *error)
{
    if (!credentials_read(path, client, error))
        return false;
    *secret = credentials_split(client);
    return (*secret && **secret && *client->line && !strchr("{[", *client->line)) ||
           refuse(error, "%s holds no credentials (write one line of CLIENT_ID:SECRET)", path);
}

/* Even without credentials, whoever could alter the answers could set the site's limit. */
static bool check_url(const char *option, const char *url, struct error *error)
{
    struct error fault;

    if (!http_check_url(url, false, &fault))
        return fault.bad_input ? refuse(error, "%s %s", option, fault.text)
                               : fail(error, "%s", fault.text);
    return http_check_url(url, true, &fault) ||
           refuse(error, "%s is not encrypted (write https://)", option);
}

bool oauth_check(const struct oauth_options *options, uint64_t *hash, struct error *error)
{
    struct credentials client = {""};
    const char *secret;

    if (!check_url("--openadr", options->url, error) ||
        (options->token_url && !check_url("--openadr-token-url", options->token_url, error)) ||
        (options->credentials && !read_client(options->credentials, &client, &secret, error)))
        return false;
    *hash = text_hash(*hash, client.line, strlen(client.line) + 1);
    return true;
}

/* Without a URL, it asks the OpenADR server itself. */
static bool fetch_token(struct oauth *oauth, const char *url, struct error *error)
{
    struct credentials client;
    const char *secret;

    if (!read_client(oauth->options.credentials, &client, &secret, error))
        return false;

    const struct http_field form[] = {{"grant_type", "client_credentials"},
                                      {"client_id", client.line},
                                      {"client_secret", secret},
                                      {"scope", oauth->options.scope}};
    const struct http_request request = {url ? url : oauth->options.url, url ? NULL : "auth/token",
                                         form, COUNT_OF(form), .posts = true};
    oauth->stage = OAUTH_FETCHING_TOKEN;
    oauth->asked_s = clock_now_s();
    return http_start(oauth->http, &request, error);
}

bool oauth_start(struct oauth *oauth, struct error *error)
{
    if (oauth->options.token_url)
        return fetch_token(oauth, oauth->options.token_url, error);
    oauth->stage = OAUTH_FINDING_ENDPOINT;
    return http_start(oauth->http,
                      &(struct http_request){oauth->options.url, .path = "auth/server"}, error);
}

static bool has_tls(const char *url)
{
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

/* Version 3.1 names its endpoint, which may be its own by a bare path. Version 3.0 has only that.
 */
static bool take_endpoint(struct oauth *oauth, const struct http_answer *answer, const json_t *body,
                          struct error *error)
{
    const char *url = answer->status == 200 ? text_at(body, "tokenURL") : "";

    /* A server that is only failing may use another's endpoint, and must not see the secret. */
    if (answer->status == 429 || (answer->status >= 500 && answer->status != 501) ||
        answer->retry_after_s > 0)
        return fail(error, "the server answers HTTP %d", answer->status);
    if (!strstr(url, "://"))
        return fetch_token(oauth, NULL, error);
    if (has_tls(oauth->options.url) && !has_tls(url))
        return fail(error, "the server names an endpoint that is not encrypted");
    return fetch_token(oauth, url, error);
}

/* A token without a lifetime is used until it is refused. */
static bool take_token(struct oauth *oauth, const struct http_answer *answer, const json_t *body,
                       struct error *error)
{
    const char *code = text_at(body, "error");
    double lifetime_s = number_at(body, "expires_in");

    if (answer->status != 200)
        return fail(error, "the server answers HTTP %d%s%s", answer->status,
                    text_is_among(code, ERROR_CODES, true) ? ", " : "",
                    text_is_among(code, ERROR_CODES, true) ? code : "");
    if (strcasecmp(text_at(body, "token_type"), "Bearer") != 0 ||
        !TEXT_COPY(oauth->token, text_at(body, "access_token")) || !*oauth->token)
        return fail(error, "the answer holds no bearer token");
    oauth->renew_s = lifetime_s > 0 ? oauth->asked_s + RENEW_AT * lifetime_s : INFINITY;
    oauth->stage = OAUTH_IDLE;
    return true;
}

bool oauth_take(struct oauth *oauth, const struct http_answer *answer, struct error *error)
{
    json_auto_t *body = json_loads(answer->body + text_bom_length(answer->body), 0, NULL);

    return oauth->stage == OAUTH_FINDING_ENDPOINT ? take_endpoint(oauth, answer, body, error)
                                                  : take_token(oauth, answer, body, error);
}

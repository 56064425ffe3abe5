#include "site/live/http.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"
#include "site/live/libcurl.h"

enum { TEXT_SIZE = 8192 }; /* which is all that most servers allow a URL */

struct http {
    struct http_options options;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    char fault[CURL_ERROR_SIZE];
    char *body;
    size_t size, capacity;
    bool too_large;
};

#define SET(http, option, value) \
    (curl.easy_setopt((http)->easy, CURLOPT_##option, value) == CURLE_OK)

static size_t receive(char *bytes, size_t one, size_t count, void *self)
{
    struct http *http = self;
    size_t size = http->size + one * count;

    http->too_large = size > (size_t)http->options.most_mib << 20;
    if (http->too_large)
        return CURL_WRITEFUNC_ERROR;
    if (size >= http->capacity) {
        char *body = realloc(http->body, 2 * size + 1);

        if (!body)
            return CURL_WRITEFUNC_ERROR;
        http->body = body;
        http->capacity = 2 * size + 1;
    }
    memcpy(http->body + http->size, bytes, count);
    http->body[size] = '\0';
    http->size = size;
    return count;
}

/* Without QUICK_EXIT, a request that times out would still wait for the name server. */
static bool configure(struct http *http)
{
    const char *ca = http->options.ca;

    http->headers = curl.slist_append(NULL, "Accept: application/json");
    return http->headers && SET(http, HTTPHEADER, http->headers) &&
           SET(http, USERAGENT, "wattshed/" WATTSHED_VERSION) &&
           SET(http, PROTOCOLS_STR, "http,https") &&
           SET(http, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           (!ca || (SET(http, CAINFO, ca) && SET(http, CAPATH, NULL))) &&
           SET(http, TIMEOUT_MS, lround(1e3 * http->options.timeout_s)) &&
           SET(http, NOSIGNAL, 1L) && SET(http, QUICK_EXIT, 1L) &&
           SET(http, ERRORBUFFER, http->fault) && SET(http, WRITEFUNCTION, receive) &&
           SET(http, WRITEDATA, http);
}

struct http *http_open(const struct http_options *options, struct error *error)
{
    if (options->ca && access(options->ca, R_OK) != 0) {
        error_set(error, true, "cannot read %s: %s", options->ca, strerror(errno));
        return NULL;
    }
    if (!libcurl_load(error))
        return NULL;

    struct http *http = malloc(sizeof *http);
    if (http)
        *http = (struct http){*options, .multi = curl.multi_init(), .easy = curl.easy_init()};
    if (http && http->multi && http->easy && configure(http))
        return http;
    http_close(http);
    error_set(error, false, "libcurl refuses its options (it must be 7.87 or later, with TLS)");
    return NULL;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    curl.easy_cleanup(http->easy);
    curl.multi_cleanup(http->multi);
    curl.slist_free_all(http->headers);
    free(http->body);
    free(http);
}

struct url_part {
    char text[TEXT_SIZE];
};

/* Empty if the URL has none. */
static struct url_part part_of(CURLU *url, CURLUPart which)
{
    struct url_part part = {""};
    char *text = NULL;

    if (curl.url_get(url, which, &text, 0) == CURLUE_OK)
        TEXT_COPY(part.text, text);
    curl.free(text);
    return part;
}

static bool has_tls(CURLU *url)
{
    return strcmp(part_of(url, CURLUPART_SCHEME).text, "https") == 0;
}

/* No name is looked up, since it might lead elsewhere next time. libcurl knows localhost itself. */
static bool is_loopback(CURLU *url)
{
    struct url_part host = part_of(url, CURLUPART_HOST);
    struct in_addr address;

    if (inet_pton(AF_INET, host.text, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return text_is_among(host.text, " localhost [::1] ", false);
}

/* A bad URL is not quoted, since there is no telling which part of it is a password. */
static bool read_url(CURLU *url, const char *text, bool has_secrets, struct error *error)
{
    if (!url)
        return fail_memory(error);
    if (strlen(text) >= TEXT_SIZE / 2 || curl.url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        !text_is_among(part_of(url, CURLUPART_SCHEME).text, " http https ", true))
        return refuse(error, "is not a web address (write https://HOST/PATH)");
    if (*part_of(url, CURLUPART_USER).text || *part_of(url, CURLUPART_PASSWORD).text)
        return refuse(error, "holds a user or a password (put those in the credentials file)");
    return !has_secrets || has_tls(url) || is_loopback(url) ||
           refuse(error, "would send credentials unencrypted (write https://)");
}

bool http_check_url(const char *text, bool has_secrets, struct error *error)
{
    if (!libcurl_load(error))
        return false;

    CURLU *url = curl.url();
    bool ok = read_url(url, text, has_secrets, error);

    curl.url_cleanup(url);
    return ok;
}

static bool add_path(CURLU *url, const char *more)
{
    struct url_part path = part_of(url, CURLUPART_PATH);
    bool has_slash = *path.text && path.text[strlen(path.text) - 1] == '/';

    return TEXT_APPEND(path.text, "%s%s", has_slash ? "" : "/", more) &&
           curl.url_set(url, CURLUPART_PATH, path.text, 0) == CURLUE_OK;
}

static bool add_field(struct url_part *fields, struct http_field field)
{
    char *value = curl.easy_escape(NULL, field.value, 0);
    bool ok =
        value && TEXT_APPEND(fields->text, "%s%s=%s", *fields->text ? "&" : "", field.name, value);

    curl.free(value);
    return ok;
}

static bool set_address(struct http *http, const struct http_request *request, CURLU *url)
{
    struct url_part fields = {""};
    char *whole = NULL;
    bool ok = !request->path || add_path(url, request->path);

    for (int i = 0; ok && i < request->field_count; i++)
        ok = !request->fields[i].value || add_field(&fields, request->fields[i]);
    if (ok && !request->posts && *fields.text)
        ok = curl.url_set(url, CURLUPART_QUERY, fields.text, CURLU_APPENDQUERY) == CURLUE_OK;
    ok = ok && (request->posts ? SET(http, COPYPOSTFIELDS, fields.text) : SET(http, HTTPGET, 1L)) &&
         curl.url_get(url, CURLUPART_URL, &whole, 0) == CURLUE_OK && SET(http, URL, whole);
    curl.free(whole);
    return ok;
}

/* libcurl would write a token's line breaks into the request. */
static bool is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at <= ' ' || *at > '~')
            return false;
    return *text;
}

/* The environment's proxy is used only with TLS, through which it can read nothing. */
static bool prepare(struct http *http, const struct http_request *request, CURLU *url,
                    struct error *error)
{
    const char *token = request->token;
    struct error fault;

    if (!read_url(url, request->url, request->posts || token || request->login, &fault))
        return refuse(error, "the URL %s", fault.text);
    if (token && !is_token(token))
        return refuse(error, "the token is empty, or holds a blank or a character beyond ASCII");
    return (set_address(http, request, url) &&
            SET(http, PROXY, has_tls(url) && !is_loopback(url) ? NULL : "") &&
            SET(http, HTTPAUTH, token ? CURLAUTH_BEARER : CURLAUTH_BASIC) &&
            SET(http, XOAUTH2_BEARER, token) &&
            SET(http, USERPWD, token ? NULL : request->login)) ||
           refuse(error, "the request is too long");
}

bool http_start(struct http *http, const struct http_request *request, struct error *error)
{
    CURLU *url = curl.url();

    curl.multi_remove_handle(http->multi, http->easy);
    http->size = 0;
    http->too_large = false;

    bool ok = prepare(http, request, url, error) &&
              (curl.multi_add_handle(http->multi, http->easy) == CURLM_OK || fail_memory(error));
    curl.url_cleanup(url);
    return ok;
}

static void describe_failure(struct http *http, CURLcode code, struct error *error)
{
    const char *fault = *http->fault ? http->fault : curl.easy_strerror(code);

    if (http->too_large)
        error_set(error, false, "the answer is over %d MiB", http->options.most_mib);
    else if (code == CURLE_OPERATION_TIMEDOUT)
        error_set(error, false, "there is no answer within %g s", http->options.timeout_s);
    else if (code == CURLE_PEER_FAILED_VERIFICATION)
        error_set(error, false, "the server's certificate is not trusted: %s", fault);
    else if (code == CURLE_COULDNT_CONNECT) /* whose own text has a time, and so keeps changing */
        error_set(error, false, "the server cannot be reached");
    else
        error_set(error, false, "%s", fault);
    text_make_printable(error->text);
}

enum http_outcome http_poll(struct http *http, struct http_answer *answer, struct error *error)
{
    curl_off_t retry_after_s = 0;
    long status = 0;
    size_t before;
    int count;

    do { /* since each call may take only one buffer of what has arrived */
        before = http->size;
        if (curl.multi_perform(http->multi, &count) != CURLM_OK) {
            error_set(error, false, "libcurl has failed");
            return HTTP_FAILED;
        }
    } while (http->size > before);

    const CURLMsg *done = curl.multi_info_read(http->multi, &count);
    if (!done)
        return HTTP_NO_NEWS;
    if (done->data.result != CURLE_OK) {
        describe_failure(http, done->data.result, error);
        return HTTP_FAILED;
    }
    curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    curl.easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    *answer = (struct http_answer){(int)status, http->size ? http->body : "", http->size,
                                   greater((double)retry_after_s, 0)};
    return HTTP_ANSWERED;
}

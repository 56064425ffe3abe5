#include "site/live/prometheus.h"

#include <string.h>

#include "site/files/meter_answer.h"
#include "site/live/credentials.h"
#include "site/live/http.h"

#define PERIOD_S 1
#define TIMEOUT_S 10

enum { ANSWER_MAX_MIB = 16, HTTP_OK = 200 };

static bool check_options(const struct prometheus_options *options, const struct site *site,
                          struct error *error)
{
    bool has_queries = options->site_query || options->racks_query;
    struct credentials credentials;

    if (has_queries && !options->url)
        return refuse(error, "meters need a server (write --prometheus http://HOST:9090)");
    if (!has_queries)
        return !(options->url || options->ca || options->credentials) ||
               refuse(error, "Prometheus is asked only for meters (add --meter or --rack-meters)");
    if (options->racks_query && site->limit_count == 1)
        return refuse(error, "--rack-meters needs the racks and rows (set --limits)");
    if (!http_check_url(options->url, options->credentials, error))
        return fail_at(error, "--prometheus");
    return !options->credentials ||
           (credentials_read(options->credentials, &credentials, error) &&
            (*credentials.line ||
             refuse(error, "%s is empty (write USER:PASSWORD, or a token)", options->credentials)));
}

static bool open_query(struct meter_query *query, const char *ca, struct error *error)
{
    if (query->text)
        query->http = http_open(&(struct http_options){ca, TIMEOUT_S, ANSWER_MAX_MIB}, error);
    return query->http || !query->text;
}

bool prometheus_open(struct prometheus *prometheus, const struct prometheus_options *options,
                     const struct site *site, struct error *error)
{
    *prometheus = (struct prometheus){*options, .of_site = {"--meter", .text = options->site_query},
                                      .of_racks = {"--rack-meters", .text = options->racks_query}};
    for (int i = 0; i < site->limit_count; i++)
        if (names_add(&prometheus->limits, i == SITE ? "" : site->limits[i].name) != i)
            return fail_memory(error);
    return check_options(options, site, error) &&
           open_query(&prometheus->of_site, options->ca, error) &&
           open_query(&prometheus->of_racks, options->ca, error);
}

void prometheus_close(struct prometheus *prometheus)
{
    http_close(prometheus->of_site.http);
    http_close(prometheus->of_racks.http);
    names_free(&prometheus->limits);
}

/* The credentials are read each time, since a pod's token is replaced every hour. */
static bool ask(const struct prometheus_options *options, struct meter_query *query,
                struct error *error)
{
    struct http_request request = {options->url, "api/v1/query",
                                   &(struct http_field){"query", query->text}, .field_count = 1};
    struct credentials credentials;

    if (options->credentials) {
        if (!credentials_read(options->credentials, &credentials, error))
            return false;
        *(strchr(credentials.line, ':') ? &request.login : &request.token) = credentials.line;
    }
    query->asking = http_start(query->http, &request, error);
    return query->asking;
}

/* `limits` is NULL for the site's own meter. */
static bool take_answer(struct meter_query *query, const struct http_answer *answer,
                        const struct names *limits, struct site_meter *meters, struct error *error)
{
    SCRATCH(scratch);
    int count = limits ? limits->count : 1;
    struct meter_reading *readings = NEW(&scratch, struct meter_reading, count);
    json_auto_t *json = json_loadb(answer->body, answer->size, 0, NULL);

    if (!readings)
        return fail_memory(error);
    if (answer->status != HTTP_OK && !json_object_get(json, "error"))
        return fail(error, "the server answers with status %d", answer->status);
    if (!meter_answer_read(json, limits, readings, &query->warnings, error))
        return false;
    for (int i = limits ? SITE + 1 : SITE; i < count; i++)
        meters[i].latest = readings[i];
    return true;
}

static void poll_query(const struct prometheus_options *options, struct meter_query *query,
                       const struct names *limits, struct site_meter *meters, double now_s)
{
    struct http_answer answer;
    struct error error;

    if (!query->http || (!query->asking && now_s < query->due_s))
        return;
    if (!query->asking)
        query->due_s = now_s + PERIOD_S;

    enum http_outcome outcome = query->asking || ask(options, query, &error)
                                    ? http_poll(query->http, &answer, &error)
                                    : HTTP_FAILED;
    if (outcome == HTTP_NO_NEWS)
        return;
    query->asking = false;
    query->warnings.count = 0;
    if (outcome == HTTP_FAILED || !take_answer(query, &answer, limits, meters, &error))
        warn(&query->warnings, "%s", error.text);
}

void prometheus_poll(struct prometheus *prometheus, struct site_meter *meters, double now_s)
{
    poll_query(&prometheus->options, &prometheus->of_site, NULL, meters, now_s);
    poll_query(&prometheus->options, &prometheus->of_racks, &prometheus->limits, meters, now_s);
}

void prometheus_warn(const struct prometheus *prometheus, struct warnings *warnings)
{
    const struct meter_query *queries[] = {&prometheus->of_site, &prometheus->of_racks};

    for (int i = 0; i < COUNT_OF(queries); i++)
        if (queries[i]->warnings.count)
            warn(warnings, "%s: %s", queries[i]->option, queries[i]->warnings.text[0]);
}

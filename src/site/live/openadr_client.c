#include "site/live/openadr_client.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define TIMEOUT_S 20
#define CONFIRM_S 2    /* from a listing that has changed to the one that may settle it */
#define BACK_OFF_MAX 8 /* polls */
#define RETRY_AFTER_MAX_S 3600

enum { UNSETTLED_MAX = 6 };

static uint64_t hash_more(uint64_t hash, const char *text)
{
    return text_hash(hash, text, strlen(text) + 1);
}

/* Neither a URL's last slash nor the order of the targets counts. */
static long source_of(const struct openadr_options *options, uint64_t of_client)
{
    const struct openadr_choice *choice = &options->choice;
    const char *url = options->oauth.url;
    size_t length = strlen(url) - (url[strlen(url) - 1] == '/');
    uint64_t base =
        hash_more(text_hash(of_client, url, length), choice->program ? choice->program : "");
    uint64_t hash = base;

    for (int i = 0; i < choice->target_count; i++)
        hash += hash_more(base, choice->targets[i]);
    return (long)(hash >> 1 | 1);
}

bool openadr_client_open(struct openadr_client *client, const struct openadr_options *options,
                         struct grid_events *events, struct error *error)
{
    uint64_t of_client = TEXT_HASH_START;

    if (!oauth_check(&options->oauth, &of_client, error))
        return false;
    events->of_server.source = source_of(options, of_client);
    client->options = *options;
    client->options.choice.finds_targets =
        options->oauth.credentials && options->choice.target_count == 0;
    client->events = events;
    client->http =
        http_open(&(struct http_options){options->ca, TIMEOUT_S, LISTING_MAX_MIB}, error);
    client->oauth = (struct oauth){options->oauth, .http = client->http};
    client->random = random_stream((uint64_t)(1e6 * clock_epoch_s()), (uint64_t)getpid());
    return client->http;
}

void openadr_client_close(struct openadr_client *client)
{
    openadr_pages_close(&client->pages);
    http_close(client->http);
}

static bool request_page(struct openadr_client *client, struct error *error)
{
    const struct oauth_options *options = &client->options.oauth;

    return openadr_pages_request(&client->pages, client->http, options->url,
                                 options->credentials ? client->oauth.token : NULL, error);
}

static bool request_next(struct openadr_client *client, struct error *error)
{
    client->token_is_new =
        client->options.oauth.credentials && clock_now_s() >= client->oauth.renew_s;
    return client->token_is_new ? oauth_start(&client->oauth, error) : request_page(client, error);
}

/* Version 3.0 has no 401. A 403 for VENs or resources may only mean that they are not shown. */
static bool refuses_token(const struct openadr_client *client, const struct http_answer *answer)
{
    return client->options.oauth.credentials && answer->retry_after_s == 0 &&
           (answer->status == 401 ||
            (answer->status == 403 && client->pages.stage >= PROGRAM_PAGES));
}

/* Starts the next request, unless the listing has ended. */
static bool take_answer(struct openadr_client *client, const struct http_answer *answer,
                        struct error *error)
{
    struct oauth *oauth = &client->oauth;

    if (oauth->stage != OAUTH_IDLE)
        return oauth_take(oauth, answer, error) &&
               (oauth->stage != OAUTH_IDLE || request_page(client, error));
    if (refuses_token(client, answer) && !client->token_is_new) {
        oauth->renew_s = 0;
        return request_next(client, error);
    }
    return openadr_pages_take(&client->pages, answer, error) &&
           (client->pages.stage == NO_MORE_PAGES || request_next(client, error));
}

/* A change is confirmed soon, but only once in each poll. Jitter keeps sites out of step. */
static double find_pause_s(struct openadr_client *client)
{
    double poll_s = client->options.poll_s, jitter = random_uniform(&client->random);

    if (client->failures > 0)
        return poll_s * fmin(exp2(client->failures), BACK_OFF_MAX) * (0.5 + 0.5 * jitter);
    return client->unsettled % 2 ? lesser(poll_s, CONFIRM_S) : poll_s * (0.9 + 0.1 * jitter);
}

static void renew_warnings(struct openadr_client *client, const char *trouble)
{
    struct warnings now = {0};

    if (trouble)
        warn(&now, OPENADR ": %s; the events that are known still hold", trouble);
    warnings_add(&now, &client->of_events);
    for (int i = 0; i < now.count; i++) {
        text_make_printable(now.text[i]);
        if (!warnings_hold(&client->warnings, now.text[i]))
            client->options.say(now.text[i]);
    }
    client->warnings = now;
}

/* `trouble` is NULL if the listing reached its end. Even part of one may lower a limit. */
static void end_listing(struct openadr_client *client, const char *trouble, double retry_after_s)
{
    const struct openadr_listing *listing = &client->pages.listing;
    struct error error;

    if (!trouble || json_object_size(listing->events) > 0) {
        client->of_events.count = 0;
        if (!grid_events_take_listing(client->events, listing, clock_epoch_s(), &client->of_events,
                                      &error))
            trouble = error.text;
    }
    if (!trouble && client->failures > 0)
        client->options.say("the OpenADR server is answering");
    client->failures = trouble ? client->failures + 1 : 0;
    if (!trouble) {
        client->unsettled = client->events->of_server.is_settled ? 0 : client->unsettled + 1;
        if (client->unsettled >= UNSETTLED_MAX)
            trouble = client->pages.flaw ? client->pages.flaw : "no two listings agree";
    }
    renew_warnings(client, trouble);
    client->next_s =
        clock_now_s() + greater(find_pause_s(client), lesser(retry_after_s, RETRY_AFTER_MAX_S));
    client->oauth.stage = OAUTH_IDLE;
    client->events->of_server.shown |= client->pages.shown;
    openadr_pages_close(&client->pages);
}

/* A new request is polled at once, so that it is sent in this round. */
void openadr_client_advance(struct openadr_client *client)
{
    struct http_answer answer = {0};
    struct error error;
    bool ok = true;

    if (!client->pages.choice) {
        if (clock_now_s() < client->next_s)
            return;
        ok = openadr_pages_open(&client->pages, &client->options.choice, &error) &&
             request_next(client, &error);
        client->pages.shown = client->events->of_server.shown;
    }
    for (int polls = 0; ok && polls < 2 && client->pages.stage != NO_MORE_PAGES; polls++) {
        enum http_outcome outcome = http_poll(client->http, &answer, &error);

        if (outcome == HTTP_NO_NEWS)
            return;
        ok = outcome == HTTP_ANSWERED && take_answer(client, &answer, &error);
    }
    if (!ok && client->oauth.stage != OAUTH_IDLE)
        error_prefix(&error, "cannot get a token");
    if (!ok || client->pages.stage == NO_MORE_PAGES)
        end_listing(client, ok ? NULL : error.text, answer.retry_after_s);
}

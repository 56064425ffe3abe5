#include "site/live/openadr_pages.h"

#include "base/json.h"
#include "base/phrase.h"
#include "base/text.h"

#define PAGE_SIZE "50" /* the most that the specification allows */

enum { PAGES_MAX = 400, TARGETS_MAX = 64 };

static const char *const paths[] = {[VEN_PAGES] = "vens",
                                    [RESOURCE_PAGES] = "resources",
                                    [PROGRAM_PAGES] = "programs",
                                    [EVENT_PAGES] = "events"};

bool openadr_pages_open(struct openadr_pages *pages, const struct openadr_choice *choice,
                        struct error *error)
{
    *pages = (struct openadr_pages){
        .choice = choice,
        .listing = {json_object(), .seen = json_object()},
        .targets = json_array(),
        .programs = json_object(),
        .stage = choice->finds_targets ? VEN_PAGES : PROGRAM_PAGES,
    };
    for (int i = 0; i < choice->target_count; i++)
        pages->targets = json_append(pages->targets, json_string_nocheck(choice->targets[i]));
    return (pages->listing.events && pages->listing.seen && pages->targets && pages->programs) ||
           fail_memory(error);
}

void openadr_pages_close(struct openadr_pages *pages)
{
    json_decref(pages->listing.events);
    json_decref(pages->listing.seen);
    json_decref(pages->targets);
    json_decref(pages->programs);
    *pages = (struct openadr_pages){0};
}

static const char *target_at(const struct openadr_pages *pages, size_t index)
{
    return json_string_value(json_array_get(pages->targets, index));
}

/* 3.1's `active` is not used, since its User Guide takes that to leave out the future too. */
bool openadr_pages_request(const struct openadr_pages *pages, struct http *http, const char *url,
                           const char *token, struct error *error)
{
    const char *target = pages->target ? target_at(pages, pages->target - 1) : NULL;
    const char *equals = target && !pages->choice->finds_targets ? strchr(target, '=') : NULL;
    struct phrase type =
        phrase_format("%.*s", equals ? (int)(equals - target) : 0, equals ? target : "");
    struct phrase skip = phrase_format("%zu", pages->skip);
    const struct http_field query[] = {
        {"programID", pages->program_id},
        {"targets", equals ? NULL : target},
        {"targetType", equals ? type.text : NULL},
        {"targetValues", equals ? equals + 1 : NULL},
        {"skip", skip.text},
        {"limit", PAGE_SIZE},
    };

    return http_start(
        http,
        &(struct http_request){url, paths[pages->stage], query, COUNT_OF(query), .token = token},
        error);
}

static bool is_own_target(const struct openadr_pages *pages, const char *type, const json_t *value)
{
    const char *name = json_string_value(value);

    for (size_t i = 0; name && i < json_array_size(pages->targets); i++) {
        const char *own = target_at(pages, i);

        if (strcmp(own, name) == 0 || (text_starts_with(own, type) && own[strlen(type)] == '=' &&
                                       strcmp(own + strlen(type) + 1, name) == 0))
            return true;
    }
    return false;
}

/* A target is a string in 3.1, and a type with values in 3.0. Any other might be this site. */
static bool is_for_this_site(const struct openadr_pages *pages, const json_t *event)
{
    const json_t *targets = json_object_get(event, "targets");

    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *target = json_array_get(targets, i);
        const json_t *values = json_object_get(target, "values");

        if (json_is_string(target) ? is_own_target(pages, "", target) : !json_is_array(values))
            return true;
        for (size_t j = 0; j < json_array_size(values); j++)
            if (is_own_target(pages, text_at(target, "type"), json_array_get(values, j)))
                return true;
    }
    return json_array_size(targets) == 0;
}

static bool add_event(struct openadr_pages *pages, const char *id, json_t *event)
{
    json_t *program = json_object_get(pages->programs, text_at(event, "programID"));

    if (is_for_this_site(pages, event))
        json_object_del(event, "targets"); /* which the reader would warn that it ignores */
    else if (pages->choice->target_count > 0)
        return true;
    return json_object_set_new(pages->listing.events, id, json_pack("[OO?]", event, program)) == 0;
}

static bool add_targets(struct openadr_pages *pages, const json_t *object)
{
    const json_t *targets = json_object_get(object, "targets");

    for (size_t i = 0; i < json_array_size(targets); i++) {
        json_t *target = json_array_get(targets, i);

        if (!json_is_string(target) || is_own_target(pages, "", target))
            continue;
        if (json_array_size(pages->targets) == TARGETS_MAX)
            pages->flaw = "the server grants too many targets (write --openadr-target NAME)";
        else if (json_array_append(pages->targets, target) < 0)
            return false;
    }
    return true;
}

static bool add_object(struct openadr_pages *pages, json_t *object)
{
    struct phrase id = phrase_format("%s", text_at(object, "id"));
    char key[MESSAGE_SIZE];

    text_make_printable(id.text);
    text_format(key, sizeof key, "%s %zu %s", paths[pages->stage], pages->target, id.text);
    if (json_object_get(pages->listing.seen, key))
        pages->flaw = "the server's pages overlap";
    pages->skip++;
    if (!*id.text) {
        pages->flaw = "the server lists something without an ID";
        id = phrase_format("number %zu", pages->skip);
    }
    if (json_object_set_new(pages->listing.seen, key, json_true()) < 0)
        return false;
    if (pages->stage == PROGRAM_PAGES)
        return json_object_set(pages->programs, id.text, object) == 0;
    return pages->stage == EVENT_PAGES ? add_event(pages, id.text, object)
                                       : add_targets(pages, object);
}

/* A name takes precedence over an ID. */
static bool find_program(struct openadr_pages *pages, struct error *error)
{
    const char *wanted = pages->choice->program, *id;
    json_t *program;

    json_object_foreach(pages->programs, id, program)
        if (strcmp(text_at(program, "programName"), wanted) == 0 ||
            (!pages->program_id && strcmp(id, wanted) == 0))
            pages->program_id = id;
    return pages->program_id || fail(error, "the server shows no program \"%.128s\"", wanted);
}

static bool end_query(struct openadr_pages *pages, struct error *error)
{
    pages->skip = 0;
    if (pages->stage >= PROGRAM_PAGES && pages->target++ < json_array_size(pages->targets))
        return true;
    pages->target = 0;
    pages->stage++;
    if (pages->stage == EVENT_PAGES && pages->choice->program)
        return find_program(pages, error);
    pages->listing.is_whole = pages->stage == NO_MORE_PAGES && !pages->flaw;
    return true;
}

/*
 * For an answer that is no page. Without programs, the events that give their own units can still
 * be followed. A server need not show targets, but one that stops doing so may be hiding events.
 */
static bool go_on_without(struct openadr_pages *pages, const struct http_answer *answer,
                          struct error *error)
{
    int status = answer->status;
    bool is_needed =
        pages->stage == EVENT_PAGES || (pages->stage == PROGRAM_PAGES && pages->choice->program);
    bool never_shows = (status / 100 == 4 || status == 501) && !(pages->shown & 1U << pages->stage);

    if (is_needed || status == 401 || status == 429 || answer->retry_after_s > 0)
        return fail(error, "the server answers HTTP %d for its %s%s", status, paths[pages->stage],
                    status == 200 ? ", but not with a list" : "");
    if (pages->stage < PROGRAM_PAGES && !never_shows)
        pages->flaw = "the server fails to give this site's targets (write --openadr-target NAME)";
    return end_query(pages, error);
}

/*
 * Only a page with nothing new is the last, since a server may give fewer than it is asked for. The
 * flags keep one event's odd number or text from spoiling its page.
 */
bool openadr_pages_take(struct openadr_pages *pages, const struct http_answer *answer,
                        struct error *error)
{
    size_t bom = text_bom_length(answer->body), known = json_object_size(pages->listing.seen);
    json_auto_t *page = json_loadb(answer->body + bom, answer->size - bom,
                                   JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);

    if (answer->status != 200 || !json_is_array(page))
        return go_on_without(pages, answer, error);
    pages->shown |= 1U << pages->stage;
    pages->bytes += answer->size;
    if (++pages->pages > PAGES_MAX || pages->bytes > (size_t)LISTING_MAX_MIB << 20)
        return fail(error, "the server lists over %d pages or %d MiB (choose an --openadr-program)",
                    PAGES_MAX, LISTING_MAX_MIB);
    for (size_t i = 0; i < json_array_size(page); i++)
        if (!add_object(pages, json_array_get(page, i)))
            return fail_memory(error);
    return json_object_size(pages->listing.seen) > known || end_query(pages, error);
}

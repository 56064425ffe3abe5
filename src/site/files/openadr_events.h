/*
 * The limits that an OpenADR server has asked for. Any listing of its events may lower them. Only a
 * settled one may lift them, which is a whole listing with the same IDs as the whole one before:
 * an event that is deleted between two pages hides another, but is itself gone from the next
 * listing.
 */
#pragma once

#include <jansson.h>

#include "site/curtailment.h"

#define OPENADR "OpenADR" /* in messages, where a file's name would be */

struct openadr_listing {
    json_t *events; /* under the ID of each that is for this site, [event, its program or null] */
    json_t *seen;   /* a key for everything on its pages */
    bool is_whole;  /* it reached the end, and nothing came twice or without an ID */
};

struct openadr_events {
    long source;                  /* a hash of the server and what it is asked for; 0 without one */
    struct curtailments in_force; /* the lower of the next two */
    struct curtailments asked, inherited;
    long inherited_source; /* only this one may lift what is inherited; 0 if none may */
    bool replaces;         /* an event that cannot be read need not keep what is inherited */

    json_t *readable; /* each event as it last could be read, in the form of a listing's */
    json_t *origins;  /* as in a grid_clock */
    json_t *seen;     /* by the latest whole listing; may be NULL */
    unsigned shown;   /* a bit for each kind of object that the server has ever listed */
    bool is_settled;  /* the latest listing was */
};

/* Close them even if this fails. Set the source before anything else is called. */
bool openadr_events_open(struct openadr_events *events, struct error *error);
void openadr_events_close(struct openadr_events *events);

/* An event that cannot be read gets a warning, and asks what it asked before. */
bool openadr_events_take(struct openadr_events *events, const struct openadr_listing *listing,
                         double now_s, struct warnings *warnings, struct error *error);

/*
 *   {"limits": [[1782900000, null, 93000]], "source": 81, "shown": 15, "origins": {}}
 *
 * NULL if there is no server, and nothing is left from one.
 */
json_t *json_of_openadr_events(const struct openadr_events *events, double now_s);

/* `stored` may be NULL. With `replace`, this coordinator's server or its lack of one wins. */
bool openadr_events_inherit(struct openadr_events *events, const json_t *stored, bool replace,
                            double now_s, struct error *error);

/* Whether some limits are from another source, so that this one cannot lift them. */
bool openadr_events_are_foreign(const struct openadr_events *events, double now_s);

/*
 * The grid's limits that are in force at a site: the lower of a file's and an OpenADR server's,
 * which are kept apart so that neither can lift the other's. Those of a file come from the
 * coordinator's own, and from the site's stored terms. Anything may lower them. Only a settled file
 * may lift them, and only if it is the file that they came from, or has changed since this
 * coordinator inherited them.
 */
#pragma once

#include <jansson.h>

#include "site/files/openadr_events.h"
#include "tables/watched_file.h"

/* Files and texts are known by their hashes, and 0 is none. */
struct grid_events {
    const char *path; /* may be NULL */
    bool knows_other_load;
    double budget_w;
    long own_file;

    struct curtailments in_force;
    bool changed; /* since they were last stored */
    struct openadr_events of_server;

    struct curtailments of_file;
    long file, text;          /* that they came from; `text` is set only if they are just that */
    json_t *origins;          /* as in a grid_clock */
    double inherited_until_s; /* the end of the last limit that another coordinator's file set */

    struct file_reading latest; /* that could be read; its text is on the heap */
    long known_text;            /* the first one, and then the latest that settled */
};

/* Close them even if this fails. */
bool grid_events_open(struct grid_events *events, const char *path, bool knows_other_load,
                      double budget_w, struct error *error);
void grid_events_close(struct grid_events *events);

/* Changes nothing if the text is refused. Times are seconds since 1970. */
bool grid_events_take(struct grid_events *events, const struct file_reading *reading, double now_s,
                      struct warnings *warnings, struct error *error);

bool grid_events_take_listing(struct grid_events *events, const struct openadr_listing *listing,
                              double now_s, struct warnings *warnings, struct error *error);

/*
 *   {"limits": [[1782900000, null, 93000]], "file": 81, "text": 0, "origins": {}, "openadr": {...}}
 *
 * The last is there only for a site that follows a server.
 */
json_t *json_of_grid_events(const struct grid_events *events, double now_s);

/* With `replace`, this coordinator's sources, or its lack of them, take the place of those stored.
 */
bool grid_events_inherit(struct grid_events *events, const json_t *stored, bool replace,
                         double now_s, struct error *error);

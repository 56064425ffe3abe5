/* Grid events as OpenADR 3.0 or 3.1 JSON: one event, or an array of them. */
#pragma once

#include "site/curtailment.h"
#include "site/files/grid_time.h"

bool openadr_parse(const char *path, const char *text, struct grid_clock *clock,
                   struct grid_limits *limits, struct warnings *warnings, struct error *error);

/* For events that come one at a time. Initialise `ignored` to one blank. */
struct openadr_reader {
    const char *path; /* for messages */
    struct grid_clock *clock;
    struct grid_limits *limits;
    struct warnings *warnings;
    char ignored[200]; /* the skipped types of payload, separated by blanks */
};

/*
 * Adds no limits if it fails. `program` is the event's: NULL for one from a file, and JSON's null
 * if its server does not show it.
 */
bool openadr_read_event(struct openadr_reader *reader, const json_t *object, const json_t *program,
                        struct error *error);

/* Call this once, after the last event. */
void openadr_warn_of_ignored(struct openadr_reader *reader);

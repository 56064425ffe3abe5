/* A live site's state. `fleet status` has only the JSON, so text and pages are made from that. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "fleet/logbook.h"

/* Lists are cut short, so that it fits one message. Returns NULL without memory. */
json_t *json_of_site(const char *name, const struct coordinator *coordinator,
                     const struct logbook *logbook, double now_s);

void text_print_site(FILE *out, const json_t *site);
bool html_write_site(const char *path, const json_t *site, const struct warnings *warnings,
                     struct error *error);

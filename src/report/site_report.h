/* A live site's state. `fleet status` has only the JSON, so text and pages are made from that. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "site/compliance_log.h"

void text_print_site(FILE *out, const json_t *site);
bool html_write_site(const char *path, const json_t *site, const struct warnings *warnings,
                     struct error *error);

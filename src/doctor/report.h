/* A checkup as text, as JSON and as a page. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "doctor/checkup.h"

void text_print_checkup(FILE *out, const struct checkup *checkup);

/* A new object, or NULL without memory. */
json_t *json_of_checkup(const struct checkup *checkup);

bool html_write_checkup(const char *path, const struct checkup *checkup, struct error *error);

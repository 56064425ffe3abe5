/* The report of what a machine allows. */
#pragma once

#include <jansson.h>

#include "doctor/checkup.h"
#include "report/document.h"

void describe_checkup(struct document *document, const struct checkup *checkup);
json_t *json_of_checkup(const struct checkup *checkup);

/* The report of what a machine allows. */
#pragma once

#include <jansson.h>

#include "doctor/machine_check.h"
#include "report/document.h"

void describe_checkup(struct document *document, const struct machine_check *machine_check);
json_t *json_of_checkup(const struct machine_check *machine_check);

/* The report of the power that a site needs. */
#pragma once

#include "report/document.h"
#include "site/sizing/sizing.h"

void describe_sizing(struct document *document, const struct sizing *sizing);
json_t *json_of_sizing(const struct sizing *sizing);

/* Prometheus's answer to an instant query for power, as readings of a site's meters. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/names.h"
#include "site/site_meter.h"

/*
 * Adds up the series, which are in watts. Without `limits` they all make one reading. Otherwise
 * there is a reading for each of those names, and a series belongs to its `rack`, or without that
 * label to its `row`. The readings start zeroed. A series that names no limit only gets a warning.
 * One of 0 W or less is left out, since that is how many exporters show a device that has failed.
 */
bool meter_answer_read(const json_t *answer, const struct names *limits,
                       struct meter_reading *readings, struct warnings *warnings,
                       struct error *error);

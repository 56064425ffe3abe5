/* A live site's state, as JSON. */
#pragma once

#include <jansson.h>

#include "site/compliance_log.h"

/* A report of the site's history has these two as well. */
json_t *json_of_compliance(const struct compliance *compliance);
json_t *json_of_throughput_loss(const char *name, int gpus, bool assumed,
                                struct throughput_loss loss);

/* Lists are cut short, so that it fits one message. Returns NULL if memory runs out. */
json_t *json_of_site(const char *name, const struct coordinator *coordinator,
                     const struct compliance_log *log, double now_s);

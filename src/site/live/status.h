/* A live site's state, as JSON. */
#pragma once

#include "site/compliance_log.h"

/* Lists are cut short, so that it fits one message. Returns NULL if memory runs out. */
json_t *json_of_site(const char *name, const struct coordinator *coordinator,
                     const struct compliance_log *log, double now_s);

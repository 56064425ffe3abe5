/* What `wattshed status` is told. */
#pragma once

#include "daemon/listener.h"

json_t *json_of_status(const struct lobby *lobby, double now_s);

/* A trained policy, as one JSON object. */
#pragma once

#include "policy/budget/trained_policy.h"

bool policy_read(const char *path, struct policy *policy, struct error *error);
bool policy_write(const char *path, const struct policy *policy, struct error *error);
